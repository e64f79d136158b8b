// Package worker runs one process's tasks. It keeps the worker's lease (lease.go), trades
// outcomes for new tasks (exchange.go), and runs each task's handler (attempt.go, outcome.go).
package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sexton/sexton/internal/coalesce"
	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/store"
)

// Config describes a worker. It is already checked, and has its defaults.
type Config struct {
	Store     store.Store
	Name      string
	Queues    map[string]int
	Handlers  []Handler
	Schedules []string
	Lease     time.Duration
	Poll      time.Duration
	Logger    *slog.Logger
	// Host is the Scheduler or the Reaper that the worker belongs to.
	Host any
}

// Handler runs the tasks of one kind.
type Handler struct {
	Terms   store.Handler
	Timeout time.Duration // or 0
	Backoff func(attempt int, err error) time.Duration
	Run     func(context.Context, *Attempt) error
}

// Worker claims and runs tasks from Start until Stop.
type Worker struct {
	cfg      Config
	handlers map[string]*Handler
	terms    []store.Handler
	opened   io.Closer
	records  coalesce.Batcher[store.Record, store.Recorded]

	base      context.Context // of every handler; it never ends
	ctx       context.Context // of the loops
	stopLoops context.CancelFunc
	dropBeat  context.CancelFunc // breaks off a heartbeat that is on its way
	loops     sync.WaitGroup
	beats     *steady.Job
	exchanges *steady.Job
	voids     *steady.Job // apart, so that its success does not pass for the end of an outage
	// Each of these holds at most one signal.
	beatNow, exchangeNow, auditNow, changed chan struct{}

	mu sync.Mutex
	// The lease.
	id     string
	leased bool // by this process's own clock
	expiry *time.Timer
	// The room that neither a running handler nor an exchange on its way has taken.
	queues  map[string]int
	kinds   map[string]int
	suspect bool
	// The work.
	running    map[*Attempt]struct{}
	unbegun    []*Attempt         // those of running that have yet to get a goroutine
	recruiting bool               // a goroutine is on its way to take one
	gathered   time.Time          // since when outcomes have waited for others
	finished   []*Attempt         // with an outcome that no exchange has taken
	trips      map[*trip]struct{} // exchanges on their way
	split      bool               // two of them have shared the room
	token      int64
	hints      int64
	poll       bool
	alarm      *time.Timer
	alarmAt    time.Time // zero if the alarm is off
	// Stopping.
	draining, interrupting bool
}

// Start returns once the worker has its lease. ctx bounds the start; handlers inherit only its values.
func Start(ctx context.Context, cfg Config) (*Worker, error) {
	w := &Worker{
		cfg: cfg, handlers: map[string]*Handler{},
		beats:     steady.NewJob(cfg.Logger, "heartbeat", max(cfg.Lease/4, time.Second)),
		exchanges: steady.NewJob(cfg.Logger, "claim and settle", max(cfg.Lease/2, 5*time.Second)),
		voids:     steady.NewJob(cfg.Logger, "undo a lost claim", max(cfg.Lease/2, 5*time.Second)),
		beatNow:   make(chan struct{}, 1), exchangeNow: make(chan struct{}, 1), auditNow: make(chan struct{}, 1), changed: make(chan struct{}, 1),
		queues: maps.Clone(cfg.Queues), kinds: map[string]int{}, suspect: true,
		running: map[*Attempt]struct{}{}, trips: map[*trip]struct{}{}, token: rand.Int64N(1 << 62), poll: true,
	}
	w.base = context.WithValue(context.WithoutCancel(ctx), workerKey{}, w)
	w.records.Send = func(ctx context.Context, records []store.Record) ([]store.Recorded, error) {
		ctx, cancel := context.WithTimeout(ctx, max(cfg.Lease, 10*time.Second))
		defer cancel()
		return cfg.Store.Record(ctx, store.RecordRequest{Records: records})
	}
	for i := range cfg.Handlers {
		h := &cfg.Handlers[i]
		w.handlers[h.Terms.Kind] = h
		w.terms = append(w.terms, h.Terms)
		if h.Terms.Concurrency > 0 {
			w.kinds[h.Terms.Kind] = h.Terms.Concurrency
		}
	}
	w.expiry, w.alarm = time.AfterFunc(store.Forever, w.lapse), time.AfterFunc(store.Forever, w.ring)

	var err error
	w.opened, err = cfg.Store.Open(ctx, store.OpenRequest{
		Wake:   w.hint,
		Revoke: func() { signal(w.beatNow) },
		Warn: func(err error) {
			cfg.Logger.Warn("sexton: not listening for new tasks, so they wait for the next poll", "error", err)
		},
	})
	if err == nil {
		if err = w.beat(ctx); err != nil {
			err = errors.Join(err, w.opened.Close())
		}
	}
	if err != nil {
		w.expiry.Stop()
		w.alarm.Stop()
		return nil, err
	}

	w.ctx, w.stopLoops = context.WithCancel(w.base)
	var beating context.Context
	beating, w.dropBeat = context.WithCancel(w.base)
	w.loops.Go(func() { w.keepLease(beating) })
	if len(w.terms) > 0 {
		w.loops.Go(w.keepPolling)
		w.loops.Go(w.keepAuditing)
		for range exchangers {
			w.loops.Go(w.keepExchanging)
		}
	}
	return w, nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// ID returns the worker's present identity, or "" while it has none.
func (w *Worker) ID() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.id
}

