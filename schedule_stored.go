package sexton

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sexton/sexton/internal/cron"
	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

// storedPayload bounds the payload of a stored schedule, since they are read many at a time.
const storedPayload = 64 << 10

// storedDefinition is what any process needs to fire a stored schedule. It is kept as JSON.
type storedDefinition struct {
	storedLine
	Task      store.NewTask `json:"task"`
	Missed    Missed        `json:"missed,omitzero"`
	NoOverlap bool          `json:"no_overlap,omitzero"`
}

// storedLine is a cron line with its zone, which is either known by its name or has a fixed offset in seconds.
type storedLine struct {
	Cron   string `json:"cron"`
	Zone   string `json:"zone"`
	Fixed  bool   `json:"fixed,omitzero"`
	Offset int    `json:"offset,omitzero"`
}

func (sc *schedule) encodeDefinition() ([]byte, error) {
	zone := sc.ticks.Zone()
	line := storedLine{Cron: sc.Cron, Zone: zone.String(), Fixed: sc.zoneRules != ""}
	if line.Fixed {
		now := time.Now().In(zone)
		if _, changes := now.ZoneBounds(); !changes.IsZero() || zone == time.Local {
			return nil, fmt.Errorf("another process could not tell what the zone %q is: load the zone by its name, as in America/New_York", zone)
		}
		_, line.Offset = now.Zone()
	}
	if err := limit.Range("the size of a stored schedule's payload in bytes", len(sc.Task.task.Payload), 0, storedPayload); err != nil {
		return nil, err
	}
	return json.Marshal(storedDefinition{line, sc.Task.task, sc.Missed, sc.NoOverlap})
}

// parsedLines spares a batch of schedules from parsing one line, and loading its zone, again and again.
type parsedLines map[storedLine]cron.Schedule

func (parsed parsedLines) decode(stored store.StoredSchedule) (*schedule, error) {
	var def storedDefinition
	err := json.Unmarshal(stored.Definition, &def)
	if err != nil {
		return nil, err
	}
	ticks, ok := parsed[def.storedLine]
	if !ok {
		zone := time.FixedZone(def.Zone, def.Offset)
		if !def.Fixed {
			if zone, err = time.LoadLocation(def.Zone); err != nil {
				return nil, fmt.Errorf("%w: import time/tzdata if the system has no zone files", err)
			}
		}
		if ticks, err = cron.Parse(def.Cron, zone); err != nil {
			return nil, err
		}
		parsed[def.storedLine] = ticks
	}
	return &schedule{Schedule: Schedule{Name: stored.Name, Task: Spec{task: def.Task}, Missed: def.Missed, NoOverlap: def.NoOverlap}, ticks: ticks}, nil
}

// SetSchedule stores a schedule, in place of any stored one of that name. It may be called at any time, from any
// process, and every running Scheduler then fires the schedule until [Scheduler.RemoveSchedule].
//
// To set the same schedule again changes nothing, and a paused one stays paused. A new line or zone counts
// from now. The task's payload may take 64 KiB, and the zone must be loaded by name or have a fixed offset.
func (s *Scheduler) SetSchedule(ctx context.Context, sc Schedule, opts ...ChangeOption) error {
	checked, err := s.checkSchedule(sc)
	if err != nil {
		return err
	}
	definition, err := checked.encodeDefinition()
	s.mu.Lock()
	if s.declares(sc.Name) {
		err = errors.Join(err, errors.New("the scheduler declares a schedule of that name with AddSchedule"))
	}
	s.mu.Unlock()
	if err != nil {
		return invalidSchedule(sc.Name, err)
	}
	changed, err := s.changeSchedule(ctx, store.ActionSet, sc.Name, opts, func(stored *store.StoredSchedule, record *scheduleRecord, now time.Time) (bool, error) {
		if bytes.Equal(stored.Definition, definition) {
			return false, nil
		}
		stored.Definition, stored.Key, stored.Tenant = definition, sc.Task.task.Key, sc.Task.task.Tenant
		checked.define(record, now)
		record.Error = ""
		return true, nil
	})
	if changed {
		s.warnOfDialect(ctx, checked)
	}
	return err
}

// PauseSchedule keeps a stored schedule from firing until ResumeSchedule. If it is already paused, the first pause stays.
func (s *Scheduler) PauseSchedule(ctx context.Context, name string, opts ...ChangeOption) error {
	by, err := newSignature(opts)
	if err != nil {
		return err
	}
	_, err = s.changeSchedule(ctx, store.ActionPause, name, opts, func(_ *store.StoredSchedule, record *scheduleRecord, now time.Time) (bool, error) {
		if !record.PausedAt.IsZero() {
			return false, nil
		}
		record.PausedAt, record.PausedBy, record.PausedFor = now, by.actor, by.note
		return true, nil
	})
	return err
}

