package sexton_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

var errand = sexton.NewKind[string]("errand")

type errandTask = sexton.Task[string]

// errandRig runs errands on a MemoryStore in a synctest bubble, which also fails a test that leaks a goroutine.
type errandRig struct {
	*testing.T
	store *sexton.MemoryStore
	desk  *sexton.Scheduler // is never started
}

func withErrands(t *testing.T, test func(errandRig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := errandRig{T: t, store: sexton.NewMemoryStore()}
		r.desk = r.scheduler(r.store, sexton.Config{})
		test(r)
	})
}

func (r errandRig) scheduler(st sexton.Store, cfg sexton.Config) *sexton.Scheduler {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	s, err := sexton.NewScheduler(st, cfg)
	require.NoError(r, err)
	return s
}

func (r errandRig) start(s *sexton.Scheduler) {
	require.NoError(r, s.Start(r.Context()))
	r.Cleanup(func() { _ = s.Stop(r.Context()) })
	synctest.Wait()
}

func (r errandRig) worker(st sexton.Store, cfg sexton.Config, fn func(context.Context, *errandTask) error, opts ...sexton.HandlerOption) *sexton.Scheduler {
	s := r.scheduler(st, cfg)
	sexton.Register(s, errand, fn, opts...)
	r.start(s)
	return s
}

// add enqueues an errand, and lets everything happen that takes no time.
func (r errandRig) add(what string, opts ...sexton.Option) string {
	receipt, err := r.desk.Enqueue(r.Context(), errand.With(what, opts...))
	require.NoError(r, err)
	synctest.Wait()
	return receipt.ID
}

func (r errandRig) ended(id string) sexton.TaskInfo {
	ctx, cancel := context.WithTimeout(r.Context(), 3*time.Hour)
	defer cancel()
	task, err := r.desk.Wait(ctx, id)
	require.NoError(r, err)
	return task
}

// story waits for a task to end, and tells why and when it changed state, counting from its enqueueing.
func (r errandRig) story(id string) string {
	r.ended(id)
	events, err := r.desk.History(r.Context(), id)
	require.NoError(r, err)
	var steps []string
	for _, event := range events[1:] {
		steps = append(steps, string(event.Reason)+" "+event.At.Sub(events[0].At).String())
	}
	return strings.Join(steps, ", ")
}

// errandFor returns a handler that takes d, or less if its context ends.
func errandFor(d time.Duration) func(context.Context, *errandTask) error {
	return func(ctx context.Context, _ *errandTask) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// errandLog keeps each record as its level and message.
type errandLog struct {
	slog.Handler
	level slog.Level
	mu    sync.Mutex
	lines []string
}

func (l *errandLog) Enabled(_ context.Context, level slog.Level) bool { return level >= l.level }

func (l *errandLog) Handle(_ context.Context, record slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, record.Level.String()+" "+record.Message)
	return nil
}

func (l *errandLog) take() (lines []string) {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	lines, l.lines = l.lines, nil
	return lines
}

// shakyStore is one process's way to a Store.
type shakyStore struct {
	sexton.Store
	down, silent atomic.Bool
	// onExchange, if set, stands in for Exchange.
	onExchange func(context.Context, store.ExchangeRequest) (store.ExchangeResult, error)
}

func shakily[Request, Result any](ctx context.Context, s *shakyStore, call func(context.Context, Request) (Result, error), req Request) (none Result, _ error) {
	if s.silent.Load() {
		<-ctx.Done()
		return none, ctx.Err()
	}
	if s.down.Load() {
		return none, errors.New("the store is down")
	}
	return call(ctx, req)
}

func (s *shakyStore) Heartbeat(ctx context.Context, req store.HeartbeatRequest) ([]store.Hold, error) {
	return shakily(ctx, s, s.Store.Heartbeat, req)
}

// Complete never gets as far as a transaction.
func (s *shakyStore) Complete(context.Context, store.CompleteRequest) error {
	return errors.New("no connection")
}

func (s *shakyStore) Recover(ctx context.Context, req store.RecoverRequest) ([]store.Recovered, error) {
	return shakily(ctx, s, s.Store.Recover, req)
}

func (s *shakyStore) Exchange(ctx context.Context, req store.ExchangeRequest) (store.ExchangeResult, error) {
	if s.onExchange != nil {
		return shakily(ctx, s, s.onExchange, req)
	}
	return shakily(ctx, s, s.Store.Exchange, req)
}
