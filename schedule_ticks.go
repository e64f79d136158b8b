package sexton

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/sexton/sexton/store"
)

const (
	metaTick     = reserved + "tick"
	mostCaughtUp = 1000
	stillOnTime  = 10 * time.Second
)

// scheduleRecord is the position of a schedule, declared or stored. It is kept as JSON.
type scheduleRecord struct {
	Definition string `json:"definition"`
	Cron       string `json:"cron"`
	ZoneRules  string `json:"zone_rules,omitzero"`
	Kind       string `json:"kind"`
	NoOverlap  bool   `json:"no_overlap,omitzero"`

	Through     time.Time `json:"through"` // every tick up to here is dealt with
	Next        time.Time `json:"next,omitzero"`
	LastTick    time.Time `json:"last_tick,omitzero"`
	LastTask    string    `json:"last_task,omitzero"`
	Skipped     int64     `json:"skipped,omitzero"`
	LastSkipped time.Time `json:"last_skipped,omitzero"`

	// The rest is for stored schedules.
	PausedAt  time.Time `json:"paused_at,omitzero"`
	PausedBy  string    `json:"paused_by,omitzero"`
	PausedFor string    `json:"paused_for,omitzero"`
	Error     string    `json:"error,omitzero"` // why the last process that tried could not read the definition
}

// readScheduleRecord takes a state that cannot be read for that of a new schedule.
func readScheduleRecord(state []byte) scheduleRecord {
	var record scheduleRecord
	_ = json.Unmarshal(state, &record)
	return record
}

// overdue reports whether the next tick's time has come.
func (r *scheduleRecord) overdue(now time.Time) bool { return !r.Next.IsZero() && !r.Next.After(now) }

// mayBeHeld reports whether the next tick depends on the state of the last one's task.
func (r *scheduleRecord) mayBeHeld(now time.Time) bool {
	return r.NoOverlap && r.LastTask != "" && r.overdue(now)
}

// define makes a record that of this version of the schedule. A new line or zone owes nothing for the past.
func (sc *schedule) define(record *scheduleRecord, now time.Time) {
	// Earlier releases did not record a zone's rules.
	if record.Cron != sc.ticks.String() || record.ZoneRules != "" && record.ZoneRules != sc.zoneRules {
		record.Through = now
	}
	record.Definition, record.Cron, record.ZoneRules = sc.definition, sc.ticks.String(), sc.zoneRules
	record.Kind, record.NoOverlap, record.Next = sc.Task.Kind(), sc.NoOverlap, sc.ticks.Next(record.Through)
}

// fire moves a record on to now, and returns the tasks of the ticks that are to run. A tick that came at or
// before missed counts as missed. busy says that the last tick's task has not ended.
func (sc *schedule) fire(record *scheduleRecord, now, missed time.Time, busy bool) []store.NewTask {
	most := 1
	if sc.Missed == CatchUpAll {
		most = mostCaughtUp
	}
	due := sc.ticks.Latest(record.Through, now, most)
	held := sc.NoOverlap && busy
	switch {
	case len(due) == 0:
		return nil
	case sc.Missed == SkipMissed && (held || !due[0].After(missed)):
		sc.skip(record, now)
		return nil
	case held:
		return nil
	case sc.NoOverlap:
		due = due[:1]
	}

	sc.skip(record, due[0].Add(-time.Nanosecond))
	tasks := make([]store.NewTask, len(due))
	for i, tick := range due {
		tasks[i] = sc.Task.task
		tasks[i].ID, tasks[i].RunAt, tasks[i].KeepID = reserved+"cron:"+sc.Name+":"+tick.UTC().Format(time.RFC3339Nano), tick, 0
		tasks[i].Meta = withMeta(tasks[i].Meta, metaTick, tick.Format(time.RFC3339Nano))
		record.LastTick, record.LastTask = tick, tasks[i].ID
	}
	record.Through, record.Next = record.LastTick, sc.ticks.Next(record.LastTick)
	return tasks
}

// skip moves a record past the ticks up to a time, and counts them.
func (sc *schedule) skip(record *scheduleRecord, until time.Time) {
	if ticks := sc.ticks.Latest(record.Through, until, mostCaughtUp); len(ticks) > 0 {
		last := ticks[len(ticks)-1]
		record.Skipped += int64(len(ticks))
		record.LastSkipped, record.Through, record.Next = last, last, sc.ticks.Next(last)
	}
}

// busyTasks returns the IDs of those last tasks that hold back the next tick of their schedule.
func (s *service) busyTasks(ctx context.Context, records []scheduleRecord, now time.Time) (map[string]bool, error) {
	var ids []string
	for i := range records {
		if records[i].mayBeHeld(now) {
			ids = append(ids, records[i].LastTask)
		}
	}
	busy := map[string]bool{}
	if len(ids) > 0 && s.store.Features().Has(store.FeatureOperations) {
		result, err := s.store.States(ctx, store.StatesRequest{IDs: ids})
		for i, state := range result.States {
			busy[ids[i]] = state == Pending || state == Running
		}
		return busy, err
	}
	for _, id := range ids {
		got, err := s.store.Get(ctx, store.GetRequest{ID: id, Brief: true})
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
		busy[id] = got.Task.State == Pending || got.Task.State == Running
	}
	return busy, nil
}
