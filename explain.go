package sexton

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

// Explanation answers "why is this task stuck?".
type Explanation struct {
	_     struct{}
	Cause Cause
	// Sentence says it for a person. Its wording may change from release to release.
	Sentence string
	// Until is when the wait should end, if that is known.
	Until time.Time
	// Task is the task as it was read. If it was pruned, only its ID is set.
	Task TaskInfo
}

// Explain says why a task is where it is, from stored data alone, so in any process.
func (s *Scheduler) Explain(ctx context.Context, id string) (Explanation, error) {
	e, err := s.explain(ctx, id)
	if errors.Is(err, ErrPruned) {
		return Explanation{Cause: CausePruned, Sentence: "It ended and was pruned; its ID is still taken.", Task: TaskInfo{ID: id}}, nil
	}
	return e, err
}

func (s *Scheduler) explain(ctx context.Context, id string) (e Explanation, err error) {
	got, err := s.get(ctx, store.GetRequest{ID: id})
	if err != nil {
		return e, err
	}
	var last Event
	if t := &got.Task; t.State.Final() || t.State == Pending && t.LastError != "" {
		events, err := s.History(ctx, id)
		if err != nil {
			return e, err
		}
		last = events[len(events)-1]
	}

	if got.Task.State.Final() {
		e = explainEnd(got.Task, last)
	} else if fleet, err := s.store.Fleet(ctx, store.FleetRequest{Load: true}); err != nil {
		return e, fmt.Errorf("sexton: explain: %w", err)
	} else if got.Task.State == Running {
		e = explainRunning(got.Task, fleet)
	} else {
		e = explainPending(got, last, fleet)
	}
	e.Task = got.Task
	return e, nil
}

func because(cause Cause, until time.Time, format string, args ...any) Explanation {
	for i, arg := range args {
		switch arg := arg.(type) {
		case time.Time:
			args[i] = arg.UTC().Format("2006-01-02 15:04:05 UTC")
		case time.Duration:
			args[i] = max(arg, 0).Round(time.Second)
		}
	}
	return Explanation{Cause: cause, Until: until, Sentence: fmt.Sprintf(format, args...) + "."}
}

// gist returns the start of a text's first line.
func gist(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimRight(limit.Clean(line, 300), ". ")
}

// signed returns " by who (why)", or as much of it as is known.
func signed(actor, note string) string {
	var text string
	if actor != "" {
		text += " by " + gist(actor)
	}
	if note != "" {
		text += " (" + gist(note) + ")"
	}
	return text
}

func explainEnd(t TaskInfo, last Event) Explanation {
	var never time.Time
	switch {
	case t.State == Done:
		return because(CauseDone, never, "It succeeded at %s, on attempt %d", t.EndedAt, t.Attempt)
	case last.Reason == ReasonSuperseded:
		return because(CauseCanceled, never, "A later task with the key %q superseded it at %s", t.Key, t.EndedAt)
	case t.State == Canceled:
		return because(CauseCanceled, never, "It was canceled at %s%s", t.EndedAt, signed(last.Actor, last.Note))
	case last.Reason == ReasonWorkerLost:
		return because(CauseFailed, never, "It failed at %s because its worker crashed or was lost under it, which used up its crash budget of %d", t.EndedAt, t.MaxCrashes)
	case last.Reason == ReasonPermanent:
		return because(CauseFailed, never, "It failed at %s because of a permanent error: %s", t.EndedAt, gist(t.LastError))
	}
	return because(CauseFailed, never, "It failed at %s, on attempt %d of %d, because of: %s", t.EndedAt, t.Failures, t.MaxAttempts, gist(t.LastError))
}

func explainRunning(t TaskInfo, fleet store.Fleet) Explanation {
	i := slices.IndexFunc(fleet.Workers, func(w Worker) bool { return w.ID == t.Worker })
	if i < 0 {
		return because(CauseWorkerLost, fleet.At, "Its worker %s is gone, and it is being recovered", t.Worker)
	}
	w := fleet.Workers[i]
	if live(w, fleet.At) {
		return because(CauseRunning, time.Time{}, "It has been running for %s on worker %s, which was last heard from at %s", fleet.At.Sub(t.StartedAt), w.ID, w.SeenAt)
	}
	// The lease, the time in doubt, and a recovery round to begin and to end that.
	due := w.SeenAt.Add(w.Lease + w.Lease/4 + 2*time.Second)
	if !slices.ContainsFunc(fleet.Workers, func(w Worker) bool { return live(w, fleet.At) }) {
		return because(CauseWorkerLost, due, "Its worker %s was last heard from at %s; recovery is due by %s, but no Scheduler or Reaper is running to do it", w.ID, w.SeenAt, due)
	}
	return because(CauseWorkerLost, due, "Its worker %s was last heard from at %s, and recovery is due by %s", w.ID, w.SeenAt, due)
}

