package sexton

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sexton/sexton/internal/cron"
	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/internal/worker"
	"github.com/sexton/sexton/store"
)

// Schedule enqueues a task at each tick, once across all the processes that have it.
type Schedule struct {
	_ struct{}
	// Name is how processes know that they mean the same schedule.
	Name string
	// Cron is five fields ("30 2 * * mon-fri"), six with the seconds first, a descriptor
	// ("@daily"), or an interval of at least a second ("@every 90s"). It may start with TZ=name.
	Cron string
	// Zone is the time zone of the line. The default is UTC.
	Zone *time.Location
	// Task is what each tick enqueues. It may have no ID, At or After. See [Task.Tick].
	Task Spec
	// Missed says what becomes of ticks that passed while no process could fire them.
	Missed Missed
	// NoOverlap holds a tick back while the last one's task is pending or running. It then counts as missed.
	NoOverlap bool
}

// Missed is a policy for ticks that were missed.
type Missed int

// The policies for missed ticks.
const (
	// CatchUpOnce collapses them into one task, for the latest of them.
	CatchUpOnce Missed = iota
	// CatchUpAll enqueues each of them, up to the latest 1,000.
	CatchUpAll
	// SkipMissed drops them. A tick that is under 10 seconds late still fires.
	SkipMissed
)

const (
	schedulePrefix = "cron/"
	metaTick       = reserved + "tick"
	mostCaughtUp   = 1000
	stillOnTime    = 10 * time.Second
)

// schedule is a checked Schedule.
type schedule struct {
	Schedule
	ticks cron.Schedule
	// definition tells this version of the schedule from those of other deploys.
	definition string
}

// AddSchedule adds a schedule to a scheduler that is not running. The kind's handler may be in another process.
//
// While deploys disagree about a schedule, the one that started last decides. Once no running
// process has a schedule, it stops.
func (s *Scheduler) AddSchedule(sc Schedule) error {
	ticks, err := cron.Parse(sc.Cron, sc.Zone)
	err = errors.Join(err, limit.CheckName("Name", sc.Name), sc.Task.check(), limit.Range("Missed", int(sc.Missed), 0, int(SkipMissed)))
	if t := &sc.Task.task; t.ID != "" || !t.RunAt.IsZero() || t.Delay != 0 || t.Debounce {
		err = errors.Join(err, errors.New("each tick gives the task its ID and its time, so Task may have no ID, At, After or Debounce"))
	}
	return s.alter("AddSchedule", func() error {
		if slices.ContainsFunc(s.schedules, func(known *schedule) bool { return known.Name == sc.Name }) {
			err = errors.Join(err, errors.New("the scheduler already has a schedule of that name"))
		}
		if err != nil {
			return invalid(fmt.Errorf("schedule %.80q: %w", sc.Name, err))
		}
		digest := sha256.Sum256(fmt.Append(nil, ticks, taskIdentity(&sc.Task.task), sc.Missed, sc.NoOverlap))
		s.schedules = append(s.schedules, &schedule{sc, ticks, fmt.Sprintf("%s@%x", sc.Name, digest[:8])})
		return nil
	})
}

// taskIdentity returns the value whose printed form stands for a task in its schedule's definition. Deploys of
// every release must agree on that text, so these fields are fixed, and a later field counts only where it is set.
func taskIdentity(t *store.NewTask) any {
	identity := struct {
		_                       struct{}
		ID, Kind, Queue, Key    string
		Priority                int
		Payload                 []byte
		Meta                    map[string]string
		RunAt                   time.Time
		Delay                   time.Duration
		Debounce                bool
		MaxAttempts, MaxCrashes int
		Retention, KeepID       time.Duration
	}{Kind: t.Kind, Queue: t.Queue, Key: t.Key, Priority: t.Priority, Payload: t.Payload, Meta: t.Meta,
		MaxAttempts: t.MaxAttempts, MaxCrashes: t.MaxCrashes, Retention: t.Retention, KeepID: t.KeepID}
	if t.Tenant != "" {
		return []any{identity, t.Tenant}
	}
	return identity
}

// scheduleRecord is the state of a schedule's cursor. It is stored as JSON.
type scheduleRecord struct {
	Definition string    `json:"definition"`
	Cron       string    `json:"cron"`
	Kind       string    `json:"kind"`
	Through    time.Time `json:"through"` // every tick up to here is dealt with
	Next       time.Time `json:"next,omitzero"`
	LastTick   time.Time `json:"last_tick,omitzero"`
	LastTask   string    `json:"last_task,omitzero"`
}

// readScheduleRecord takes a cursor that cannot be read for a new schedule.
func readScheduleRecord(cursor store.Cursor) scheduleRecord {
	var record scheduleRecord
	_ = json.Unmarshal(cursor.State, &record)
	return record
}

// ticker fires one shift's schedules. It has no leader: whoever advances a cursor first enqueues the tick.
type ticker struct {
	*service
	schedules []*schedule
	asserted  map[string]bool // the schedules whose definition this shift has stored or found stored
}

