package sexton

import (
	"context"
	"strings"
	"time"

	"github.com/sexton/sexton/store"
)

// ScheduleStatus is where a schedule stands.
type ScheduleStatus struct {
	_    [0]func()
	Name string
	// Cron is the line in its normal form, with its zone.
	Cron string
	Kind string
	Next time.Time
	// LastTick and LastTaskID are zero until it has fired.
	LastTick   time.Time
	LastTaskID string
}

// scheduleStatuses returns Status.Schedules.
func (s *Scheduler) scheduleStatuses(ctx context.Context, fleet store.Fleet) ([]ScheduleStatus, error) {
	board, err := s.store.Board(ctx, store.BoardRequest{Prefix: schedulePrefix})
	if err != nil {
		return nil, err
	}
	var statuses []ScheduleStatus
	for _, cursor := range board.Cursors {
		if record := readScheduleRecord(cursor); backed(fleet, record.Definition) {
			statuses = append(statuses, ScheduleStatus{Name: strings.TrimPrefix(cursor.Name, schedulePrefix),
				Cron: record.Cron, Kind: record.Kind, Next: record.Next, LastTick: record.LastTick, LastTaskID: record.LastTask})
		}
	}
	return statuses, nil
}
