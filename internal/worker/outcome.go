package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/store"
)

// PermanentError fails a task whatever attempts it has left.
type PermanentError struct{ Err error }

func (e *PermanentError) Error() string { return e.Err.Error() }
func (e *PermanentError) Unwrap() error { return e.Err }

// SnoozeError puts a task back at no cost, and with Kind holds back all of its kind.
type SnoozeError struct {
	For  time.Duration
	Kind bool
}

func (e *SnoozeError) Error() string { return fmt.Sprintf("snoozed for %v", e.For) }

// ErrWaiting ends the attempt of a workflow that has to wait for a step.
var ErrWaiting = errors.New("sexton: the task waits for a step, and will run again")

// DefaultBackoff waits about a second after the first failure, and twice as long after each further one, up to an hour.
func DefaultBackoff(attempt int, _ error) time.Duration {
	return steady.Backoff(attempt, time.Second, time.Hour)
}

// judgeSafely passes the outcome to done, however the host's code behaves: judging calls the error's methods and the Backoff.
func (a *Attempt) judgeSafely(err, cause error, done func(store.Outcome)) {
	outcome := store.Outcome{Reason: store.ReasonPanic}
	steady.Guard(func() error { a.judge(&outcome, err, cause); return nil }, func(fault error) {
		if fault != nil {
			a.misjudged(&outcome, err, fault)
		}
		done(outcome)
	})
}

// judge turns what a handler returned, and the cause with which its context had ended, into an outcome.
func (a *Attempt) judge(o *store.Outcome, err, cause error) {
	if halted := a.Halted(); halted != nil {
		if _, isPanic := errors.AsType[*steady.PanicError](err); !isPanic {
			err = halted
		}
		if errors.Is(cause, errHalted) {
			cause = nil
		}
	}
	if err == nil {
		a.mu.Lock()
		unfinished, refused := a.unfinished, a.refused
		a.mu.Unlock()
		if refused != nil { // the error was the host's own, which may have dealt with it
			a.w.cfg.Logger.Warn("sexton: the handler returned nil after its Complete rolled back, so the task is done without those writes", append(a.attrs(), "error", refused)...)
		}
		if unfinished == nil {
			o.Reason = store.ReasonSucceeded
			return
		}
		// Done without the writes would lose them.
		err = fmt.Errorf("the handler returned nil, but its Complete had failed: %w", unfinished)
	}

	if errors.Is(err, ErrWaiting) {
		o.Reason = store.ReasonWaiting
		return
	}
	if snooze, ok := errors.AsType[*SnoozeError](err); ok {
		o.Reason, o.Delay = store.ReasonSnoozed, limit.Delay(snooze.For)
		if snooze.Kind {
			a.snoozeKind(o.Delay)
		}
		return
	}
	o.Error = limit.Clean(err.Error(), limit.Error)
	panicked, isPanic := errors.AsType[*steady.PanicError](err)
	_, isPermanent := errors.AsType[*PermanentError](err)
	switch {
	case isPanic:
		o.Reason, o.Stack = store.ReasonPanic, limit.Clean(panicked.Stack, limit.Error)
	case isPermanent && (cause == nil || !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, cause)):
		o.Reason = store.ReasonPermanent
		return
	case errors.Is(cause, errTimeout):
		format := "timed out after %v: %s"
		if errors.Is(err, errAbandoned) {
			format, err = "timed out after %v, and %s", errTimeout
		}
		o.Reason, o.Error = store.ReasonTimeout, limit.Clean(fmt.Sprintf(format, a.handler.Timeout, o.Error), limit.Error)
	case cause != nil:
		o.Reason, o.Error = store.ReasonInterrupted, ""
		return
	default:
		o.Reason = store.ReasonError
	}
	o.Delay = a.backoff(err)
}

func (a *Attempt) backoff(err error) time.Duration {
	return limit.Delay(a.handler.Backoff(a.failures(), err))
}

// failures counts the task's failed attempts, this one included.
func (a *Attempt) failures() int {
	if a.progressed.Load() {
		return 1
	}
	return a.Task.Failures + 1
}

