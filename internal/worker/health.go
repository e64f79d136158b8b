package worker

import (
	"errors"
	"fmt"
	"time"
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
