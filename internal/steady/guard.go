package steady

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// PanicError is the error of a function that panicked or ended its goroutine.
type PanicError struct {
	Message string
	Stack   string
}

func (e *PanicError) Error() string { return e.Message }

// Guard runs the host's code, and then calls done with its error however it ended.
// If fn calls runtime.Goexit, the goroutine ends after done.
func Guard(fn func() error, done func(error)) {
	var (
		err      error
		returned bool
	)
	defer func() {
		if value := recover(); value != nil {
			err = &PanicError{Message: fmt.Sprintf("panic: %v", value), Stack: string(debug.Stack())}
		} else if !returned {
			err = &PanicError{Message: "the function ended its goroutine with runtime.Goexit", Stack: string(debug.Stack())}
		}
		done(err)
	}()
	err = fn()
	returned = true
}

// ErrLeaked is the error of a function that did not return soon after its context ended.
var ErrLeaked = errors.New("the function ignored its context, and its goroutine was left running")

// Call runs the host's code in a goroutine of its own. It waits for it until grace after ctx has ended.
func Call(ctx context.Context, grace time.Duration, fn func() error) error {
	ended := make(chan error, 1)
	go Guard(fn, func(err error) { ended <- err })
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(grace):
		return errors.Join(context.Cause(ctx), ErrLeaked)
	}
}
