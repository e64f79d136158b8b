package sexton

import (
	"context"
	"errors"
	"fmt"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/store"
)

// TryLock runs fn if nobody else on the Store holds the named lock, and reports whether it did.
// It needs no Start. The lock is a lease, which is renewed until fn returns and lapses
// Config.Lease after its process dies.
//
// If the lease cannot be renewed, fn's context ends before anyone else can have the lock, and
// the error matches [ErrLeaseLost]. A frozen process cannot see that, so token is greater than that
// of every earlier holder: store it with what fn writes, and refuse writes that carry a lower one.
func (s *Scheduler) TryLock(ctx context.Context, name string, fn func(ctx context.Context, token int64) error) (ran bool, err error) {
	return s.lock(ctx, name, false, fn)
}

// Lock is [Scheduler.TryLock] that waits for the lock until ctx ends. The callers of one Scheduler get it in the order in which they came.
func (s *Scheduler) Lock(ctx context.Context, name string, fn func(ctx context.Context, token int64) error) error {
	_, err := s.lock(ctx, name, true, fn)
	return err
}

func (s *Scheduler) lock(ctx context.Context, name string, wait bool, fn func(context.Context, int64) error) (ran bool, err error) {
	if err := limit.CheckName("the name of the lock", name); err != nil {
		return false, invalid(err)
	}
	// Renewals need a connection that fn cannot use up.
	opened, err := s.store.Open(ctx, store.OpenRequest{})
	if err != nil {
		return false, fmt.Errorf("sexton: lock %q: %w", name, err)
	}
	defer func() { err = errors.Join(err, opened.Close()) }()

	lease := steady.Lease{Store: s.store, Name: "lock/" + name, Holder: s.name + "/" + newID(), TTL: s.lease}
	var own error
	run := func(ctx context.Context, held store.Lease) { own = fn(ctx, held.Token) }
	if wait {
		ran, err = s.locks.Await(ctx, lease, s.poll, run)
	} else {
		ran, err = s.locks.Try(ctx, lease, run)
	}
	if err != nil {
		err = fmt.Errorf("sexton: lock %q: %w", name, err)
	}
	return ran, errors.Join(own, err)
}
