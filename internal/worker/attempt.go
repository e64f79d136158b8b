package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/store"
)

// Attempt is one run of a task's handler.
type Attempt struct {
	Task *store.Task
	Hold store.Hold

	w          *Worker
	handler    *Handler
	ctx        context.Context
	cancel     context.CancelCauseFunc
	handlerCtx attemptContext

	localOnce  sync.Once
	local      any
	progressed atomic.Bool
	atReturn   atomic.Pointer[func(context.Context, error)]

	mu         sync.Mutex
	result     []byte
	committing bool  // Complete may have given up the hold
	completed  bool  // Complete has committed
	unfinished error // why the Store failed the last Complete
	refused    error // why the host's function failed it
	halted     error
	haltTimer  *time.Timer
	revoked    bool
	ended      bool
	overdue    *time.Timer // abandons a handler that ignores its context

	// The worker's lock guards these.
	outcome store.Outcome
	resent  bool
	logged  bool // its end was logged when it came
}

type workerKey struct{}

// Within reports whether ctx comes from a handler of the worker.
func (w *Worker) Within(ctx context.Context) bool { return ctx.Value(workerKey{}) == w }

func (w *Worker) newAttempt(task *store.Task, req store.ExchangeRequest) *Attempt {
	// A long attempt keeps alive the slice that it was claimed in, so tasks that may be large move out of that.
	if slot := task; len(slot.Payload)+len(slot.Checkpoint) > 1024 || slot.Meta != nil {
		task = new(*slot)
		*slot = store.Task{}
	}
	a := &Attempt{Task: task, Hold: store.Hold{Seq: task.Seq, Token: req.Token}, w: w, handler: w.handlers[task.Kind]}
	a.ctx, a.cancel = context.WithCancelCause(w.base)
	return a
}

var errTimeout = fmt.Errorf("sexton: the handler ran past its Timeout: %w", context.DeadlineExceeded)

// grace is how long a handler may take to notice a timeout or a cancel.
func (w *Worker) grace() time.Duration { return w.cfg.Lease / 4 }

func (a *Attempt) run() {
	a.handlerCtx = attemptContext{a.ctx, a}
	cancel := context.CancelFunc(func() {})
	if timeout := a.handler.Timeout; timeout > 0 {
		a.handlerCtx.Context, cancel = context.WithTimeoutCause(a.ctx, timeout, errTimeout)
		a.abandonAfter(timeout + a.w.grace())
	}
	steady.Guard(func() error {
		err := a.handler.Run(&a.handlerCtx, a)
		if atReturn := a.atReturn.Load(); atReturn != nil {
			(*atReturn)(&a.handlerCtx, err)
		}
		return err
	}, func(err error) {
		a.judgeSafely(err, context.Cause(&a.handlerCtx), func(outcome store.Outcome) {
			cancel()
			a.end(outcome)
		})
	})
}

// revoke cancels an attempt whose hold is gone.
func (a *Attempt) revoke() {
	a.mu.Lock()
	news := !a.committing && !a.revoked
	a.revoked = a.revoked || news
	a.mu.Unlock()
	if news {
		a.cancel(store.ErrLeaseLost)
		a.abandonAfter(a.w.grace())
	}
}

func (a *Attempt) abandonAfter(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.overdue != nil {
		a.overdue.Stop()
	}
	if !a.ended {
		a.overdue = time.AfterFunc(d, a.abandon)
	}
}

var errAbandoned = errors.New("the handler did not return")

// abandon ends an attempt without waiting for its handler, whose result will be dropped.
func (a *Attempt) abandon() {
	cause := context.Cause(a.ctx)
	if cause == nil { // only a Timeout abandons an attempt without canceling it
		cause = errTimeout
	}
	a.judgeSafely(errAbandoned, cause, func(outcome store.Outcome) {
		if a.end(outcome) {
			a.w.cfg.Logger.Error("sexton: a handler ignored its canceled context; its slot was freed and its goroutine is leaked", a.attrs()...)
		}
	})
}

// end frees the attempt's slot and hands its outcome to the next exchange, unless it has already ended.
func (a *Attempt) end(outcome store.Outcome) bool {
	a.mu.Lock()
	if a.ended {
		a.mu.Unlock()
		return false
	}
	a.ended = true
	if a.overdue != nil {
		a.overdue.Stop()
	}
	if a.haltTimer != nil {
		a.haltTimer.Stop()
	}
	completed, revoked := a.completed, a.revoked
	outcome.Hold, outcome.Result = a.Hold, a.result
	a.mu.Unlock()
	a.cancel(nil)

	w := a.w
	if completed || revoked {
		w.logUnsettled(a, outcome, completed)
	}
	w.mu.Lock()
	delete(w.running, a)
	w.occupy(a, +1)
	if revoked {
		outcome = store.Outcome{Hold: a.Hold, Reason: store.ReasonInterrupted}
	}
	// The undos of a canceled workflow wait until the Store hears that its handler has ended.
	if !completed && (!revoked || w.cfg.Store.Features().Has(store.FeatureWorkflows)) {
		a.logged = revoked
		a.outcome = outcome
		w.finished = append(w.finished, a)
	}
	w.settleSoon()
	draining := w.draining
	w.mu.Unlock()
	if draining {
		signal(w.changed)
	}
	return true
}

// SetResult sets what is stored if the attempt succeeds.
func (a *Attempt) SetResult(result []byte) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.committing {
		return errors.New("sexton: Complete has already stored the task's result: call SetResult before it, or inside it")
	}
	a.result = result
	return nil
}

// checkHold returns ErrLeaseLost if the attempt already knows that it no longer holds its task.
func (a *Attempt) checkHold() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.completed:
		return fmt.Errorf("%w: this attempt has already completed", store.ErrLeaseLost)
	case a.revoked || a.ended:
		return store.ErrLeaseLost
	}
	return nil
}
