package sexton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

// IncidentEvent is one entry in an incident's history. See [store.IncidentEvent] for its fields and types.
type IncidentEvent = store.IncidentEvent

// AlertIncidentRecurring says that a row is stuck again after three incidents in a row that each seemed to mend it. See [Watch.Quiet].
const AlertIncidentRecurring = store.AlertIncidentRecurring

// IncidentFilter selects current incidents. It needs a Watch, or a Key to look for in all watches. Any other empty field selects all.
type IncidentFilter struct {
	_      [0]func()
	Watch  string
	Key    string
	Status IncidentStatus
	// After is the key of the last incident on the page before.
	After string
	// Limit is the size of a page, at most 1,000. The default is 100.
	Limit int
}

// Incidents returns current incidents in the order of their keys. One stops being current once its row has
// recovered, except that an abandoned one stays for 30 days more. See also [Scheduler.IncidentHistory].
func (s *Scheduler) Incidents(ctx context.Context, f IncidentFilter) ([]Incident, error) {
	return s.incidents(ctx, store.IncidentsRequest{Watch: f.Watch, Key: f.Key, Status: f.Status, After: f.After, Limit: f.Limit})
}

// IncidentHistory returns up to 100 of a key's incidents, each with its History: the current one, if there is one, and
// then those that ended in the last 30 days, newest first. With an empty watch it looks in all, one after another.
func (s *Scheduler) IncidentHistory(ctx context.Context, watch, key string) ([]Incident, error) {
	if err := errors.Join(invalid(limit.CheckID("the key", key)), s.needs(store.FeatureIncidentHistory, "IncidentHistory")); err != nil {
		return nil, err
	}
	return s.incidents(ctx, store.IncidentsRequest{Watch: watch, Key: key, History: true})
}

// IncidentOf returns the incident that a task works or worked on, with its History if the Store keeps that.
// It returns [ErrNotFound] if the task is not an incident's, or if that is no longer on record.
func (s *Scheduler) IncidentOf(ctx context.Context, task TaskInfo) (Incident, error) {
	if watch, ok := strings.CutPrefix(task.Kind, watchPrefix); ok && task.Key != "" {
		incidents, err := s.incidents(ctx, store.IncidentsRequest{Watch: watch, Key: task.Key, History: s.store.Features().Has(store.FeatureIncidentHistory)})
		if err != nil {
			return Incident{}, err
		}
		for _, incident := range incidents {
			if incident.TaskID == task.ID || slices.ContainsFunc(incident.History, func(e IncidentEvent) bool { return e.TaskID == task.ID }) {
				return incident, nil
			}
		}
	}
	return Incident{}, fmt.Errorf("%w: task %q has no incident", ErrNotFound, task.ID)
}

func (s *Scheduler) incidents(ctx context.Context, req store.IncidentsRequest) ([]Incident, error) {
	err := errors.Join(limit.Text("Key", req.Key, limit.ID), limit.Text("Status", string(req.Status), limit.Name),
		limit.Text("After", req.After, limit.ID), limit.Range("Limit", req.Limit, 0, limit.Page))
	if req.Watch != "" || req.Key == "" {
		err = errors.Join(err, limit.CheckName("the name of the watch", req.Watch))
	} else if err := s.needs(store.FeatureIncidentHistory, "a search in all watches"); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, invalid(err)
	}
	req.Limit = cmp.Or(req.Limit, defaultPage)
	incidents, err := s.store.Incidents(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("sexton: incidents of %q: %w", cmp.Or(req.Watch, req.Key), err)
	}
	return incidents, nil
}

// incident returns a key's current incident.
func (s *Scheduler) incident(ctx context.Context, watch, key string) (Incident, error) {
	if err := errors.Join(limit.CheckName("the name of the watch", watch), limit.CheckID("the key", key)); err != nil {
		return Incident{}, invalid(err)
	}
	incidents, err := s.incidents(ctx, store.IncidentsRequest{Watch: watch, Key: key})
	if err != nil || len(incidents) == 0 {
		return Incident{}, cmp.Or(err, fmt.Errorf("%w: watch %q has no incident for %q", ErrNotFound, watch, key))
	}
	return incidents[0], nil
}
