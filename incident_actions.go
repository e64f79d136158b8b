package sexton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/internal/watch"
	"github.com/sexton/sexton/store"
)

// Reopen opens a new incident in place of one whose task has ended, as after it was abandoned. That gets a new task,
// and the budget that the watch now has. Who did it and why go into its history, and into its task's Meta.
// It returns [ErrState] while the incident's task has not ended.
func (s *Scheduler) Reopen(ctx context.Context, watch, key string, opts ...ChangeOption) (Incident, error) {
	incident, err := s.incident(ctx, watch, key)
	if err != nil {
		return Incident{}, err
	}
	return s.reopen(ctx, incident, opts)
}

// ReopenIf is [Scheduler.Reopen] for an incident that a person has looked at. It returns [ErrState] unless
// the current incident of that Watch and Key still has that TaskID and Status. No other field is read.
func (s *Scheduler) ReopenIf(ctx context.Context, seen Incident, opts ...ChangeOption) (Incident, error) {
	incident, err := s.incident(ctx, seen.Watch, seen.Key)
	switch {
	case errors.Is(err, ErrNotFound):
		return Incident{}, fmt.Errorf("%w: the incident is over, and there is nothing to reopen", ErrState)
	case err != nil:
		return Incident{}, err
	case incident.TaskID != seen.TaskID || incident.Status != seen.Status:
		return incident, fmt.Errorf("%w: the incident has moved on since it was read, and is now %s", ErrState, incident.Status)
	}
	return s.reopen(ctx, incident, opts)
}

func (s *Scheduler) reopen(ctx context.Context, incident Incident, opts []ChangeOption) (Incident, error) {
	by, err := newSignature(opts)
	if err != nil {
		return Incident{}, err
	}
	budget, err := s.watchBudget(ctx, incident.Watch)
	if err != nil {
		return Incident{}, fmt.Errorf("sexton: reopen %q: %w", incident.Key, err)
	}
	budget = cmp.Or(budget, incident.Budget)

	finding := newFinding(incident.Watch, incident.Key, incident.Payload, budget)
	finding.Task.Meta = map[string]string{reserved + "reopened:by": by.actor, reserved + "reopened:because": by.note}
	req := store.OpenIncidentsRequest{Watch: incident.Watch, Findings: []store.Finding{finding}, Budget: budget, Reopen: true}
	if s.store.Features().Has(store.FeatureIncidentHistory) {
		req.IfTask, req.IfStatus, req.Actor, req.Note = incident.TaskID, incident.Status, by.actor, by.note
	}
	opened, err := s.store.OpenIncidents(ctx, req)
	switch {
	case err != nil:
		return Incident{}, fmt.Errorf("sexton: reopen %q: %w", incident.Key, err)
	case opened == 0:
		return incident, fmt.Errorf("%w: the incident's task %q has not ended, or someone has just reopened it", ErrState, incident.TaskID)
	}
	s.log.InfoContext(ctx, "sexton: incident reopened", "watch", incident.Watch, "key", incident.Key, "actor", by.actor, "note", by.note)
	return s.incident(ctx, incident.Watch, incident.Key)
}

// watchBudget returns the MaxAttempts that a watch's scans have on record, or 0.
func (s *Scheduler) watchBudget(ctx context.Context, name string) (int, error) {
	board, err := s.store.Board(ctx, store.BoardRequest{Prefix: watch.CursorPrefix(name)})
	return watch.Newest(board)[name].Budget, err
}

// ClearIncidents takes the incidents that the filter selects off the list, and returns how many. Their history stays on
// record. The filter needs a Watch, and its Limit is the most to clear, with 0 for all.
//
// While a live Reaper has the watch, only abandoned incidents whose row has recovered are cleared, since the next
// scan would give any other a new budget. Once none has it, all are, and their unfinished tasks are canceled.
// If the filter has a Key and nothing was cleared, the error is [ErrNotFound] or [ErrState].
func (s *Scheduler) ClearIncidents(ctx context.Context, f IncidentFilter, opts ...ChangeOption) (int, error) {
	by, err := newSignature(opts)
	bad := errors.Join(limit.CheckName("the name of the watch", f.Watch), limit.Range("Limit", f.Limit, 0, math.MaxInt))
	if err = errors.Join(err, invalid(bad), s.needs(store.FeatureIncidentHistory, "ClearIncidents")); err != nil {
		return 0, err
	}
	fleet, err := s.store.Fleet(ctx, store.FleetRequest{Kind: watchPrefix + f.Watch})
	if err != nil {
		return 0, fmt.Errorf("sexton: clear incidents: %w", err)
	}
	scanned := watch.Live(fleet, f.Watch)

	total, most := 0, cmp.Or(f.Limit, math.MaxInt)
	for f.Limit = scanPage; total < most; {
		page, err := s.Incidents(ctx, f)
		if err != nil {
			return total, err
		}
		if len(page) == 0 {
			break
		}
		f.After = page[len(page)-1].Key
		page = slices.DeleteFunc(page, func(in Incident) bool { return scanned && in.RecoveredAt.IsZero() })
		cleared, err := s.clear(ctx, page[:min(len(page), most-total)], !scanned, by)
		if total += cleared; err != nil {
			return total, fmt.Errorf("sexton: clear incidents: %w", err)
		}
	}
	switch {
	case total > 0:
		s.log.InfoContext(ctx, "sexton: incidents cleared", "watch", f.Watch, "incidents", total, "actor", by.actor, "note", by.note)
	case f.Key != "" && f.After == f.Key:
		return 0, fmt.Errorf("%w: the watch still looks after this row, and its next scan would open a new incident: mend the row, or reopen the incident", ErrState)
	case f.Key != "":
		return 0, fmt.Errorf("%w: watch %q has no such incident for %q", ErrNotFound, f.Watch, f.Key)
	}
	return total, nil
}

func (s *Scheduler) clear(ctx context.Context, incidents []Incident, cancelTasks bool, by signature) (int, error) {
	if len(incidents) == 0 {
		return 0, nil
	}
	req := store.ClearIncidentsRequest{Watch: incidents[0].Watch, Actor: by.actor, Note: by.note}
	for _, incident := range incidents {
		req.Keys, req.TaskIDs = append(req.Keys, incident.Key), append(req.TaskIDs, incident.TaskID)
	}
	if cancelTasks {
		if _, err := s.store.Change(ctx, store.ChangeRequest{Action: store.Cancel, IDs: req.TaskIDs, Actor: by.actor, Note: by.note}); err != nil {
			return 0, err
		}
	}
	return s.store.ClearIncidents(ctx, req)
}
