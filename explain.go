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
	// Task is the task as it was read. If it was removed, only its ID is set.
	Task TaskInfo
	// Undoing says that the task has ended and cannot be retried, because it is a workflow, or a child of one, whose undoing has begun.
	Undoing bool
	// Removal is the record of the task's deletion or erasure. Its Seq is 0 if there is none.
	Removal Operation
}

// Explain says why a task is where it is, from stored data alone, so in any process.
func (s *Scheduler) Explain(ctx context.Context, id string) (Explanation, error) {
	e, err := s.explain(ctx, id)
	if errors.Is(err, ErrNotFound) && !errors.Is(err, ErrInvalid) {
		return s.explainMissing(ctx, id, err)
	}
	return e, err
}

func (s *Scheduler) explain(ctx context.Context, id string) (e Explanation, err error) {
	got, last, err := s.getWithLastEvent(ctx, id)
	if err != nil {
		return e, err
	}
	t := got.Task
	if t.State.Final() {
		if e = explainEnd(t, last); got.Undoing {
			e.Sentence += " Undoing has begun, so it cannot be retried."
		}
	} else if fleet, err := s.store.Fleet(ctx, store.FleetRequest{Load: true}); err != nil {
		return e, fmt.Errorf("sexton: explain: %w", err)
	} else if t.State == Running {
		e = explainRunning(t, fleet)
	} else if e, err = s.explainPending(ctx, got, last, fleet); err != nil {
		return e, err
	}
	e.Task, e.Undoing = t, got.Undoing
	return e, s.explainIncident(ctx, &e)
}

// getWithLastEvent reads a task and its latest change. These are two reads, so it tries again if the task moved between them.
func (s *Scheduler) getWithLastEvent(ctx context.Context, id string) (got store.GetResult, last Event, err error) {
	for range 5 {
		if got, err = s.get(ctx, store.GetRequest{ID: id}); err != nil || got.Task.State == Running {
			return got, Event{}, err
		}
		events, err := s.History(ctx, id)
		if err != nil {
			return got, Event{}, err
		}
		if last = events[len(events)-1]; last.To == got.Task.State && last.Attempt == got.Task.Attempt {
			return got, last, nil
		}
	}
	return got, Event{}, nil
}

// explainMissing says what became of a task that is not there. It returns notFound if nothing is known.
func (s *Scheduler) explainMissing(ctx context.Context, id string, notFound error) (Explanation, error) {
	var latest Operation
	if s.store.Features().Has(store.FeatureOperations) {
		found, err := s.Operations(ctx, OperationsRequest{Scope: store.ScopeTask, Name: id, Limit: 1})
		if err != nil {
			return Explanation{}, err
		}
		if len(found) > 0 {
			latest = found[0]
		}
	}
	verb := map[store.Action]string{store.Delete: "deleted", store.ActionErase: "erased"}[latest.Action]

	var e Explanation
	switch taken := errors.Is(notFound, ErrPruned); {
	case verb != "" && taken:
		e = because(CausePruned, time.Time{}, "It was %s at %s%s; its ID is still taken", verb, latest.At, signed(latest.Actor, latest.Note))
	case verb != "":
		e = because(CauseDeleted, time.Time{}, "It was %s at %s%s", verb, latest.At, signed(latest.Actor, latest.Note))
	case taken:
		e, latest = because(CausePruned, time.Time{}, "It ended and was pruned, or else deleted without a record; its ID is still taken"), Operation{}
	default:
		return Explanation{}, notFound
	}
	e.Task.ID, e.Removal = id, latest
	return e, nil
}

func explainEnd(t TaskInfo, last Event) Explanation {
	var never time.Time
	switch {
	case t.State == Done:
		return because(CauseDone, never, "It succeeded at %s, on attempt %d", t.EndedAt, t.Attempt)
	case last.Reason == ReasonSuperseded:
		return because(CauseCanceled, never, "A later task with the key %q superseded it at %s", t.Key, t.EndedAt)
	case last.Reason == ReasonParentEnded:
		return because(CauseCanceled, never, "It was canceled at %s, because its parent %q failed or was canceled", t.EndedAt, t.Parent)
	case t.State == Canceled:
		return because(CauseCanceled, never, "It was canceled at %s%s", t.EndedAt, signed(last.Actor, last.Note))
	case last.Reason == ReasonWorkerLost:
		return because(CauseFailed, never, "It failed at %s because its worker crashed or was lost under it, which used up its crash budget of %d", t.EndedAt, t.MaxCrashes)
	case last.Reason == ReasonPermanent:
		return because(CauseFailed, never, "It failed at %s because of a permanent error: %s", t.EndedAt, gist(t.LastError))
	}
	// Snoozes, waits and an operator's Retry make the number of an attempt differ from the count of failures.
	return because(CauseFailed, never, "It failed at %s, on attempt %d, with %d of %d failures used, because of: %s",
		t.EndedAt, t.Attempt, t.Failures, t.MaxAttempts, gist(t.LastError))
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
	due, outlook := recoveryOutlook(w, fleet)
	return because(CauseWorkerLost, due, "Its worker %s was last heard from at %s; %s", w.ID, w.SeenAt, outlook)
}

// recoveryOutlook says when the tasks of a worker whose lease has lapsed should be taken back.
func recoveryOutlook(w Worker, fleet store.Fleet) (due time.Time, text string) {
	// The lease, the time in doubt, and a recovery round to begin and to end that.
	due = w.SeenAt.Add(w.Lease + w.Lease/4 + 2*time.Second)
	if !slices.ContainsFunc(fleet.Workers, func(w Worker) bool { return live(w, fleet.At) }) {
		return due, phrase("recovery is due by %s, but no Scheduler or Reaper is running to do it", due)
	}
	return due, phrase("recovery is due by %s", due)
}

func because(cause Cause, until time.Time, format string, args ...any) Explanation {
	return Explanation{Cause: cause, Until: until, Sentence: phrase(format, args...) + "."}
}

// phrase is Sprintf with times in UTC, and with times and durations to the second.
func phrase(format string, args ...any) string {
	for i, arg := range args {
		switch arg := arg.(type) {
		case time.Time:
			args[i] = arg.UTC().Format("2006-01-02 15:04:05 UTC")
		case time.Duration:
			args[i] = max(arg, 0).Round(time.Second)
		}
	}
	return fmt.Sprintf(format, args...)
}

// howMany returns "1 task" or "2 tasks".
func howMany[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// gist returns the start of a text's first line.
func gist(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return strings.TrimRight(limit.Clean(line, 300), ". \r")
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
