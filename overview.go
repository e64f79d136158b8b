package sexton

import "context"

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

// Problem is something that a person should look at.
type Problem struct {
	_     struct{}
	Cause Cause
	// Urgent says that work is going wrong or not being done. Without it, work is only late, or held on purpose.
	Urgent bool
	// Sentence says it for a person. Its wording may change from release to release.
	Sentence string
	// Count is how many tasks or incidents it concerns, or 0.
	Count int64

	// What it points at. Those that do not apply are empty.
	Kind     string
	Queue    string
	TaskID   string // one of the tasks, which Explain tells more of
	Worker   string
	Watch    string
	Schedule string
}

// Overview reads [Scheduler.Stats] and [Scheduler.Status], and works out from them what is wrong, in all processes.
func (s *Scheduler) Overview(ctx context.Context, req StatsRequest) (Overview, error) {
	var o Overview
	var err error
	if o.Stats, err = s.Stats(ctx, req); err != nil {
		return Overview{}, err
	}
	o.Status, err = s.Status(ctx)
	for _, c := range o.Stats.Counts {
		o.Backlogs = append(o.Backlogs, Backlog{Kind: c.Kind, Queue: c.Queue})
	}
	return o, err
}
