package worker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"
)

// stepState is what only the attempt of a workflow needs. The attempt's lock guards all but the local value.
type stepState struct {
	localOnce sync.Once
	local     any

	atReturn   func(context.Context, error)
	progressed bool
	halted     error
	haltTimer  *time.Timer
}

func (a *Attempt) stepState() *stepState {
	if a.steps.Load() == nil {
		a.steps.CompareAndSwap(nil, new(stepState))
	}
	return a.steps.Load()
}

// Local returns the attempt's one local value, which the first call makes.
func (a *Attempt) Local(create func() any) any {
	steps := a.stepState()
	steps.localOnce.Do(func() { steps.local = create() })
	return steps.local
}

// AtReturn sets a function that runs on the handler's goroutine once the handler and its middleware have returned,
// but not after a panic. It gets the handler's context and error. It may block, and may call Record and Halt.
func (a *Attempt) AtReturn(fn func(context.Context, error)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stepState().atReturn = fn
}

func (a *Attempt) runAtReturn(err error) {
	if steps := a.steps.Load(); steps != nil {
		a.mu.Lock()
		fn := steps.atReturn
		a.mu.Unlock()
		if fn != nil {
			fn(&a.handlerCtx, err)
		}
	}
}

// Progressed says that a step has ended in this attempt, so that the backoff counts failures from 0 again.
func (a *Attempt) Progressed() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stepState().progressed = true
}

// failures counts the task's failed attempts, this one included.
func (a *Attempt) failures() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	if steps := a.steps.Load(); steps != nil && steps.progressed {
		return 1
	}
	return a.Task.Failures + 1
}

var errHalted = errors.New("sexton: a step ended this attempt a lease ago, and the handler has not returned")

// Halt ends the attempt with an error, in place of whatever the handler returns. Only the first call counts.
// The handler has one lease to return, so that steps in other goroutines can finish. Then its context is canceled.
func (a *Attempt) Halt(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	steps := a.stepState()
	if steps.halted != nil || a.ended || err == nil {
		return
	}
	steps.halted = err
	steps.haltTimer = time.AfterFunc(a.w.cfg.Lease, func() {
		a.cancel(errHalted)
		a.abandonAfter(a.w.grace())
	})
}

// Over returns why the attempt can do no more, or nil: its context has ended, or it has completed or lost its task.
func (a *Attempt) Over() error { return cmp.Or(context.Cause(a.Context()), a.checkHold()) }

// Halted returns the error of the first Halt, or nil.
func (a *Attempt) Halted() error {
	steps := a.steps.Load()
	if steps == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return steps.halted
}