// ResumeSchedule ends a stored schedule's pause, and skips the ticks that have passed. It is no error if it is not paused.
func (s *Scheduler) ResumeSchedule(ctx context.Context, name string, opts ...ChangeOption) error {
	_, err := s.changeSchedule(ctx, store.ActionResume, name, opts, func(stored *store.StoredSchedule, record *scheduleRecord, now time.Time) (bool, error) {
		if record.PausedAt.IsZero() {
			return false, nil
		}
		sc, err := parsedLines{}.decode(*stored)
		if err != nil {
			return false, err
		}
		sc.skip(record, now)
		record.PausedAt, record.PausedBy, record.PausedFor = time.Time{}, "", ""
		return true, nil
	})
	return err
}

// RemoveSchedule removes a stored schedule, or the record of a declared one that no live process has any more.
// Tasks that it has enqueued still run. It returns [ErrNotFound] if there is neither, and [ErrState] while a process declares it.
func (s *Scheduler) RemoveSchedule(ctx context.Context, name string, opts ...ChangeOption) error {
	_, err := s.changeSchedule(ctx, store.Delete, name, opts, func(*store.StoredSchedule, *scheduleRecord, time.Time) (bool, error) { return true, nil })
	if errors.Is(err, ErrNotFound) {
		return s.removeDeclared(ctx, name, opts)
	}
	return err
}

// changeSchedule reads a stored schedule, lets edit change it, and writes it back if edit
// says so. It starts again whenever a tick or another change came in between.
func (s *Scheduler) changeSchedule(ctx context.Context, action store.Action, name string, opts []ChangeOption,
	edit func(*store.StoredSchedule, *scheduleRecord, time.Time) (bool, error),
) (changed bool, err error) {
	by, err := newSignature(opts)
	if err = errors.Join(err, invalid(limit.CheckName("the name of the schedule", name)), s.needs(store.FeatureSchedules, "a stored schedule")); err != nil {
		return false, err
	}
	try := func() error {
		found, err := s.store.Schedules(ctx, store.SchedulesRequest{Name: name, Limit: 1})
		if err != nil {
			return err
		}
		stored := store.StoredSchedule{Name: name}
		if len(found.Schedules) > 0 {
			stored = found.Schedules[0]
		} else if action != store.ActionSet {
			return fmt.Errorf("%w: no schedule of that name was stored with SetSchedule", ErrNotFound)
		}
		record := readScheduleRecord(stored.State)
		if changed, err = edit(&stored, &record, found.At); !changed {
			return err
		}
		if stored.Due = record.Next; !record.PausedAt.IsZero() {
			stored.Due = time.Time{}
		}
		if stored.State, err = json.Marshal(record); err != nil {
			return err
		}
		return s.store.ChangeSchedule(ctx, store.ChangeScheduleRequest{Action: action, Schedule: stored, Actor: by.actor, Note: by.note})
	}
	for err = try(); errors.Is(err, ErrLeaseLost); {
		err = try()
	}
	if err != nil {
		return false, fmt.Errorf("sexton: %s schedule %q: %w", action, name, err)
	}
	return changed, nil
}

func (s *Scheduler) removeDeclared(ctx context.Context, name string, opts []ChangeOption) error {
	by, err := newSignature(opts)
	if err != nil {
		return err
	}
	board, err := s.store.Board(ctx, store.BoardRequest{Prefix: schedulePrefix + name})
	var fleet store.Fleet
	if err == nil {
		fleet, err = s.store.Fleet(ctx, store.FleetRequest{})
	}
	switch {
	case err != nil:
	case len(board.Cursors) == 0 || board.Cursors[0].Name != schedulePrefix+name:
		err = ErrNotFound
	case declaredByName(fleet)[name]:
		err = ErrLeaseLost
	default:
		err = s.store.ChangeSchedule(ctx, store.ChangeScheduleRequest{Action: store.Delete,
			Schedule: store.StoredSchedule{Name: name}, Cursor: board.Cursors[0], Actor: by.actor, Note: by.note})
	}
	if errors.Is(err, ErrLeaseLost) {
		err = fmt.Errorf("%w: a running process declares it with AddSchedule", ErrState)
	}
	if err != nil {
		return fmt.Errorf("sexton: delete schedule %q: %w", name, err)
	}
	return nil
}
