package sexton_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
)

// yard is a MemoryStore in a synctest bubble, whose clock starts at midnight UTC on 1 January 2000.
// The bubble also fails a test that leaks a goroutine.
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
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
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
	return y.worker(st, sexton.Config{}, fn, opts...)
}

// worker is serve with a Config.
func (y *yard) worker(st sexton.Store, cfg sexton.Config, fn func(context.Context, *yardTask) error, opts ...sexton.HandlerOption) *sexton.Scheduler {
	s := y.scheduler(st, cfg)
	sexton.Register(s, yardJob, fn, opts...)
	y.start(s)
	return s
}

// enqueue adds a yardJob under a generated ID, and lets everything happen that takes no time.
func (y *yard) enqueue(what string, opts ...sexton.Option) string {
	receipt, err := y.client.Enqueue(y.ctx, yardJob.With(what, opts...))
	y.NoError(err)
	synctest.Wait()
	return receipt.ID
}

func (y *yard) ended(id string) sexton.TaskInfo {
	ctx, cancel := context.WithTimeout(y.ctx, 3*time.Hour)
	defer cancel()
	task, err := y.client.Wait(ctx, id)
	y.NoError(err)
	return task
}

// story waits for a task to end, and tells why and when it changed state, counting from its enqueueing.
func (y *yard) story(id string) string {
	y.ended(id)
	events, err := y.client.History(y.ctx, id)
	y.NoError(err)
	var steps []string
	for _, event := range events[1:] {
		steps = append(steps, string(event.Reason)+" "+event.At.Sub(events[0].At).String())
	}
	return strings.Join(steps, ", ")
}

// lasting returns a handler that takes d, or less if its context ends.
func lasting(d time.Duration) func(context.Context, *yardTask) error {
	return func(ctx context.Context, _ *yardTask) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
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

// logRecorder keeps each record as its level and message.
type logRecorder struct {
	slog.Handler
	level slog.Level
	mu    sync.Mutex
	lines []string
}

func (l *logRecorder) Enabled(_ context.Context, level slog.Level) bool { return level >= l.level }

func (l *logRecorder) Handle(_ context.Context, record slog.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, record.Level.String()+" "+record.Message)
	return nil
}

func (l *logRecorder) take() (lines []string) {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	lines, l.lines = l.lines, nil
	return lines
}
