package sexton

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sexton/sexton/store"
)

// Status is what runs on a Store, in all processes.
type Status struct {
	_  struct{}
	At time.Time
	// Workers holds the live workers, oldest first, each with its Load.
	Workers []Worker
	// Lost holds the workers that stopped answering in the last day, latest first, each with the Load that it left behind.
	Lost   []Worker
	Pauses []Pause
	// Watches holds those that a live worker has, or that were scanned in the last day, by name.
	Watches []WatchStatus
	// Schedules holds those that a live worker has, by name.
	Schedules []ScheduleStatus
}

// Status returns the workers, the pauses, the watches and the schedules.
func (s *Scheduler) Status(ctx context.Context) (Status, error) {
	status, _, err := s.status(ctx)
	return status, err
}

func (s *Scheduler) status(ctx context.Context) (Status, store.Fleet, error) {
	fleet, err := s.store.Fleet(ctx, store.FleetRequest{Load: true, Lost: s.store.Features().Has(store.FeatureOperations)})
	status := Status{At: fleet.At, Lost: slices.Clone(fleet.Lost), Pauses: fleet.Pauses}
	if err == nil {
		status.Watches, err = s.watchStatuses(ctx, fleet)
	}
	if err == nil {
		status.Schedules, err = s.scheduleStatuses(ctx, fleet)
	}
	if err != nil {
		return Status{}, store.Fleet{}, fmt.Errorf("sexton: status: %w", err)
	}
	for _, w := range fleet.Workers {
		if live(w, fleet.At) {
			status.Workers = append(status.Workers, w)
		} else if !slices.ContainsFunc(fleet.Lost, func(lost Worker) bool { return lost.ID == w.ID }) {
			status.Lost = append(status.Lost, w)
		}
	}
	slices.SortStableFunc(status.Lost, func(a, b Worker) int { return b.SeenAt.Compare(a.SeenAt) })
	return status, fleet, nil
}