// misjudged finishes an outcome whose judging panicked.
func (a *Attempt) misjudged(o *store.Outcome, err, fault error) {
	if o.Error == "" {
		o.Error = limit.Clean(fmt.Sprint(err), limit.Error) // fmt survives a panic in Error
	}
	o.Delay = DefaultBackoff(a.failures(), nil)
	a.w.cfg.Logger.Error("sexton: Backoff or a method of the handler's error panicked, so the default backoff applies", append(a.attrs(), "error", fault)...)
}

func (a *Attempt) snoozeKind(d time.Duration) {
	ctx, cancel := context.WithTimeout(a.w.base, max(a.w.cfg.Lease/4, time.Second))
	defer cancel()
	req := store.PauseRequest{Scope: store.ScopeSnooze, Name: a.Task.Kind, Actor: a.Task.Worker, Note: "task " + a.Task.ID, For: d}
	if err := a.w.cfg.Store.Pause(ctx, req); err != nil {
		a.w.cfg.Logger.Warn("sexton: could not snooze the kind, so only this task waits", append(a.attrs(), "error", err)...)
	}
}

func (a *Attempt) attrs() []any {
	return []any{"task", a.Task.ID, "kind", a.Task.Kind, "attempt", a.Task.Attempt, "worker", a.Task.Worker}
}

func (w *Worker) logClaims(attempts []*Attempt) {
	if !w.cfg.Logger.Enabled(w.base, slog.LevelDebug) {
		return
	}
	for _, a := range attempts {
		w.cfg.Logger.Debug("sexton: task running", append(a.attrs(), "reason", store.ReasonClaimed)...)
	}
}

// logOutcomes logs the changes of state that an exchange made. Healthy ones are for debugging.
func (w *Worker) logOutcomes(attempts []*Attempt, states []store.State) {
	debug := w.cfg.Logger.Enabled(w.base, slog.LevelDebug)
	for i, a := range attempts {
		o, level, message := &a.outcome, slog.LevelDebug, ""
		switch {
		case a.logged:
			continue
		case states[i] == "" && a.resent:
			level, message = slog.LevelInfo, "sexton: an outcome was sent twice, or came too late"
		case states[i] == "":
			level, message = slog.LevelWarn, "sexton: an outcome came too late, as the attempt no longer held its task"
		case states[i] == store.Failed:
			level = slog.LevelError
		case o.Reason == store.ReasonInterrupted:
			level = slog.LevelInfo
		case o.Reason != store.ReasonSucceeded && o.Reason != store.ReasonSnoozed && o.Reason != store.ReasonWaiting:
			level, message = slog.LevelWarn, "sexton: attempt failed, and the task will run again"
		case !debug:
			continue
		}
		if message == "" {
			message = "sexton: task " + string(states[i])
		}
		attrs := append(a.attrs(), "reason", o.Reason)
		if states[i] == store.Pending && o.Reason != store.ReasonWaiting {
			attrs = append(attrs, "wait", o.Delay)
		}
		if o.Error != "" {
			attrs = append(attrs, "error", o.Error)
		}
		if o.Stack != "" {
			attrs = append(attrs, "stack", o.Stack)
		}
		w.cfg.Logger.Log(w.base, level, message, attrs...)
	}
}

// logUnsettled logs the end of an attempt that has nothing left to settle.
func (w *Worker) logUnsettled(a *Attempt, o store.Outcome, completed bool) {
	switch {
	case !completed:
		w.cfg.Logger.Info("sexton: the attempt ended after its task was canceled or taken back", a.attrs()...)
	case o.Reason != store.ReasonSucceeded:
		w.cfg.Logger.Warn("sexton: the handler failed after Complete, and the task stays done", append(a.attrs(), "reason", o.Reason, "error", o.Error)...)
	case w.cfg.Logger.Enabled(w.base, slog.LevelDebug):
		w.cfg.Logger.Debug("sexton: task done", append(a.attrs(), "reason", o.Reason)...)
	}
}
