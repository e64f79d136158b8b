package memory

import (
	"cmp"
	"slices"
	"time"

	"github.com/sexton/sexton/store"
)

// The bounds that the contract puts on Fleet.Lost.
const (
	maxLost = 100
	lostAge = 24 * time.Hour
)

// inspectData is what the Store keeps only for those who read it.
type inspectData struct {
	lost    []store.Worker // in the order of Fleet.Lost
	nextEnd chan struct{}  // StatesResult.Ended, or nil if nobody has asked for it
}

// noteEnd is called when a task ends or is removed.
func (d *inspectData) noteEnd() {
	if d.nextEnd != nil {
		close(d.nextEnd)
		d.nextEnd = nil
	}
}

// noteLost is called once for a worker that is lost, before its tasks are taken back.
func (d *inspectData) noteLost(w *workerState, load []store.Load) {
	lost := cloneWorker(w.terms)
	lost.StartedAt, lost.SeenAt, lost.Load = w.started.time(), w.seen.time(), load
	d.lost = append(d.lost, lost)
	slices.SortFunc(d.lost, func(a, b store.Worker) int { return cmp.Or(b.SeenAt.Compare(a.SeenAt), cmp.Compare(a.ID, b.ID)) })
	d.lost = firstN(d.lost, maxLost)
}

// lostWorkers returns Fleet.Lost.
func (d *inspectData) lostWorkers(now instant) []store.Worker {
	var workers []store.Worker
	for _, w := range d.lost {
		if w.SeenAt.After(now.add(-lostAge).time()) {
			out := cloneWorker(w)
			out.Load = slices.Clone(w.Load)
			workers = append(workers, out)
		}
	}
	return workers
}