// Busy reports whether any handler is running.
func (w *Worker) Busy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.running) > 0
}

// Health returns nil while the worker has its lease and can claim.
func (w *Worker) Health() error {
	w.mu.Lock()
	leased := w.leased
	w.mu.Unlock()
	if !leased {
		return errors.Join(errors.New("the worker's lease has lapsed"), w.beats.Err())
	}
	return errors.Join(w.exchanges.Err(), w.voids.Err())
}

// After Stop's context has ended, handlers get this long to return, and then the Store this long to answer.
const (
	handlerGrace = 200 * time.Millisecond
	storeGrace   = time.Second
)

// ErrInterrupted is the cause with which Stop cancels the handlers that it cannot wait for.
var ErrInterrupted = errors.New("sexton: the worker is stopping")

// Stop claims no more, and waits for the handlers. When ctx ends it interrupts them, and
// returns how many there were. It returns an error if an outcome could not be stored.
func (w *Worker) Stop(ctx context.Context) (interrupted int, err error) {
	w.mu.Lock()
	w.draining = true
	if len(w.running) > 0 { // an idle worker leaves at once
		signal(w.beatNow)
	}
	w.mu.Unlock()

	handlersEnded := func() bool { return len(w.running) == 0 }
	allStored := func() bool { return len(w.running) == 0 && len(w.finished) == 0 && len(w.trips) == 0 }
	// A claim that was on its way can start more handlers, so the two waits alternate.
	for w.await(ctx, store.Forever, handlersEnded) && !w.holds(allStored) {
		if !w.await(ctx, max(w.cfg.Lease, 10*time.Second), func() bool { return allStored() || !handlersEnded() }) {
			break
		}
	}

	for _, a := range w.interrupt() {
		a.cancel(ErrInterrupted)
		interrupted++
	}
	if !w.await(w.base, handlerGrace, handlersEnded) {
		for _, a := range w.interrupt() {
			a.cancel(ErrInterrupted)
			a.abandon()
		}
	}
	last, cancel := context.WithTimeout(w.base, storeGrace)
	defer cancel()
	if !w.await(last, store.Forever, allStored) {
		err = fmt.Errorf("not every outcome was stored, so some tasks will be recovered and run again: %w",
			errors.Join(last.Err(), w.exchanges.Err()))
	}

	// A heartbeat that is broken off could land after the sign-off, and list the worker again.
	w.stopLoops()
	context.AfterFunc(last, w.dropBeat)
	w.loops.Wait()
	w.expiry.Stop()
	w.alarm.Stop()
	if id := w.ID(); id != "" && last.Err() == nil {
		if err := w.cfg.Store.Leave(last, store.LeaveRequest{Worker: id}); err != nil {
			w.cfg.Logger.Warn("sexton: the worker could not sign off, so it stays listed until its lease lapses", "worker", id, "error", err)
		}
	}
	return interrupted, err
}

// Close releases what the Store reserved for the worker. Call it after Stop.
func (w *Worker) Close() error { return w.opened.Close() }

// interrupt keeps any more handlers from starting, and returns the attempts that are running.
func (w *Worker) interrupt() []*Attempt {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.interrupting = true
	attempts := make([]*Attempt, 0, len(w.running))
	for a := range w.running {
		attempts = append(attempts, a)
	}
	return attempts
}

func (w *Worker) holds(condition func() bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return condition()
}

// await reports whether the condition came to hold before ctx or the patience ended.
func (w *Worker) await(ctx context.Context, patience time.Duration, condition func() bool) bool {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	for !w.holds(condition) {
		select {
		case <-w.changed:
		case <-timer.C:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}
