package sexton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

// ScheduleStatus is where a schedule stands.
type ScheduleStatus struct {
	_    [0]func()
	Name string
	// Stored says that it was made by SetSchedule, and not declared by a process. Only such a one can be paused.
	Stored bool
	// Cron is the line in its normal form, with its zone.
	Cron string
	Kind string
	// Next is the first tick that has been neither fired nor skipped. It is in the past while that is held.
	Next time.Time
	// Hold says what keeps the schedule from firing, and Why says it for a person. Both are empty if nothing does.
	Hold ScheduleHold
	Why  string
	// LastTick and LastTaskID are zero until it has fired.
	LastTick   time.Time
	LastTaskID string
	// LastTask is that task, without its payload, or nil if it was removed. Only [Scheduler.Schedules] sets it.
	LastTask *TaskInfo
	// Skipped counts the ticks that got no task, up to 1,000 for each gap. LastSkipped is the latest of them.
	Skipped     int64
	LastSkipped time.Time
}

// ScheduleHold is what keeps a schedule from firing. Later releases may add holds.
type ScheduleHold string

// The holds.
const (
	SchedulePaused     ScheduleHold = "paused"     // by PauseSchedule
	ScheduleOverlap    ScheduleHold = "overlap"    // it has NoOverlap, and the last tick's task has not ended
	ScheduleNoProcess  ScheduleHold = "no_process" // no live process fires it
	ScheduleUnreadable ScheduleHold = "unreadable" // the last process that tried could not read it, as for want of its zone
)

// ScheduleFilter selects a page of schedules.
type ScheduleFilter struct {
	_ [0]func()
	// Name, if set, selects that schedule alone.
	Name string
	// After is the name of the last schedule on the page before.
	After string
	// Limit is the size of a page, at most 1,000. The default is 100.
	Limit int
}

// Schedules returns stored and declared schedules in the order of their names. A declared one stays listed after the
// last process that had it is gone, until [Scheduler.RemoveSchedule] or until 90 days after its next tick.
func (s *Scheduler) Schedules(ctx context.Context, f ScheduleFilter) ([]ScheduleStatus, error) {
	err := errors.Join(limit.Text("Name", f.Name, limit.Name), limit.Text("After", f.After, limit.Name), limit.Range("Limit", f.Limit, 0, limit.Page))
	if err != nil {
		return nil, invalid(err)
	}
	f.Limit = cmp.Or(f.Limit, defaultPage)
	page, err := s.schedulePage(ctx, f)
	if err == nil {
		err = s.readLastTasks(ctx, page)
	}
	if err != nil {
		return nil, fmt.Errorf("sexton: schedules: %w", err)
	}
	return page, nil
}

func (s *Scheduler) schedulePage(ctx context.Context, f ScheduleFilter) ([]ScheduleStatus, error) {
	fleet, err := s.store.Fleet(ctx, store.FleetRequest{})
	if err != nil {
		return nil, err
	}
	page, err := s.declaredSchedules(ctx, fleet)
	if err != nil {
		return nil, err
	}
	page = slices.DeleteFunc(page, func(sc ScheduleStatus) bool { return sc.Name <= f.After || f.Name != "" && sc.Name != f.Name })
	if s.store.Features().Has(store.FeatureSchedules) {
		stored, err := s.storedSchedules(ctx, store.SchedulesRequest{Name: f.Name, After: f.After, Limit: f.Limit})
		if err != nil {
			return nil, err
		}
		page = append(stored, page...)
	}
	// A schedule that was moved from AddSchedule to SetSchedule is listed once, as stored.
	slices.SortStableFunc(page, func(a, b ScheduleStatus) int { return strings.Compare(a.Name, b.Name) })
	page = slices.CompactFunc(page, func(a, b ScheduleStatus) bool { return a.Name == b.Name })
	return page[:min(len(page), f.Limit)], nil
}

func (s *Scheduler) readLastTasks(ctx context.Context, page []ScheduleStatus) error {
	const readsAtOnce = 4
	errs := make([]error, len(page))
	inParallel(len(page), readsAtOnce, func(i int) {
		if page[i].LastTaskID == "" {
			return
		}
		got, err := s.store.Get(ctx, store.GetRequest{ID: page[i].LastTaskID, Brief: true})
		if err == nil {
			page[i].LastTask = &got.Task
		} else if !errors.Is(err, ErrNotFound) {
			errs[i] = err
		}
	})
	return cmp.Or(errs...)
}

