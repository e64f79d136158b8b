package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sexton/sexton/store"
)

// Health returns nil while the worker has its lease, can claim, and sees its tasks get on.
func (w *Worker) Health() error {
	w.mu.Lock()
	valid, repeating := w.lease.valid, w.lapses.problem(w.running, w.cfg.Lease)
	w.mu.Unlock()
	w.transactions.mu.Lock()
	stalled := w.transactions.stalled
	w.transactions.mu.Unlock()
	if !valid {
		return errors.Join(errors.New("the worker's lease has lapsed"), w.lease.job.Err(), repeating)
	}
	return errors.Join(w.exchanges.job.Err(), w.exchanges.voids.Err(), repeating, stalled)
}

const (
	// mostLapses is how many lapses in a row may cut one task short before the worker is unhealthy.
	mostLapses = 3
	// A task that has not run here for this many leases since then is taken to have moved to another worker.
	lapseMemory = 6
)

// lapses finds tasks that lose the worker its lease whenever they run. Such attempts
// cost a task nothing, so they would repeat its effects without end, and in silence.
type lapses struct {
	last time.Time
	// inARow counts, by Seq, the lapses that have cut short each task that ran during the last one.
	inARow map[int64]int
}

func (l *lapses) count(running map[*Attempt]struct{}) {
	if len(running) == 0 {
		return
	}
	inARow := make(map[int64]int, len(running))
	for a := range running {
		inARow[a.Hold.Seq] = l.inARow[a.Hold.Seq] + 1
	}
	l.last, l.inARow = time.Now(), inARow
}

// forget is for a task that ran to an end of its own.
func (l *lapses) forget(a *Attempt) { delete(l.inARow, a.Hold.Seq) }

func (l *lapses) problem(running map[*Attempt]struct{}, lease time.Duration) error {
	tasks := 0
	if time.Since(l.last) < lapseMemory*lease {
		for _, n := range l.inARow {
			if n >= mostLapses {
				tasks++
			}
		}
	} else {
		for a := range running {
			if l.inARow[a.Hold.Seq] >= mostLapses {
				tasks++
			}
		}
	}
	if tasks == 0 {
		return nil
	}
	return fmt.Errorf("the worker's lease has lapsed %d times or more under the same tasks (%d of them), so they keep starting again: "+
		"heartbeats do not reach the store while they run, as when handlers use up a pooler's connections", mostLapses, tasks)
}

// transactions watches those that handlers have open. A handler that asks the pool for
// a second connection waits for good once every connection belongs to such a handler.
type transactions struct {
	mu      sync.Mutex
	open    int
	ended   int         // how many ever have
	timer   *time.Timer // fires when some are open, and none has ended for a lease
	stalled error
}

func (w *Worker) transactionBegan() {
	t := &w.transactions
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open++; t.open == 1 {
		t.timer.Reset(w.cfg.Lease)
	}
}

func (w *Worker) transactionEnded() {
	t := &w.transactions
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended, t.stalled = t.ended+1, nil
	if t.open--; t.open > 0 {
		t.timer.Reset(w.cfg.Lease)
	} else {
		t.timer.Stop()
	}
}

// checkPool tells transactions that are merely long from those that leave no connection, by making a read.
func (w *Worker) checkPool() {
	t := &w.transactions
	t.mu.Lock()
	ended := t.ended
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(w.ctx, max(w.grace(), time.Second))
	defer cancel()
	_, _ = w.cfg.Store.Get(ctx, store.GetRequest{ID: "sexton:none"}) // any answer will do

	t.mu.Lock()
	if t.ended != ended || t.open == 0 || w.ctx.Err() != nil {
		t.mu.Unlock()
		return
	}
	known := t.stalled != nil
	t.stalled = nil
	if ctx.Err() != nil && w.lease.job.Err() == nil { // with heartbeats failing too, it is an outage
		t.stalled = fmt.Errorf("the pool has no free connection, and none of the %d handlers inside Complete or StepTx has left it for %v: "+
			"a call there such as Scheduler.Cancel or Enqueue waits for a second connection, so make it through WithTx, or enlarge the pool", t.open, w.cfg.Lease)
	}
	stalled := t.stalled
	t.timer.Reset(w.cfg.Lease)
	t.mu.Unlock()
	if stalled != nil && !known {
		w.cfg.Logger.Error("sexton: handlers are stuck in their transactions", "error", stalled)
	}
}
