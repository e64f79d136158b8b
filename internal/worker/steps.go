package worker

import (
	"context"
	"errors"
	"time"

	"github.com/sexton/sexton/store"
)

// This file is what a running handler needs from its attempt for steps, progress and checkpoints.

type attemptKey struct{}

// attemptContext carries an attempt. It is a field of the attempt, which saves each task an allocation.
type attemptContext struct {
	context.Context
	attempt *Attempt
}

func (c *attemptContext) Value(key any) any {
	if key == (attemptKey{}) {
		return c.attempt
	}
	return c.Context.Value(key)
}

// From returns the attempt whose handler ctx comes from, or nil.
func From(ctx context.Context) *Attempt {
	a, _ := ctx.Value(attemptKey{}).(*Attempt)
	return a
}

// Store returns the Store that the task was claimed from.
func (a *Attempt) Store() store.Store { return a.w.cfg.Store }

// Host returns the worker's Config.Host.
func (a *Attempt) Host() any { return a.w.cfg.Host }

// Local returns the attempt's one local value, which the first call makes.
func (a *Attempt) Local(create func() any) any {
	a.localOnce.Do(func() { a.local = create() })
	return a.local
}

// Batched reports whether the attempt is a call of a batch handler. Its Task is then the batch's first.
func (a *Attempt) Batched() bool { return a.handler.Terms.BatchSize > 0 }

// AtReturn sets a function that runs on the handler's goroutine once the handler and its middleware have returned,
// but not after a panic. It gets the handler's context and error. It may block, and may call Record and Halt.
func (a *Attempt) AtReturn(fn func(context.Context, error)) { a.atReturn.Store(&fn) }

// Record stores a record under the attempt's hold, in a commit that it shares with other attempts' records.
// The write of a step is repeated through an outage. The error is ErrLeaseLost if the hold is gone.
func (a *Attempt) Record(ctx context.Context, record store.Record) (recorded store.Recorded, err error) {
	if err := a.checkHold(); err != nil {
		return recorded, err
	}
	record.Hold = a.Hold
	bytes := len(record.Checkpoint)
	if step := record.Step; step != nil {
		bytes += len(step.Result) + len(step.Error)
		if step.Undo != nil {
			bytes += len(step.Undo.Payload)
		}
	}
	err = a.outlastOutage(ctx, func() (_ bool, err error) {
		recorded, err = a.w.records.Do(ctx, &record, bytes)
		return record.Step != nil, err
	})
	if err == nil && !recorded.Held {
		err = store.ErrLeaseLost
	}
	return recorded, err
}

// Report stores progress or a checkpoint.
func (a *Attempt) Report(ctx context.Context, req store.ReportRequest) error {
	req.Hold = a.Hold
	return a.w.cfg.Store.Report(ctx, req)
}

// Progressed says that a step has ended in this attempt, so that the backoff counts failures from 0 again.
func (a *Attempt) Progressed() { a.progressed.Store(true) }

var errHalted = errors.New("sexton: a step ended this attempt a lease ago, and the handler has not returned")

// Halt ends the attempt with an error, in place of whatever the handler returns. Only the first call counts.
// The handler has one lease to return, so that steps in other goroutines can finish. Then its context is canceled.
func (a *Attempt) Halt(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.halted != nil || a.ended || err == nil {
		return
	}
	a.halted = err
	a.haltTimer = time.AfterFunc(a.w.cfg.Lease, func() {
		a.cancel(errHalted)
		a.abandonAfter(a.w.grace())
	})
}

// Halted returns the error of the first Halt, or nil.
func (a *Attempt) Halted() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.halted
}
