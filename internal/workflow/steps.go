package workflow

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/internal/worker"
	"github.com/sexton/sexton/store"
)

// Work is a step that runs the host's function.
type Work struct {
	Name string
	// Undo returns the task that undoes the step, or nil. It is called only if the step is to run.
	Undo func() (*store.NewTask, error)
	// Run is the host's function. tx is nil unless InTx is set.
	Run func(ctx context.Context, tx any) (result any, err error)
	// Encode turns Run's result into JSON.
	Encode func(result any) ([]byte, error)
	// InTx has Run's writes and the step's record commit together, on DB if that is set.
	InTx bool
	DB   *sql.DB
}

// Wrapper runs around each try of a Work.
type Wrapper func(ctx context.Context, name string, next func(context.Context) error) error

type wrapperKey struct{}

// Wrap returns a context whose steps run inside w, and inside any wrapper that ctx already has.
func Wrap(ctx context.Context, w Wrapper) context.Context {
	if outer, ok := ctx.Value(wrapperKey{}).(Wrapper); ok {
		inner := w
		w = func(ctx context.Context, name string, next func(context.Context) error) error {
			return outer(ctx, name, func(ctx context.Context) error { return inner(ctx, name, next) })
		}
	}
	return context.WithValue(ctx, wrapperKey{}, w)
}

// Work returns the result of a step that runs the host's function.
func (r *Run) Work(ctx context.Context, w Work) ([]byte, error) {
	step, err := r.do(ctx, w.Name, store.StepWork, func() (store.Step, error) {
		undo, err := w.Undo()
		if err != nil {
			return store.Step{}, err
		}
		write := store.StepWrite{Name: w.Name, Type: store.StepWork}
		if undo != nil && !w.InTx {
			// The undo is stored first, so that a crash in the function cannot hide that it may have acted.
			write.State, write.Undo = store.StepStarted, undo
			if _, err := r.record(ctx, write); err != nil {
				return store.Step{}, err
			}
		}
		write.Undo = nil
		err = r.try(ctx, w, &write, undo)
		return store.Step{Type: write.Type, State: write.State, Result: write.Result, Error: write.Error}, err
	})
	return step.Result, err
}

// try runs the function once, and records how that ended in write and in the Store. It returns nil if the step has ended.
func (r *Run) try(ctx context.Context, w Work, write *store.StepWrite, undo *store.NewTask) error {
	var (
		began             = time.Now()
		unrecorded        error // the function succeeded, and its result cannot be stored
		called, committed bool
	)
	call := func(ctx context.Context, tx any) ([]byte, error) {
		called = true
		result, err := w.Run(context.WithValue(ctx, insideStep{}, w.Name), tx)
		if write.Took = time.Since(began); err != nil {
			return nil, err
		}
		write.Result, unrecorded = w.Encode(result)
		return write.Result, unrecorded
	}
	err := guarded(ctx, w.Name, func(ctx context.Context) (err error) {
		if !w.InTx {
			_, err = call(ctx, nil)
			return err
		}
		write.State, write.Undo = store.StepDone, undo
		err = r.Attempt.CompleteStep(ctx, w.DB, write, func(tx any) ([]byte, error) { return call(ctx, tx) })
		write.Undo, committed = nil, err == nil
		return err
	})

	switch {
	case committed:
		return nil
	case unrecorded != nil: // another try would repeat the effect, and fare no better
		return &worker.PermanentError{Err: unrecorded}
	case is[*worker.SnoozeError](err) || errors.Is(err, store.ErrLeaseLost):
		return err
	case err == nil && write.Result == nil:
		return errors.New("a wrapper of the step returned nil, although the step had not succeeded")
	case err == nil:
		write.State = store.StepDone
		_, err = r.record(ctx, *write)
		return err
	}
	write.State, write.Result, write.Error = store.StepErred, nil, limit.Clean(err.Error(), limit.Error)
	switch cause := context.Cause(ctx); {
	case cause != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, cause)):
		// The function was cut short, and may have acted, even if it calls that permanent.
		err = fmt.Errorf("cut short: %w", cause)
	case is[*worker.PermanentError](err):
		write.State = store.StepFailed
		_, err = r.record(ctx, *write)
		return err
	case errors.Is(err, errors.ErrUnsupported) && !called:
		err = &worker.PermanentError{Err: err} // no later try would get a transaction
	}
	err = r.Halt(w.Name, err)
	_, _ = r.record(ctx, *write) // only for people to see
	return err
}

// guarded runs a try inside the context's wrappers. A panic becomes its error, in whichever goroutine the step runs.
func guarded(ctx context.Context, name string, try func(context.Context) error) (err error) {
	steady.Guard(func() error {
		if wrap, ok := ctx.Value(wrapperKey{}).(Wrapper); ok {
			return wrap(ctx, name, try)
		}
		return try(ctx)
	}, func(result error) { err = result })
	return err
}

// Wait returns a sleep, an await or a join once it has ended. Until then it halts the attempt.
func (r *Run) Wait(ctx context.Context, write store.StepWrite) (store.Step, error) {
	return r.do(ctx, write.Name, write.Type, func() (store.Step, error) {
		step, err := r.record(ctx, write)
		if err == nil && !step.State.Ended() {
			err = worker.ErrWaiting
		}
		return step, err
	})
}

// Spawn adds the tasks that prepare gives to add, unless the step is on record.
func (r *Run) Spawn(ctx context.Context, name string, prepare func(add func([]store.NewTask) error) error) error {
	_, err := r.do(ctx, name, store.StepSpawn, func() (step store.Step, err error) {
		err = prepare(func(tasks []store.NewTask) error {
			r.mu.Lock()
			r.children += len(tasks)
			total := r.children
			r.mu.Unlock()
			if total > limit.Children {
				return fmt.Errorf("%w: the task would have %d children, and the limit is %d: let children spawn some of them", store.ErrInvalid, total, limit.Children)
			}
			step = store.Step{Type: store.StepSpawn, State: store.StepDone}
			return r.Attempt.Patiently(ctx, func(ctx context.Context) error {
				return r.Attempt.Store().Spawn(ctx, store.SpawnRequest{Hold: r.Attempt.Hold, Name: name, Tasks: tasks})
			})
		})
		if err == nil && !step.State.Ended() {
			err = errors.New("enqueue middleware returned nil without calling next")
		}
		return step, err
	})
	return err
}
