package sexton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

// CancelAll cancels the pending and running tasks that the filter selects, and returns how many.
// Like RetryAll and DeleteAll it commits in small batches, so the count holds even with an error.
func (s *Scheduler) CancelAll(ctx context.Context, f Filter, opts ...ChangeOption) (int, error) {
	// A task can go back to pending while the running ones are searched.
	return s.changeAll(ctx, store.Cancel, f, opts, []State{Pending, Running, Pending})
}

// RetryAll retries the failed tasks that the filter selects, or the canceled ones if that is its State.
// It leaves alone those that a later task superseded, and workflows whose undoing has begun.
func (s *Scheduler) RetryAll(ctx context.Context, f Filter, opts ...ChangeOption) (int, error) {
	f.Retryable = true
	return s.changeAll(ctx, store.Retry, f, opts, []State{Failed}, Canceled)
}

// DeleteAll deletes the failed tasks that the filter selects, or the done or canceled ones if that is its State.
func (s *Scheduler) DeleteAll(ctx context.Context, f Filter, opts ...ChangeOption) (int, error) {
	return s.changeAll(ctx, store.Delete, f, opts, []State{Failed}, Done, Canceled)
}

// changeAll goes through the usual states in turn, unless the filter names one of those or of the others.
func (s *Scheduler) changeAll(ctx context.Context, action store.Action, f Filter, opts []ChangeOption, usual []State, others ...State) (total int, err error) {
	by, err := newSignature(opts)
	req, bad := s.listRequest(f, math.MaxInt)
	if req.State != "" {
		if bad == nil && !slices.Contains(usual, req.State) && !slices.Contains(others, req.State) {
			bad = invalid(fmt.Errorf("cannot %s tasks that are %s", action, req.State))
		}
		usual = []State{req.State}
	}
	if err = errors.Join(err, bad); err != nil {
		return 0, err
	}
	defer func() {
		if total > 0 {
			s.log.InfoContext(ctx, "sexton: tasks changed by an operator", "tasks", total, "action", action, "actor", by.actor, "note", by.note)
		}
	}()

	change := store.ChangeRequest{Action: action, Actor: by.actor, Note: by.note}
	change.SkipSuperseded = action == store.Retry && s.store.Features().Has(store.FeatureSafeguards)
	if len(usual) == 1 {
		change.State = usual[0]
	}
	most := cmp.Or(f.Limit, math.MaxInt)
	changePage := func(tasks []TaskInfo) (more bool, err error) {
		// The Store may pass over some, so it can take several calls to reach a Limit.
		for tasks = f.applyWhere(tasks); len(tasks) > 0 && total < most; tasks = tasks[len(change.IDs):] {
			change.IDs = make([]string, min(len(tasks), most-total))
			for i := range change.IDs {
				change.IDs[i] = tasks[i].ID
			}
			changed, err := s.store.Change(ctx, change)
			if err != nil {
				return false, err
			}
			total += len(changed)
			by.progress(total)
		}
		return total < most, nil
	}
	req = f.inBulk(req)
	req.Fresh = true
	for _, req.State = range usual {
		if total == most {
			break
		}
		if err := s.eachPage(ctx, req, f.Pattern, changePage); err != nil {
			return total, fmt.Errorf("sexton: %s: %w", action, err)
		}
	}
	return total, nil
}

// Erase removes everything that holds the data of one customer, and returns the number of tasks among it. The filter
// has a Key, which is looked for in every kind and watch, or a Tenant, and nothing else.
//
// Tasks go in any state, with their follow-ups, children, undos, history, steps, signals, checkpoints, incidents and alerts.
// A running handler's context ends. Nothing is undone. An ID that the caller chose stays taken, so keep personal data out of IDs.
//
// Erase commits in batches. After an error, call it again.
func (s *Scheduler) Erase(ctx context.Context, f Filter, opts ...ChangeOption) (int, error) {
	req := store.EraseRequest{Key: f.Key, Tenant: f.Tenant}
	by, err := newSignature(opts)
	// Erasing cannot be taken back, so a condition that it would ignore is refused.
	if f.Key, f.Tenant = "", ""; (req.Key == "") == (req.Tenant == "") || !reflect.ValueOf(f).IsZero() {
		err = errors.Join(err, invalid(errors.New("Erase takes a Filter with a Key or a Tenant, and nothing else")))
	}
	if err = errors.Join(err, s.needs(store.FeatureOperations, "Erase"),
		invalid(errors.Join(limit.Text("Key", req.Key, limit.ID), limit.Text("Tenant", req.Tenant, limit.ID)))); err != nil {
		return 0, err
	}
	req.Actor, req.Note = by.actor, by.note
	for total := 0; ; {
		res, err := s.store.Erase(ctx, req)
		if err != nil {
			return total, fmt.Errorf("sexton: erase: %w", err)
		}
		total += res.Tasks
		by.progress(total)
		if req.Cursor = res.Next; res.Next == 0 {
			s.log.InfoContext(ctx, "sexton: tasks erased by an operator", "tasks", total, "actor", by.actor, "note", by.note)
			return total, nil
		}
	}
}
