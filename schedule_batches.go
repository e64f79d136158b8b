package sexton

import (
	"context"
	"encoding/json"
	"time"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/internal/worker"
	"github.com/sexton/sexton/store"
)

const (
	// scheduleBatch is the most stored schedules that one transaction fires. It also ends once it has that many tasks.
	scheduleBatch = 1000
	// longestHold is the longest that a stored schedule which cannot fire goes without another look.
	longestHold = time.Minute
)

// storedTicker fires the stored schedules. Every running scheduler has one, and there is no
// leader: whoever moves a schedule first enqueues the tick. It reads only those that are due.
type storedTicker struct {
	*service
	// While more are due than fit in a batch, behindSince is when that began, and readAt is the time of the last read.
	// A tick that had to wait for other ticks was not missed.
	behindSince, readAt time.Time
}

// fireStoredSchedules is the loop that runs a storedTicker.
func (s *service) fireStoredSchedules(ctx context.Context, _ *worker.Worker) {
	if !s.store.Features().Has(store.FeatureSchedules) {
		return
	}
	t, job := storedTicker{service: s}, steady.NewJob(s.log, "stored schedules", s.patience())
	for ctx.Err() == nil {
		var (
			wait    time.Duration
			changed <-chan struct{}
		)
		if err := job.Try(ctx, func(ctx context.Context) (err error) {
			wait, changed, err = t.round(ctx)
			return err
		}); err != nil {
			wait, changed = job.Pause(s.poll), nil
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(wait):
		}
	}
}

// round fires one batch. It returns how long to wait for the next round, unless the channel is closed first.
func (t *storedTicker) round(ctx context.Context) (time.Duration, <-chan struct{}, error) {
	due, err := t.store.Schedules(ctx, store.SchedulesRequest{Due: true, Limit: scheduleBatch})
	if err != nil {
		return 0, nil, err
	}
	now := due.At
	if len(due.Schedules) == 0 {
		t.behindSince = time.Time{}
		wait := limit.Duration
		if !due.Next.IsZero() {
			wait = max(due.Next.Sub(now), time.Millisecond)
		}
		if due.Changed == nil {
			wait = min(wait, t.poll, stillOnTime/2)
		}
		return wait, due.Changed, nil
	}

	if t.behindSince.IsZero() || now.Sub(t.readAt) >= stillOnTime {
		t.behindSince = now
	}
	moves, err := t.moves(ctx, due.Schedules, now)
	if err != nil {
		return 0, nil, err
	}
	moved, err := t.store.FireSchedules(ctx, store.FireSchedulesRequest{Moves: moves})
	if err != nil {
		return 0, nil, err
	}
	t.readAt = now
	if len(due.Schedules) < scheduleBatch && len(moves) == len(due.Schedules) {
		t.behindSince = time.Time{}
	}
	if moved == 0 { // another process is at it, and to read beside it would only double the work
		return min(t.poll, time.Second), nil, nil
	}
	return 0, nil, nil
}

func (t *storedTicker) moves(ctx context.Context, due []store.StoredSchedule, now time.Time) ([]store.ScheduleMove, error) {
	records := make([]scheduleRecord, len(due))
	for i, stored := range due {
		records[i] = readScheduleRecord(stored.State)
	}
	busy, err := t.busyTasks(ctx, records, now)
	if err != nil {
		return nil, err
	}

	var moves []store.ScheduleMove
	parsed, tasks := parsedLines{}, 0
	for i := 0; i < len(due) && tasks < scheduleBatch; i++ {
		stored, record := due[i], &records[i]
		move := store.ScheduleMove{Name: stored.Name, Version: stored.Version}
		if sc, err := parsed.decode(stored); err != nil {
			// It must not stay at the head of those that are due, and another process may be able to read it.
			problem := limit.Clean(err.Error(), limit.Note)
			if problem != record.Error {
				t.log.ErrorContext(ctx, "sexton: cannot read a stored schedule", "schedule", stored.Name, "error", problem)
			}
			record.Error = problem
		} else {
			record.Error = ""
			move.Tasks = sc.fire(record, now, t.behindSince.Add(-stillOnTime), busy[record.LastTask])
			record.Next = sc.ticks.Next(record.Through) // the zone's rules may have changed since it was stored
		}
		if move.Due = record.Next; record.overdue(now) {
			// Looks become rarer the longer that it is held, so that many held schedules cost little.
			move.Due = now.Add(min(max(now.Sub(record.Next)/10, t.poll), longestHold))
			if len(move.Tasks) > 0 { // it is catching up
				move.Due = now.Add(min(t.poll, longestHold))
			}
		}
		if move.State, err = json.Marshal(record); err != nil {
			return nil, err
		}
		moves, tasks = append(moves, move), tasks+len(move.Tasks)
	}
	return moves, nil
}
