package sexton

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sexton/sexton/store"
)

// explainPending says why a task has not started: first what it waits for itself, and then what is in its way.
func (s *Scheduler) explainPending(ctx context.Context, got store.GetResult, last Event, fleet store.Fleet) (e Explanation, err error) {
	switch t := got.Task; {
	case t.Waiting && (t.RunAt.IsZero() || t.RunAt.After(fleet.At)):
		steps, err := s.store.Steps(ctx, store.StepsRequest{ID: t.ID, Detail: true})
		if err != nil {
			return e, fmt.Errorf("sexton: explain: %w", err)
		}
		e = explainWaiting(t, last, steps.Steps)
	case t.RunAt.After(fleet.At):
		e = explainEarly(t, last)
	default:
		return newCapacity(fleet).explain(got), nil
	}

	pause, paused := explainPause(got.Task, fleet.Pauses)
	switch {
	case paused && pause.Until.IsZero():
		e.Sentence, e.Until = e.Sentence+" "+pause.Sentence+" It will not start until that is resumed.", time.Time{}
	case paused && !e.Until.IsZero() && pause.Until.After(e.Until):
		e.Sentence, e.Until = e.Sentence+" "+pause.Sentence, pause.Until
	}
	return e, nil
}

// explainEarly is for a task whose RunAt is still to come.
func explainEarly(t TaskInfo, last Event) Explanation {
	switch last.Reason {
	case ReasonError, ReasonPanic, ReasonTimeout:
		return because(CauseRetrying, t.RunAt, "It is waiting until %s for attempt %d, with %d of %d failures used, after the error: %s",
			t.RunAt, t.Attempt+1, t.Failures, t.MaxAttempts, gist(t.LastError))
	case ReasonSnoozed:
		return because(CauseScheduled, t.RunAt, "Its handler snoozed it until %s", t.RunAt)
	case ReasonRescheduled:
		return because(CauseScheduled, t.RunAt, "It was rescheduled for %s%s", t.RunAt, signed(last.Actor, last.Note))
	default:
		return because(CauseScheduled, t.RunAt, "It is scheduled for %s", t.RunAt)
	}
}

// explainWaiting names the waits of a workflow's last attempt. Earlier ones may be of steps that its code no longer has.
func explainWaiting(t TaskInfo, last Event, steps []store.Step) Explanation {
	const mostNamed = 3
	var waits []string
	for _, step := range steps {
		if step.State == store.StepWaiting && step.Attempt >= last.Attempt {
			waits = append(waits, describeWait(step, steps))
		}
	}
	if len(waits) == 0 {
		return because(CauseWaiting, t.RunAt, "It waits in a step of its workflow")
	}
	if len(waits) > mostNamed {
		waits = append(waits[:mostNamed], "in "+howMany(len(waits)-mostNamed, "other step"))
	}
	return because(CauseWaiting, t.RunAt, "It waits %s", strings.Join(waits, ", and "))
}

func describeWait(step store.Step, steps []store.Step) string {
	what := phrase("in the step %q", step.Name)
	switch step.Type {
	case store.StepAwait:
		what += phrase(" for the signal %q", step.Subject)
	case store.StepJoin:
		what = phrase("for the children of the step %q", step.Subject)
		if i := slices.IndexFunc(steps, func(spawn store.Step) bool { return spawn.Name == step.Subject }); i >= 0 {
			ended := steps[i].Children
			what += phrase(" (%d of %d have ended)", ended.Done+ended.Failed+ended.Canceled, steps[i].Spawned)
		}
		return what
	default:
	}
	if step.Until.IsZero() {
		return what + " with no time limit"
	}
	return what + phrase(" until %s", step.Until)
}

// explainPause finds the pause that holds a task. An operator's comes before a snooze, which ends by itself.
func explainPause(t TaskInfo, pauses []Pause) (e Explanation, paused bool) {
	for _, p := range pauses {
		switch {
		case !pauseHolds(p, t.Kind, t.Queue):
		case p.Scope == ScopeSnooze:
			e, paused = because(CausePaused, p.Until, "A handler snoozed its whole kind %q until %s", p.Name, p.Until), true
		default:
			return because(CausePaused, time.Time{}, "Its %s %q was paused at %s%s", p.Scope, p.Name, p.At, signed(p.Actor, p.Note)), true
		}
	}
	return e, paused
}

func pauseHolds(p Pause, kind, queue string) bool {
	if p.Scope == ScopeQueue {
		return p.Name == queue
	}
	return p.Name == kind
}

// capacity is what the live workers offer to each kind, and how much of that is in use. A batch uses as much as one task.
type capacity struct {
	fleet   store.Fleet
	offers  map[string][]offer // by kind
	running map[string]int     // by kind, on all workers
}

// offer is one live worker's terms for one kind.
type offer struct {
	store.Handler
	worker  *Worker
	ofKind  int            // running on this worker
	inQueue map[string]int // likewise, of any kind
}

