package sexton

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/internal/worker"
	"github.com/sexton/sexton/store"
)

const (
	// schedulePrefix starts the name of a declared schedule's cursor.
	schedulePrefix = "cron/"
	// advancesAtOnce keeps many ticks from waiting for each other's round trips. A Store may share commits among them.
	advancesAtOnce = 256
)

// ticker fires the schedules that a running scheduler declares. It has no leader: whoever advances a cursor first enqueues the tick.
type ticker struct {
	*service
	schedules []*schedule
	// announced holds the schedules whose definition this run has stored or found stored.
	// If another replaces one of those, it comes from a later deploy.
	announced map[string]bool
}

func (t *ticker) definitions() []string {
	definitions := make([]string, len(t.schedules))
	for i, sc := range t.schedules {
		definitions[i] = sc.definition
	}
	return definitions
}

func (t *ticker) run(ctx context.Context, _ *worker.Worker) {
	t.announced = map[string]bool{}
	steady.NewJob(t.log, "schedules", t.patience()).Loop(ctx, t.poll, t.round)
}

// round deals with every schedule, and returns how long to wait for the next round.
func (t *ticker) round(ctx context.Context) (time.Duration, error) {
	board, err := t.store.Board(ctx, store.BoardRequest{Prefix: schedulePrefix})
	if err != nil {
		return 0, err
	}
	now, read := board.At, time.Now()
	schedules, cursors, records, err := t.inCharge(ctx, board)
	if err != nil {
		return 0, err
	}
	busy, err := t.busyTasks(ctx, records, now)
	if err != nil {
		return 0, err
	}

	errs := make([]error, len(schedules))
	inParallel(len(schedules), advancesAtOnce, func(i int) {
		record := &records[i]
		tasks := schedules[i].fire(record, now, now.Add(-stillOnTime), busy[record.LastTask])
		errs[i] = t.advance(ctx, cursors[i], record, tasks, now)
	})

	// The bound lets a jump of the Store's clock, or another deploy's definition, be noticed.
	wait := t.lease / 2
	for i, sc := range schedules {
		switch record := &records[i]; {
		case errors.Is(errs[i], ErrLeaseLost): // another process got there first
			wait = 0
			continue
		case errs[i] != nil:
			err = cmp.Or(err, errs[i])
			continue
		case record.overdue(now): // held back by NoOverlap
			wait = min(wait, t.poll)
		case !record.Next.IsZero():
			wait = min(wait, record.Next.Sub(now))
		}
		t.announced[sc.Name] = true
	}
	return max(wait-time.Since(read), time.Millisecond), err
}

// inCharge returns the schedules that no later deploy has taken over, and beside each its cursor and its record.
func (t *ticker) inCharge(ctx context.Context, board store.Board) (schedules []*schedule, cursors []store.Cursor, records []scheduleRecord, err error) {
	stored := map[string]store.Cursor{}
	for _, cursor := range board.Cursors {
		stored[cursor.Name] = cursor
	}
	var declared map[string]bool
	for _, sc := range t.schedules {
		cursor := stored[schedulePrefix+sc.Name]
		cursor.Name = schedulePrefix + sc.Name
		record := readScheduleRecord(cursor.State)
		if record.Definition != sc.definition && t.announced[sc.Name] {
			if declared == nil {
				fleet, err := t.store.Fleet(ctx, store.FleetRequest{})
				if err != nil {
					return nil, nil, nil, err
				}
				declared = liveDefinitions(fleet)
			}
			if declared[record.Definition] {
				continue
			}
		}
		sc.define(&record, board.At)
		schedules, cursors, records = append(schedules, sc), append(cursors, cursor), append(records, record)
	}
	return schedules, cursors, records, nil
}

// advance stores a record together with the tasks of its ticks, unless nothing has changed.
func (t *ticker) advance(ctx context.Context, cursor store.Cursor, record *scheduleRecord, tasks []store.NewTask, now time.Time) error {
	state, err := json.Marshal(record)
	if err != nil || bytes.Equal(state, cursor.State) {
		return err
	}
	cursor.State = state
	keep := limit.Delay(record.Next.Sub(now)) + 90*24*time.Hour
	return t.store.Advance(ctx, store.AdvanceRequest{Cursor: cursor, Keep: keep, Tasks: tasks})
}

// liveDefinitions returns the definitions that live workers declare.
func liveDefinitions(fleet store.Fleet) map[string]bool {
	definitions := map[string]bool{}
	for _, w := range liveWorkers(fleet) {
		for _, definition := range w.Schedules {
			definitions[definition] = true
		}
	}
	return definitions
}

func liveWorkers(fleet store.Fleet) []Worker {
	return slices.DeleteFunc(slices.Clone(fleet.Workers), func(w Worker) bool { return !live(w, fleet.At) })
}

func live(w Worker, now time.Time) bool { return w.SeenAt.Add(w.Lease).After(now) }

// inParallel calls fn for each number below n, with up to most calls under way at once.
func inParallel(n, most int, fn func(int)) {
	var calls sync.WaitGroup
	slots := make(chan struct{}, most)
	for i := range n {
		slots <- struct{}{}
		calls.Go(func() {
			fn(i)
			<-slots
		})
	}
	calls.Wait()
}
