package steady

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sexton/sexton/store"
)

// Lines queues the callers of one process that want the same lease, so that only the first of them asks the Store.
// The zero value is ready to use.
type Lines struct {
	mu     sync.Mutex
	byName map[string]*line // of the leases that are held or wanted
}

type line struct {
	users    int
	first    chan struct{} // full while a caller is first in line
	released chan struct{} // wakes that caller when another in this process is done
}

func (l *Lines) join(name string) (_ *line, leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName == nil {
		l.byName = map[string]*line{}
	}
	joined := l.byName[name]
	if joined == nil {
		joined = &line{first: make(chan struct{}, 1), released: make(chan struct{}, 1)}
		l.byName[name] = joined
	}
	joined.users++
	return joined, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if joined.users--; joined.users == 0 {
			delete(l.byName, name)
		}
	}
}

// Try is [Lease.Try]. It does not stand in line, and tells those who do when the lease is free again.
func (l *Lines) Try(ctx context.Context, lease Lease, fn func(context.Context, store.Lease)) (held bool, err error) {
	line, leave := l.join(lease.Name)
	defer leave()
	if held, err = lease.Try(ctx, fn); held {
		select {
		case line.released <- struct{}{}:
		default:
		}
	}
	return held, err
}

// Await is Try that waits for the lease until ctx ends, and asks at least once in each poll. It leaves
// the line as soon as it has the lease, so that the next caller gets that even if fn outlives it.
func (l *Lines) Await(ctx context.Context, lease Lease, poll time.Duration, fn func(context.Context, store.Lease)) (held bool, err error) {
	line, leave := l.join(lease.Name)
	defer leave()
	select {
	case line.first <- struct{}{}:
	case <-ctx.Done():
		return false, ctx.Err()
	}
	stepAside := sync.OnceFunc(func() { <-line.first })
	defer stepAside()

	for tries := 1; ; tries++ {
		held, err = l.Try(ctx, lease, func(ctx context.Context, lease store.Lease) {
			stepAside()
			fn(ctx, lease)
		})
		// A Store that is only slow to answer is no reason to stop waiting.
		if held || err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return held, err
		}
		select {
		case <-line.released:
		case <-time.After(Backoff(tries, poll/100, poll)):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}