func explainPending(got store.GetResult, last Event, fleet store.Fleet) Explanation {
	t := got.Task
	switch early := t.RunAt.After(fleet.At); {
	case early && t.LastError != "" && last.Reason != ReasonSnoozed:
		return because(CauseRetrying, t.RunAt, "It is waiting until %s, with %d of %d attempts used, after the error: %s", t.RunAt, t.Failures, t.MaxAttempts, gist(t.LastError))
	case early && t.Attempt > 0:
		return because(CauseScheduled, t.RunAt, "Its handler snoozed it until %s", t.RunAt)
	case early:
		return because(CauseScheduled, t.RunAt, "It is scheduled for %s", t.RunAt)
	}
	for _, p := range fleet.Pauses {
		switch {
		case p.Scope == store.ScopeKind && p.Name == t.Kind, p.Scope == store.ScopeQueue && p.Name == t.Queue:
			return because(CausePaused, time.Time{}, "Its %s %q was paused at %s%s", p.Scope, p.Name, p.At, signed(p.Actor, p.Note))
		case p.Scope == store.ScopeSnooze && p.Name == t.Kind:
			return because(CausePaused, p.Until, "A handler snoozed its whole kind %q until %s", p.Name, p.Until)
		}
	}

	// The worker that is nearest to running the task has the answer.
	nearness := []Cause{CauseNoWorker, CauseKeyLimit, CauseGlobalLimit, CauseWorkersFull, CauseSuspect, CauseRateLimit, CauseDue}
	best := because(CauseNoWorker, time.Time{}, "No live worker handles its kind %q", t.Kind)
	for _, w := range fleet.Workers {
		i := slices.IndexFunc(w.Kinds, func(h store.Handler) bool { return h.Kind == t.Kind })
		if i < 0 || !live(w, fleet.At) {
			continue
		}
		if e := explainOn(w, w.Kinds[i], got, fleet); slices.Index(nearness, e.Cause) >= slices.Index(nearness, best.Cause) {
			best = e
		}
	}
	return best
}

// explainOn says why one worker that handles a due task's kind has not claimed it.
func explainOn(w Worker, h store.Handler, got store.GetResult, fleet store.Fleet) Explanation {
	t := got.Task
	var never time.Time
	var inQueue, ofKind, everywhere int
	for _, other := range fleet.Workers {
		for _, load := range other.Load {
			if other.ID == w.ID && load.Queue == t.Queue {
				inQueue += load.Running
			}
			if other.ID == w.ID && load.Kind == t.Kind {
				ofKind += load.Running
			}
			if load.Kind == t.Kind {
				everywhere += load.Running
			}
		}
	}
	switch {
	case w.Queues[t.Queue] == 0:
		return because(CauseNoWorker, never, "No live worker that handles its kind %q serves its queue %q", t.Kind, t.Queue)
	case t.Key != "" && h.KeyLimit == 1 && got.KeyFirst != t.ID:
		return because(CauseKeyLimit, never, "Tasks with its key %q run one at a time, in order, and %q is first in line", t.Key, got.KeyFirst)
	case t.Key != "" && h.KeyLimit > 0 && got.KeyRunning >= h.KeyLimit:
		return because(CauseKeyLimit, never, "Its key %q is at its limit of %d running tasks", t.Key, h.KeyLimit)
	case h.GlobalLimit > 0 && everywhere >= h.GlobalLimit:
		return because(CauseGlobalLimit, never, "Its kind %q is at its global limit of %d running", t.Kind, h.GlobalLimit)
	case inQueue >= w.Queues[t.Queue]:
		return because(CauseWorkersFull, never, "The workers are full: %s, for one, has all %d of its slots for the queue %q in use", w.ID, w.Queues[t.Queue], t.Queue)
	case h.Concurrency > 0 && ofKind >= h.Concurrency:
		return because(CauseWorkersFull, never, "The workers are full: %s, for one, is at its Concurrency of %d for the kind %q", w.ID, h.Concurrency, t.Kind)
	case t.Suspect():
		return because(CauseSuspect, never, "It is held as a crash suspect, with %d of %d crashes used, and each worker runs one suspect at a time", t.Crashes, t.MaxCrashes)
	case h.Interval > 0:
		return because(CauseRateLimit, never, "Its kind %q is limited to one start every %s, and it waits its turn", t.Kind, h.Interval.String())
	}
	return because(CauseDue, never, "It has been due for %s and a worker has room, so it should start in a moment", fleet.At.Sub(t.RunAt))
}
