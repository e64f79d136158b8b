package steady

import (
	"context"
	"sync"
	"time"

	"github.com/sexton/sexton/store"
)

// Lease is a named lease that one holder wants.
type Lease struct {
	Store  store.Store
	Name   string
	Holder string
	TTL    time.Duration
}

// Try takes the lease if it is free, and keeps it while fn runs. fn's context ends, with the cause
// ErrLeaseLost, before anyone else can have the lease; that cause is then also Try's error.
func (l Lease) Try(ctx context.Context, fn func(context.Context, store.Lease)) (held bool, err error) {
	asked := time.Now()
	lease, err := l.acquire(ctx)
	if err != nil || lease.Token == 0 {
		return false, err
	}

	guarded, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	keeping, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	lost := func() {
		stop(store.ErrLeaseLost)
		lose(store.ErrLeaseLost)
	}
	expiry := time.AfterFunc(l.TTL-time.Since(asked), lost)
	var keeper sync.WaitGroup
	latest := lease.Token
	keeper.Go(func() {
		for wait := l.TTL / 4; Sleep(keeping, wait); {
			asked := time.Now()
			renewed, err := l.acquire(keeping)
			switch {
			case err != nil:
				wait = l.TTL / 20
			case renewed.Token != lease.Token:
				latest = renewed.Token
				lost()
			default:
				wait = l.TTL / 4
				expiry.Reset(l.TTL - time.Since(asked))
			}
		}
	})
	defer func() {
		err = context.Cause(keeping)
		stop(nil)
		keeper.Wait()
		expiry.Stop()
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = l.Store.Release(brief, store.ReleaseRequest{Name: l.Name, Token: latest}) // failing that, it lapses
	}()
	fn(guarded, lease)
	return true, nil
}

// acquire returns the zero Lease if another holder has it. It gives up soon, so that there is time to try another connection.
func (l Lease) acquire(ctx context.Context) (store.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, min(max(l.TTL/4, 2*time.Second), 5*time.Second))
	defer cancel()
	held, err := l.Store.Acquire(ctx, store.AcquireRequest{Names: []string{l.Name}, Holder: l.Holder, TTL: l.TTL})
	if err != nil || len(held) == 0 {
		return store.Lease{}, err
	}
	return held[0], nil
}
