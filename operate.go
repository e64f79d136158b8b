package sexton

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

// ChangeOption records who made a change or why, or follows its progress.
type ChangeOption struct{ apply func(*signature) }

// signature is what the options of one change say.
type signature struct {
	actor, note string
	progress    func(changed int) // never nil
}

// By names who makes the change, in at most 200 bytes.
func By(actor string) ChangeOption { return ChangeOption{func(s *signature) { s.actor = actor }} }

// Because says why the change is made, in at most 2,000 bytes.
func Because(note string) ChangeOption { return ChangeOption{func(s *signature) { s.note = note }} }

// OnProgress has CancelAll, RetryAll, DeleteAll and Erase call fn after each commit, with the number of tasks changed so far.
func OnProgress(fn func(changed int)) ChangeOption {
	return ChangeOption{func(s *signature) { s.progress = fn }}
}

func newSignature(opts []ChangeOption) (signature, error) {
	var by signature
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&by)
		}
	}
	if by.progress == nil {
		by.progress = func(int) {}
	}
	return by, invalid(errors.Join(limit.Text("By", by.actor, limit.Name), limit.Text("Because", by.note, limit.Note)))
}

// Cancel ends a pending or running task, and returns it. A running handler's context ends, in
// whichever process it is, and its result no longer counts. To cancel twice is no error;
// a task that is done or failed gives [ErrState].
func (s *Scheduler) Cancel(ctx context.Context, id string, opts ...ChangeOption) (TaskInfo, error) {
	return s.changeOne(ctx, id, store.ChangeRequest{Action: store.Cancel}, opts)
}

// Cancel is [Scheduler.Cancel] in the transaction: the task is canceled if that commits. Until the transaction ends, no
// worker can start or settle the task, so keep it short. [ErrState] and [ErrNotFound] leave the transaction usable.
func (e *TxEnqueuer) Cancel(ctx context.Context, id string, opts ...ChangeOption) (TaskInfo, error) {
	if err := e.s.needs(store.FeatureOperations, "Cancel in a transaction"); err != nil {
		return TaskInfo{}, err
	}
	return e.s.changeOne(ctx, id, store.ChangeRequest{Action: store.Cancel, Tx: e.tx}, opts)
}

// Retry makes a failed or canceled task pending, with its attempts and its crash budget unspent, and returns it.
// It does not start before the time for which it was enqueued. A workflow resumes at the step that failed.
// A task in any other state gives [ErrState], and so does a workflow whose undoing has begun.
func (s *Scheduler) Retry(ctx context.Context, id string, opts ...ChangeOption) (TaskInfo, error) {
	return s.changeOne(ctx, id, store.ChangeRequest{Action: store.Retry}, opts)
}

// Reschedule sets when a pending task may next start, and returns it. The zero time, like any in the past, means now.
// The task keeps its place in its key and the attempts that it has used. A task in any other
// state gives [ErrState], and so does a workflow that waits in a step.
func (s *Scheduler) Reschedule(ctx context.Context, id string, at time.Time, opts ...ChangeOption) (TaskInfo, error) {
	err := s.needs(store.FeatureOperations, "Reschedule")
	if !at.IsZero() {
		err = errors.Join(err, invalid(limit.Time("the time", at)))
	}
	if err != nil {
		return TaskInfo{}, err
	}
	return s.changeOne(ctx, id, store.ChangeRequest{Action: store.Reschedule, At: at}, opts)
}

// Delete removes a task that has ended, with its history, as pruning would: an ID that
// the caller chose stays taken. A pending or running task gives [ErrState].
func (s *Scheduler) Delete(ctx context.Context, id string, opts ...ChangeOption) error {
	_, err := s.changeOne(ctx, id, store.ChangeRequest{Action: store.Delete}, opts)
	return err
}

func (s *Scheduler) changeOne(ctx context.Context, id string, req store.ChangeRequest, opts []ChangeOption) (TaskInfo, error) {
	by, err := newSignature(opts)
	if err = errors.Join(err, checkLookup(id)); err != nil {
		return TaskInfo{}, err
	}
	req.IDs, req.Actor, req.Note = []string{id}, by.actor, by.note
	ids, err := s.store.Change(ctx, req)
	if err != nil {
		return TaskInfo{}, fmt.Errorf("sexton: %s: %w", req.Action, err)
	}
	changed := len(ids) > 0
	if changed {
		s.log.InfoContext(ctx, "sexton: task changed by an operator", "task", id, "action", req.Action, "actor", by.actor, "note", by.note)
		if req.Action == store.Delete {
			return TaskInfo{}, nil
		}
	}

	got, err := s.get(ctx, store.GetRequest{ID: id, Tx: req.Tx})
	switch task := got.Task; {
	case changed && errors.Is(err, ErrNotFound):
		return TaskInfo{ID: id}, nil // it has no retention
	case changed, err != nil, req.Action == store.Cancel && task.State == Canceled:
		return task, err
	default:
		return task, fmt.Errorf("%w: cannot %s task %q, which %s", ErrState, req.Action, id, refusal(req.Action, got))
	}
}

// refusal says why the Store passed over a task.
func refusal(action store.Action, got store.GetResult) string {
	switch t := got.Task; {
	case action == store.Reschedule && t.Waiting:
		return "waits in a step of its workflow"
	case action == store.Retry && got.Undoing:
		return fmt.Sprintf("is %s and cannot run again, because undoing has begun", t.State)
	case action == store.Delete && got.Undoing && t.State.Final():
		return "is still being undone"
	default:
		return "is " + string(t.State)
	}
}
