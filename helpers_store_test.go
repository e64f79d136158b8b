package sexton_test

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// flakyStore is one process's way to a Store, on which heartbeats, exchanges and recovery can fail or hang.
type flakyStore struct {
	sexton.Store
	down, silent atomic.Bool
	// onExchange, if set, stands in for Exchange.
	onExchange func(context.Context, store.ExchangeRequest) (store.ExchangeResult, error)
}

func unlessFailing[Request, Result any](ctx context.Context, s *flakyStore, call func(context.Context, Request) (Result, error), req Request) (none Result, _ error) {
	if s.silent.Load() {
		<-ctx.Done()
		return none, ctx.Err()
	}
	if s.down.Load() {
		return none, errors.New("the store is down")
	}
	return call(ctx, req)
}

func (s *flakyStore) Heartbeat(ctx context.Context, req store.HeartbeatRequest) ([]store.Hold, error) {
	return unlessFailing(ctx, s, s.Store.Heartbeat, req)
}

// Complete never gets as far as a transaction.
func (s *flakyStore) Complete(context.Context, store.CompleteRequest) error {
	return errors.New("no connection")
}

func (s *flakyStore) Recover(ctx context.Context, req store.RecoverRequest) ([]store.Recovered, error) {
	return unlessFailing(ctx, s, s.Store.Recover, req)
}

func (s *flakyStore) Exchange(ctx context.Context, req store.ExchangeRequest) (store.ExchangeResult, error) {
	if s.onExchange != nil {
		return unlessFailing(ctx, s, s.onExchange, req)
	}
	return unlessFailing(ctx, s, s.Store.Exchange, req)
}

// mortalStore is one process's way to a Store. Once dead is set, the Store hears nothing more from it.
type mortalStore struct {
	sexton.Store
	dead atomic.Bool
}

var errMortal = errors.New("the process is dead")

func unlessDead[Req, Res any](ctx context.Context, m *mortalStore, call func(context.Context, Req) (Res, error), req Req) (none Res, _ error) {
	if m.dead.Load() {
		return none, errMortal
	}
	return call(ctx, req)
}

func (m *mortalStore) Heartbeat(ctx context.Context, req store.HeartbeatRequest) ([]store.Hold, error) {
	return unlessDead(ctx, m, m.Store.Heartbeat, req)
}

func (m *mortalStore) Exchange(ctx context.Context, req store.ExchangeRequest) (store.ExchangeResult, error) {
	return unlessDead(ctx, m, m.Store.Exchange, req)
}

func (m *mortalStore) Recover(ctx context.Context, req store.RecoverRequest) ([]store.Recovered, error) {
	return unlessDead(ctx, m, m.Store.Recover, req)
}

func (m *mortalStore) Acquire(ctx context.Context, req store.AcquireRequest) ([]store.Lease, error) {
	return unlessDead(ctx, m, m.Store.Acquire, req)
}

func (m *mortalStore) Board(ctx context.Context, req store.BoardRequest) (store.Board, error) {
	return unlessDead(ctx, m, m.Store.Board, req)
}

func (m *mortalStore) Alerts(ctx context.Context, req store.AlertsRequest) ([]store.Alert, error) {
	return unlessDead(ctx, m, m.Store.Alerts, req)
}

func (m *mortalStore) Release(ctx context.Context, req store.ReleaseRequest) error {
	if m.dead.Load() {
		return errMortal
	}
	return m.Store.Release(ctx, req)
}

// frozenScanner freezes for 30 seconds just before it sends what a scan found.
type frozenScanner struct {
	mortalStore
	answers diary[error]
}

func (f *frozenScanner) OpenIncidents(ctx context.Context, req store.OpenIncidentsRequest) (int, error) {
	f.dead.Store(true)
	time.Sleep(30 * time.Second)
	n, err := f.Store.OpenIncidents(context.WithoutCancel(ctx), req)
	f.answers.add(err)
	return n, err
}
