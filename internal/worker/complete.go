package worker

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/store"
)

// Complete commits the host's writes together with the attempt's success.
func (a *Attempt) Complete(ctx context.Context, db *sql.DB, write func(tx any) error) error {
	if err := a.Halted(); err != nil {
		return err
	}
	if err := a.checkHold(); err != nil {
		return err
	}
	var hostErr error
	err := a.transact(ctx, store.CompleteRequest{DB: db, Write: func(tx any) ([]byte, error) {
		if hostErr = write(tx); hostErr != nil {
			return nil, hostErr
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		a.committing = a.halted == nil
		return a.result, a.halted
	}})

	a.mu.Lock()
	defer a.mu.Unlock()
	// ErrLeaseLost promises that nothing changed, which is known only if the commit was never sent.
	if err != nil && !a.committing && errors.Is(context.Cause(a.ctx), store.ErrLeaseLost) {
		err = fmt.Errorf("%w: %w", store.ErrLeaseLost, err)
	}
	a.completed = a.completed || err == nil
	a.committing, a.unfinished, a.refused = a.completed, nil, hostErr
	if hostErr == nil && !errors.Is(err, errors.ErrUnsupported) {
		a.unfinished = err
	}
	return err
}

// CompleteStep commits the host's writes together with a step, which is then done with write's result.
// The attempt goes on. write is called at most once.
func (a *Attempt) CompleteStep(ctx context.Context, db *sql.DB, step *store.StepWrite, write func(tx any) ([]byte, error)) error {
	if err := a.checkHold(); err != nil {
		return err
	}
	return a.transact(ctx, store.CompleteRequest{DB: db, Step: step, Write: write})
}

// transact calls the Store's Complete, again and again for as long as it fails to begin.
func (a *Attempt) transact(ctx context.Context, req store.CompleteRequest) error {
	write, begun := req.Write, false
	req.Worker, req.Hold = a.Task.Worker, a.Hold
	req.Write = func(tx any) ([]byte, error) {
		begun = true
		return write(tx)
	}
	err := a.outlastOutage(ctx, func() (bool, error) {
		err := a.w.cfg.Store.Complete(ctx, req)
		return !begun, err
	})
	if err != nil && !begun && !lasting(err) {
		return fmt.Errorf("sexton: Complete could not get a connection from the pool and begin: %w", err)
	}
	return err
}

// outlastOutage repeats a call that fails for a little over a lease, so that an outage costs the task
// nothing: either it ends in that time, or the lease lapses and the attempt is interrupted.
func (a *Attempt) outlastOutage(ctx context.Context, call func() (repeatable bool, err error)) error {
	patience := min(a.w.cfg.Lease+a.w.grace(), 2*time.Minute)
	for tries, since := 1, time.Now(); ; tries++ {
		repeatable, err := call()
		if err == nil || !repeatable || lasting(err) || time.Since(since) > patience ||
			!steady.Sleep(ctx, steady.Backoff(tries, 20*time.Millisecond, a.w.retryPause())) || a.ctx.Err() != nil {
			return err
		}
	}
}

// lasting reports whether a Store would return the error again.
func lasting(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, store.ErrSchema) || errors.Is(err, store.ErrLeaseLost) || errors.Is(err, store.ErrInvalid)
}