func (t *ticker) definitions() []string {
	definitions := make([]string, len(t.schedules))
	for i, sc := range t.schedules {
		definitions[i] = sc.definition
	}
	return definitions
}

func (t *ticker) run(ctx context.Context, _ *worker.Worker) {
	t.asserted = map[string]bool{}
	steady.NewJob(t.log, "schedules", t.patience()).Loop(ctx, t.poll, t.round)
}

// round deals with every schedule, and returns how long to wait for the next round.
func (t *ticker) round(ctx context.Context) (time.Duration, error) {
	board, err := t.store.Board(ctx, store.BoardRequest{Prefix: schedulePrefix})
	if err != nil {
		return 0, err
	}
	read := time.Now()
	cursors := map[string]store.Cursor{}
	for _, cursor := range board.Cursors {
		cursors[cursor.Name] = cursor
	}

	// The bound lets a jump of the Store's clock, or another deploy's definition, be noticed.
	wake, fleet := board.At.Add(t.lease/2), new(store.Fleet)
	for _, sc := range t.schedules {
		cursor := cursors[schedulePrefix+sc.Name]
		cursor.Name = schedulePrefix + sc.Name
		record := readScheduleRecord(cursor)
		if record.Definition != sc.definition && t.asserted[sc.Name] {
			if fleet.At.IsZero() {
				if *fleet, err = t.store.Fleet(ctx, store.FleetRequest{}); err != nil {
					return 0, err
				}
			}
			if backed(*fleet, record.Definition) {
				continue
			}
		}
		next, err := t.fire(ctx, sc, cursor, record, board.At)
		if errors.Is(err, ErrLeaseLost) {
			next = board.At // another process got there first
		} else if err != nil {
			return 0, err
		}
		if !next.IsZero() && next.Before(wake) {
			wake = next
		}
	}
	return max(wake.Sub(board.At)-time.Since(read), time.Millisecond), nil
}

// backed reports whether a live worker has a definition.
func backed(fleet store.Fleet, definition string) bool {
	return slices.ContainsFunc(fleet.Workers, func(w Worker) bool { return live(w, fleet.At) && slices.Contains(w.Schedules, definition) })
}

func live(w Worker, now time.Time) bool { return w.SeenAt.Add(w.Lease).After(now) }

// fire enqueues what is due, stores this process's definition, and returns when to look again.
func (t *ticker) fire(ctx context.Context, sc *schedule, cursor store.Cursor, record scheduleRecord, now time.Time) (time.Time, error) {
	stored := record
	if record.Cron != sc.ticks.String() {
		record.Through = now // a new line owes nothing for the past
	}
	record.Definition, record.Cron, record.Kind = sc.definition, sc.ticks.String(), sc.Task.Kind()

	due, through, err := t.choose(ctx, sc, record, now)
	if err != nil {
		return time.Time{}, err
	}
	tasks := make([]store.NewTask, len(due))
	for i, tick := range due {
		tasks[i] = sc.Task.task
		tasks[i].ID, tasks[i].RunAt, tasks[i].KeepID = reserved+"cron:"+sc.Name+":"+tick.UTC().Format(time.RFC3339Nano), tick, 0
		tasks[i].Meta = withMeta(tasks[i].Meta, metaTick, tick.Format(time.RFC3339Nano))
		record.LastTick, record.LastTask = tick, tasks[i].ID
	}
	record.Through, record.Next = through, sc.ticks.Next(through)

	if record.Definition != stored.Definition || !record.Through.Equal(stored.Through) {
		if cursor.State, err = json.Marshal(record); err != nil {
			return time.Time{}, err
		}
		keep := limit.Delay(record.Next.Sub(now)) + 90*24*time.Hour
		if err := t.store.Advance(ctx, store.AdvanceRequest{Cursor: cursor, Keep: keep, Tasks: tasks}); err != nil {
			return time.Time{}, err
		}
	}
	t.asserted[sc.Name] = true
	if !record.Next.IsZero() && !record.Next.After(now) {
		return now.Add(t.poll), nil // held back by NoOverlap
	}
	return record.Next, nil
}

// choose returns the ticks to enqueue now, and the time through which that deals with the schedule.
func (t *ticker) choose(ctx context.Context, sc *schedule, record scheduleRecord, now time.Time) (due []time.Time, through time.Time, err error) {
	most := 1
	if sc.Missed == CatchUpAll {
		most = mostCaughtUp
	}
	if due = sc.ticks.Latest(record.Through, now, most); len(due) == 0 {
		return nil, record.Through, nil
	}
	var last store.GetResult
	if sc.NoOverlap {
		due = due[:1]
		if record.LastTask != "" {
			if last, err = t.store.Get(ctx, store.GetRequest{ID: record.LastTask}); err != nil && !errors.Is(err, ErrNotFound) {
				return nil, time.Time{}, err
			}
		}
	}
	through = due[len(due)-1]
	busy := last.Task.State == Pending || last.Task.State == Running
	switch {
	case sc.Missed == SkipMissed && (busy || now.Sub(through) >= stillOnTime):
		return nil, through, nil
	case busy:
		return nil, record.Through, nil
	}
	return due, through, nil
}
