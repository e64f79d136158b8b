package sexton

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/store"
)

// lockLines holds a line for each lock that this process holds or wants.
type lockLines struct {
	mu     sync.Mutex
	byName map[string]*lockLine
}

// lockLine queues the callers that wait for one lock, so that only the first of them asks the Store.
type lockLine struct {
	users    int
	first    chan struct{} // full while a caller is first in line
	released chan struct{} // wakes that caller when another in this process is done
}

func (l *lockLines) join(name string) *lockLine {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName == nil {
		l.byName = map[string]*lockLine{}
	}
	if l.byName[name] == nil {
		l.byName[name] = &lockLine{first: make(chan struct{}, 1), released: make(chan struct{}, 1)}
	}
	l.byName[name].users++
	return l.byName[name]
}

func (l *lockLines) leave(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName[name].users--; l.byName[name].users == 0 {
		delete(l.byName, name)
	}
}

func (l *lockLine) try(ctx context.Context, lease steady.Lease, fn func(context.Context, store.Lease)) (ran bool, err error) {
	ran, err = lease.Try(ctx, fn)
	if ran {
		select {
		case l.released <- struct{}{}:
		default:
		}
	}
	return ran, err
}

// await leaves the line as soon as it has the lease, so that the next caller gets the lock even if fn outlives its lease.
func (l *lockLine) await(ctx context.Context, lease steady.Lease, poll time.Duration, fn func(context.Context, store.Lease)) (bool, error) {
	select {
	case l.first <- struct{}{}:
	case <-ctx.Done():
		return false, ctx.Err()
	}
	stepAside := sync.OnceFunc(func() { <-l.first })
	defer stepAside()

	for tries := 1; ; tries++ {
		ran, err := l.try(ctx, lease, func(ctx context.Context, held store.Lease) {
			stepAside()
			fn(ctx, held)
		})
		// A Store that is only slow to answer is no reason to stop waiting.
		if ran || err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return ran, err
		}
		select {
		case <-l.released:
		case <-time.After(steady.Backoff(tries, poll/100, poll)):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}
