package sexton

import (
	"context"
	"fmt"

	"github.com/sexton/sexton/store"
)

// Overview is the one account of what a Store holds and of what is wrong with it.
// The dashboard, the command line, the metrics and the alert rules all show it.
type Overview struct {
	_      struct{}
	Stats  Stats
	Status Status
	// Backlogs has a row for each of Stats.Counts, in the same order.
	Backlogs []Backlog
	// Problems is empty if all is well. The urgent ones come first.
	Problems []Problem
}

// Backlog is what keeps the due tasks of one kind and queue from starting.
type Backlog struct {
	_     struct{}
	Kind  string
	Queue string
	// Workers counts the live workers that handle the kind and serve the queue.
	Workers int
	// Cause is CausePaused or CauseNoWorker even if no task is due. Otherwise it is empty if none is, or else
	// CauseGlobalLimit, CauseWorkersFull, CauseRateLimit, CauseBatchFilling or CauseDue, as Explain would say.
	Cause Cause
	// Runnable counts the due tasks that more workers could start now. Scale on it: it
	// leaves out those that a pause, a rate or a limit would hold back all the same.
	Runnable int64
}

// Overview reads [Scheduler.Stats] and [Scheduler.Status], and works out from them what is wrong, in all processes.
// It always sets the request's Backlogs, if the Store has that feature.
func (s *Scheduler) Overview(ctx context.Context, req StatsRequest) (Overview, error) {
	req.Backlogs = s.store.Features().Has(store.FeatureOperations)
	stats, err := s.Stats(ctx, req)
	if err != nil {
		return Overview{}, err
	}
	status, fleet, err := s.status(ctx)
	if err != nil {
		return Overview{}, err
	}
	o, capacity := Overview{Stats: stats, Status: status}, newCapacity(fleet)
	for _, count := range stats.Counts {
		o.Backlogs = append(o.Backlogs, capacity.backlog(count))
	}
	if o.Problems, err = s.problems(ctx, o, capacity); err != nil {
		return Overview{}, fmt.Errorf("sexton: overview: %w", err)
	}
	return o, nil
}

// explainOldest explains the oldest due task of a kind and queue, as far as that can be done without reading it.
func (c capacity) explainOldest(count store.Count) Explanation {
	return c.explain(store.GetResult{Task: TaskInfo{Kind: count.Kind, Queue: count.Queue, RunAt: c.fleet.At.Add(-count.Lag)}})
}

func (c capacity) backlog(count store.Count) Backlog {
	b := Backlog{Kind: count.Kind, Queue: count.Queue, Cause: c.explainOldest(count).Cause}
	// Workers can disagree on their limits during a deploy, and each obeys its own.
	var allowed int64
	for _, o := range c.offers[count.Kind] {
		if o.worker.Queues[count.Queue] > 0 {
			b.Workers++
			allowed = max(allowed, c.allowed(o, count.Due))
		}
	}
	switch b.Cause {
	case CausePaused:
		return b
	case CauseNoWorker:
		b.Runnable = count.Due
		return b
	case CauseWorkersFull, CauseDue:
		b.Runnable = allowed
	default:
	}
	if count.Due == 0 {
		b.Cause = ""
	}
	return b
}

// allowed returns how many of the due tasks the kind's limits would let start at once.
func (c capacity) allowed(o offer, due int64) int64 {
	batch := int64(max(o.BatchSize, 1))
	if o.GlobalLimit > 0 {
		due = min(due, int64(max(o.GlobalLimit-c.running[o.Kind], 0))*batch)
	}
	if o.Interval > 0 {
		due = min(due, int64(o.Burst)*batch)
	}
	return due
}
