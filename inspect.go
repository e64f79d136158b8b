package sexton

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

// Get returns a task as it stands, or [ErrNotFound] or [ErrPruned].
func (s *Scheduler) Get(ctx context.Context, id string) (TaskInfo, error) {
	got, err := s.get(ctx, store.GetRequest{ID: id})
	return got.Task, err
}

func (s *Scheduler) get(ctx context.Context, req store.GetRequest) (store.GetResult, error) {
	if err := checkLookup(req.ID); err != nil {
		return store.GetResult{}, err
	}
	got, err := s.store.Get(ctx, req)
	if err != nil {
		return store.GetResult{}, fmt.Errorf("%w (task %q)", err, req.ID)
	}
	return got, nil
}

// checkLookup says of an ID that no task can have that it is both invalid and not found.
func checkLookup(id string) error {
	if err := limit.CheckID("the ID", id); err != nil {
		return fmt.Errorf("%w: %w", ErrNotFound, invalid(err))
	}
	return nil
}

// History returns every change of a task's state, oldest first.
func (s *Scheduler) History(ctx context.Context, id string) ([]Event, error) {
	if err := checkLookup(id); err != nil {
		return nil, err
	}
	events, err := s.store.History(ctx, store.HistoryRequest{ID: id})
	if err != nil {
		return nil, fmt.Errorf("%w (task %q)", err, id)
	}
	return events, s.noteGivingUp(ctx, id, events)
}

// Stats returns counts and lag by kind and queue. Its cost does not grow with the tasks that are kept.
func (s *Scheduler) Stats(ctx context.Context, req StatsRequest) (Stats, error) {
	if err := errors.Join(limit.Range("Series", req.Series, 0, 24*time.Hour), limit.Range("Tenants", req.Tenants, 0, limit.Page)); err != nil {
		return Stats{}, invalid(err)
	}
	if req.AllFailures || req.Backlogs || req.Tenants > 0 {
		if err := s.needs(store.FeatureOperations, "a StatsRequest with AllFailures, Backlogs or Tenants"); err != nil {
			return Stats{}, err
		}
	}
	stats, err := s.store.Stats(ctx, req)
	if err != nil {
		return Stats{}, fmt.Errorf("sexton: stats: %w", err)
	}
	return stats, nil
}