// scheduleStatuses returns the declared schedules that a live worker has.
func (s *Scheduler) scheduleStatuses(ctx context.Context, fleet store.Fleet) ([]ScheduleStatus, error) {
	all, err := s.declaredSchedules(ctx, fleet)
	return slices.DeleteFunc(all, func(sc ScheduleStatus) bool { return sc.Hold == ScheduleNoProcess }), err
}

// stalledSchedules returns up to 20 stored schedules that have been due for a while, and that no process fires.
func (s *Scheduler) stalledSchedules(ctx context.Context) ([]ScheduleStatus, error) {
	if !s.store.Features().Has(store.FeatureSchedules) {
		return nil, nil
	}
	due, err := s.storedSchedules(ctx, store.SchedulesRequest{Due: true, Limit: 20})
	return slices.DeleteFunc(due, func(sc ScheduleStatus) bool { return sc.Hold != ScheduleNoProcess && sc.Hold != ScheduleUnreadable }), err
}

// declaredSchedules returns the schedules that processes declare, or used to, by name.
func (s *Scheduler) declaredSchedules(ctx context.Context, fleet store.Fleet) ([]ScheduleStatus, error) {
	board, err := s.store.Board(ctx, store.BoardRequest{Prefix: schedulePrefix})
	if err != nil {
		return nil, err
	}
	records := make([]scheduleRecord, len(board.Cursors))
	for i, cursor := range board.Cursors {
		records[i] = readScheduleRecord(cursor.State)
	}
	busy, err := s.busyTasks(ctx, records, board.At)
	if err != nil {
		return nil, err
	}
	var statuses []ScheduleStatus
	declared := declaredByName(fleet)
	for i, cursor := range board.Cursors {
		status := records[i].status(strings.TrimPrefix(cursor.Name, schedulePrefix), busy)
		if !declared[status.Name] {
			status.Hold, status.Why = ScheduleNoProcess, "No live process has this schedule, so it does not fire."
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

// declaredByName returns the names of the schedules that live workers declare, in any version.
func declaredByName(fleet store.Fleet) map[string]bool {
	names := map[string]bool{}
	for definition := range liveDefinitions(fleet) {
		names[definition[:max(0, strings.LastIndexByte(definition, '@'))]] = true
	}
	return names
}

func (s *Scheduler) storedSchedules(ctx context.Context, req store.SchedulesRequest) ([]ScheduleStatus, error) {
	found, err := s.store.Schedules(ctx, req)
	if err != nil {
		return nil, err
	}
	records := make([]scheduleRecord, len(found.Schedules))
	for i, stored := range found.Schedules {
		records[i] = readScheduleRecord(stored.State)
	}
	busy, err := s.busyTasks(ctx, records, found.At)
	if err != nil {
		return nil, err
	}
	var statuses []ScheduleStatus
	for i, stored := range found.Schedules {
		status := records[i].status(stored.Name, busy)
		status.Stored = true
		if status.Hold != ScheduleUnreadable && !stored.Due.IsZero() && found.At.Sub(stored.Due) > time.Minute {
			status.Hold, status.Why = ScheduleNoProcess, "It has been due for over a minute, and no running Scheduler has fired it."
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

func (r *scheduleRecord) status(name string, busy map[string]bool) ScheduleStatus {
	status := ScheduleStatus{Name: name, Cron: r.Cron, Kind: r.Kind, Next: r.Next,
		LastTick: r.LastTick, LastTaskID: r.LastTask, Skipped: r.Skipped, LastSkipped: r.LastSkipped}
	switch {
	case !r.PausedAt.IsZero():
		status.Hold, status.Why = SchedulePaused, sentence("It was paused at %s%s", r.PausedAt, signed(r.PausedBy, r.PausedFor))
	case r.Error != "":
		status.Hold, status.Why = ScheduleUnreadable, sentence("The last process that tried to fire it could not read it: %s", gist(r.Error))
	case busy[r.LastTask]:
		status.Hold, status.Why = ScheduleOverlap, sentence("NoOverlap holds the tick of %s back until the task of the last tick has ended", r.Next)
	}
	return status
}

func sentence(format string, args ...any) string {
	return because("", time.Time{}, format, args...).Sentence
}
