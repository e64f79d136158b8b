package sexton_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// yard is a MemoryStore in a synctest bubble, whose clock starts at midnight UTC on 1 January 2000.
type yard struct {
	*require.Assertions
	t      *testing.T
	ctx    context.Context
	store  *sexton.MemoryStore
	client *sexton.Scheduler // never started
	began  time.Time
}

func inYard(t *testing.T, test func(*yard)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		y := &yard{Assertions: require.New(t), t: t, ctx: t.Context(), store: sexton.NewMemoryStore(), began: time.Now()}
		y.client = y.scheduler(y.store, sexton.Config{})
		test(y)
	})
}

func (y *yard) scheduler(st sexton.Store, cfg sexton.Config) *sexton.Scheduler {
	cfg.Logger = slog.New(slog.DiscardHandler)
	s, err := sexton.NewScheduler(st, cfg)
	y.NoError(err)
	return s
}

type yardService interface {
	Start(context.Context) error
	Stop(context.Context) error
}

func (y *yard) start(s yardService) {
	y.NoError(s.Start(y.ctx))
	y.t.Cleanup(func() { y.halt(s) })
	synctest.Wait()
}

// halt stops a service without a drain.
func (y *yard) halt(s yardService) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.Stop(ctx)
	y.pass(0)
}

// pass lets time pass, and everything that is then due happen.
func (y *yard) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (y *yard) age() time.Duration { return time.Since(y.began) }

// yardJob is the kind of most tests. Its argument names the task.
var yardJob = sexton.NewKind[string]("job")

type yardTask = sexton.Task[string]

// serve starts a scheduler that handles yardJob.
func (y *yard) serve(st sexton.Store, fn func(context.Context, *yardTask) error, opts ...sexton.HandlerOption) *sexton.Scheduler {
	s := y.scheduler(st, sexton.Config{})
	sexton.Register(s, yardJob, fn, opts...)
	y.start(s)
	return s
}

// add enqueues a yardJob whose ID and argument are the name.
func (y *yard) add(name string, opts ...sexton.Option) {
	_, err := y.client.Enqueue(y.ctx, yardJob.With(name, opts...).With(sexton.ID(name)))
	y.NoError(err)
	synctest.Wait()
}

func (y *yard) get(id string) sexton.TaskInfo {
	task, err := y.client.Get(y.ctx, id)
	y.NoError(err)
	return task
}

func (y *yard) list(f sexton.Filter) []sexton.TaskInfo {
	f.Limit = 1000
	page, err := y.client.List(y.ctx, f)
	y.NoError(err)
	return page.Tasks
}

func (y *yard) status() sexton.Status {
	status, err := y.client.Status(y.ctx)
	y.NoError(err)
	return status
}

func yardSucceeds(context.Context, *yardTask) error { return nil }

func yardFails(_ context.Context, t *yardTask) error {
	return sexton.Permanent(errors.New("no " + t.Args))
}

func yardHangs(ctx context.Context, _ *yardTask) error {
	<-ctx.Done()
	return ctx.Err()
}

// diary is a list that any goroutine may add to.
type diary[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (d *diary[T]) add(entries ...T) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.entries = append(d.entries, entries...)
}

func (d *diary[T]) all() []T {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.entries)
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