func newCapacity(fleet store.Fleet) capacity {
	c := capacity{fleet: fleet, offers: map[string][]offer{}, running: map[string]int{}}
	for i, w := range fleet.Workers {
		ofKind, inQueue := map[string]int{}, map[string]int{}
		for _, load := range w.Load {
			slots := cmp.Or(load.Batches, load.Running)
			ofKind[load.Kind] += slots
			inQueue[load.Queue] += slots
			c.running[load.Kind] += slots
		}
		for _, h := range w.Kinds {
			if live(w, fleet.At) {
				c.offers[h.Kind] = append(c.offers[h.Kind], offer{h, &fleet.Workers[i], ofKind[h.Kind], inQueue})
			}
		}
	}
	return c
}

// explain says why a due task has not been claimed.
func (c capacity) explain(got store.GetResult) Explanation {
	if e, paused := explainPause(got.Task, c.fleet.Pauses); paused {
		return e
	}
	// The worker that is nearest to running the task has the answer.
	nearness := []Cause{CauseNoWorker, CauseKeyLimit, CauseTenantLimit, CauseGlobalLimit, CauseWorkersFull, CauseTenantTurn,
		CauseSuspect, CauseBatchFilling, CauseTenantRate, CauseRateLimit, CauseDue}
	best := because(CauseNoWorker, time.Time{}, "No live worker handles its kind %q", got.Task.Kind)
	for _, o := range c.offers[got.Task.Kind] {
		if e := c.explainOn(o, got); slices.Index(nearness, e.Cause) >= slices.Index(nearness, best.Cause) {
			best = e
		}
	}
	return best
}

// explainOn says why one worker that handles a due task's kind has not claimed it.
func (c capacity) explainOn(o offer, got store.GetResult) Explanation {
	t, slots := got.Task, o.worker.Queues[got.Task.Queue]
	var never time.Time
	full := func(format string, args ...any) Explanation {
		how := phrase(format, args...)
		if t.Tenant != "" {
			return because(CauseTenantTurn, never, "It waits for the turn of its tenant %q, as the workers are full: %s, for one, %s", t.Tenant, o.worker.ID, how)
		}
		return because(CauseWorkersFull, never, "The workers are full: %s, for one, %s", o.worker.ID, how)
	}
	switch {
	case slots == 0:
		return because(CauseNoWorker, never, "No live worker that handles its kind %q serves its queue %q", t.Kind, t.Queue)
	// The tasks of a key that wait for their batch go together, so only one that runs is in their way.
	case t.Key != "" && o.KeyLimit == 1 && got.KeyFirst != t.ID && (o.BatchSize == 0 || got.KeyRunning > 0 || !c.fleet.At.Before(t.RunAt.Add(o.BatchWait))):
		return because(CauseKeyLimit, never, "Tasks with its key %q run one at a time, in order, and %q is first in line", t.Key, got.KeyFirst)
	case t.Key != "" && o.KeyLimit > 0 && got.KeyRunning >= o.KeyLimit:
		return because(CauseKeyLimit, never, "Its key %q is at its limit of %d running tasks", t.Key, o.KeyLimit)
	case t.Tenant != "" && o.TenantLimit > 0 && got.TenantRunning >= o.TenantLimit:
		return because(CauseTenantLimit, never, "Its tenant %q is at its limit of %d running", t.Tenant, o.TenantLimit)
	case o.GlobalLimit > 0 && c.running[t.Kind] >= o.GlobalLimit:
		return because(CauseGlobalLimit, never, "Its kind %q is at its global limit of %d running", t.Kind, o.GlobalLimit)
	case o.inQueue[t.Queue] >= slots:
		return full("has all %d of its slots for the queue %q in use", slots, t.Queue)
	case o.Concurrency > 0 && o.ofKind >= o.Concurrency:
		return full("is at its Concurrency of %d for the kind %q", o.Concurrency, t.Kind)
	case t.Suspect():
		return because(CauseSuspect, never, "It is held as a crash suspect, with %d of %d crashes used, and each worker runs one suspect at a time", t.Crashes, t.MaxCrashes)
	case o.BatchSize > 1 && c.fleet.At.Before(t.RunAt.Add(o.BatchWait)):
		latest := t.RunAt.Add(o.BatchWait)
		return because(CauseBatchFilling, latest, "Its batch waits until it has %d tasks, or until %s at the latest", o.BatchSize, latest)
	case t.Tenant != "" && o.TenantInterval > 0 && o.Interval > 0:
		return because(CauseTenantRate, never, "Its tenant %q is limited to one start every %s, and its kind %q to one every %s",
			t.Tenant, o.TenantInterval.String(), t.Kind, o.Interval.String())
	case t.Tenant != "" && o.TenantInterval > 0:
		return because(CauseTenantRate, never, "Its tenant %q is limited to one start every %s, and it waits its turn", t.Tenant, o.TenantInterval.String())
	case o.Interval > 0:
		return because(CauseRateLimit, never, "Its kind %q is limited to one start every %s, and it waits its turn", t.Kind, o.Interval.String())
	}
	return because(CauseDue, never, "It has been due for %s and a worker has room, so it should start in a moment", c.fleet.At.Sub(t.RunAt))
}
