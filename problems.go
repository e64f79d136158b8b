package sexton

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sexton/sexton/store"
)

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
	Key      string // of one of the watch's incidents
	Schedule string
}

// What it takes to be a Problem.
const (
	longWait    = time.Minute      // for a task to start, for a kind to succeed, and for a scan to end
	manyErrors  = 10               // of the tasks that wait to be retried
	recentLoss  = 15 * time.Minute // of a worker
	maxExamples = 20               // tasks that one Overview reads, to say more of their problems
)

func (s *Scheduler) problems(ctx context.Context, o Overview, c capacity) ([]Problem, error) {
	problems := slices.Concat(workerProblems(o.Status, c.fleet), failureProblems(o.Stats))
	for i, count := range o.Stats.Counts {
		var pending store.Backlog
		if i < len(o.Stats.Backlogs) {
			pending = o.Stats.Backlogs[i]
		}
		problems = append(problems, backlogProblems(count, pending, o.Stats.At, c)...)
	}
	if err := s.addExamples(ctx, problems, c); err != nil {
		return nil, err
	}
	schedules, err := s.scheduleProblems(ctx, c.fleet)
	problems = slices.Concat(problems, watchProblems(o.Stats, o.Status), schedules, pauseProblems(o.Stats, o.Status))
	urgent := slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool { return !p.Urgent })
	return append(urgent, slices.DeleteFunc(problems, func(p Problem) bool { return p.Urgent })...), err
}

// workerProblems has one for each lost worker that still has tasks, and one for all that were lost lately and have none.
func workerProblems(status Status, fleet store.Fleet) []Problem {
	var problems []Problem
	for _, w := range fleet.Workers {
		if n := tasksRunning(w); n > 0 && !live(w, fleet.At) {
			_, outlook := recoveryOutlook(w, fleet)
			problems = append(problems, Problem{Cause: CauseWorkerLost, Urgent: true, Count: n, Worker: w.ID,
				Sentence: phrase("The worker %s was last heard from %s ago, with %s running; %s.", w.ID, fleet.At.Sub(w.SeenAt), howMany(n, "task"), outlook)})
		}
	}
	lately := slices.DeleteFunc(slices.Clone(status.Lost), func(w Worker) bool {
		return fleet.At.Sub(w.SeenAt) > recentLoss || slices.ContainsFunc(problems, func(p Problem) bool { return p.Worker == w.ID })
	})
	if len(lately) == 0 {
		return problems
	}
	p := Problem{Cause: CauseWorkerLost, Worker: lately[0].ID}
	for _, w := range lately {
		p.Count += tasksRunning(w)
	}
	p.Sentence = phrase("The worker %s was lost %s ago", p.Worker, fleet.At.Sub(lately[0].SeenAt))
	if len(lately) > 1 {
		p.Sentence += phrase(", after %s", howMany(len(lately)-1, "other"))
	}
	if p.Count > 0 {
		p.Sentence += phrase("; recovery took back %s", howMany(p.Count, "running task"))
	}
	p.Sentence += "."
	return append(problems, p)
}

func tasksRunning(w Worker) (n int64) {
	for _, load := range w.Load {
		n += int64(load.Running)
	}
	return n
}

// failureProblems has one for each kind with failed tasks.
func failureProblems(stats Stats) []Problem {
	var problems []Problem
	for _, count := range stats.Counts {
		if count.Failed == 0 {
			continue
		}
		if len(problems) == 0 || problems[len(problems)-1].Kind != count.Kind {
			problems = append(problems, Problem{Cause: CauseFailed, Urgent: true, Kind: count.Kind})
		}
		p := &problems[len(problems)-1]
		p.Count += count.Failed
		p.Sentence = phrase("%s of %s failed for good.", howMany(p.Count, "task"), p.Kind)
	}
	return problems
}

// backlogProblems finds those of the pending tasks of one kind and queue.
func backlogProblems(count store.Count, pending store.Backlog, now time.Time, c capacity) []Problem {
	var problems []Problem
	add := func(cause Cause, urgent bool, n int64, example, format string, args ...any) {
		problems = append(problems, Problem{Cause: cause, Urgent: urgent, Count: n, Kind: count.Kind, Queue: count.Queue, TaskID: example,
			Sentence: phrase(format, args...)})
	}
	where := phrase("%s in the queue %s", count.Kind, count.Queue)
	oldest := c.explainOldest(count)
	if oldest.Cause == CausePaused && oldest.Until.IsZero() {
		return nil // the pause is the problem, and someone chose it
	}

	if pending.Errors >= manyErrors && now.Sub(pending.SucceededAt) >= longWait {
		since := "none has succeeded"
		if !pending.SucceededAt.IsZero() {
			since += phrase(" for %s", now.Sub(pending.SucceededAt))
		} else if count.Done > 0 {
			since += " lately"
		}
		add(CauseRetrying, true, pending.Retrying, pending.RetryingID, "%s of %s will be retried after %s, and %s.",
			howMany(pending.Retrying, "task"), where, howMany(pending.Errors, "error"), since)
	}
	if due := count.Due + pending.Held; due > 0 && oldest.Cause == CauseNoWorker {
		add(CauseNoWorker, true, due, "", "No live worker handles %s, which has %s due.", where, howMany(due, "task"))
		return problems
	}
	if count.Lag >= longWait && oldest.Cause != CauseBatchFilling {
		why := map[Cause]string{CausePaused: ": a handler has snoozed the kind", CauseGlobalLimit: ": the kind is at its global limit",
			CauseWorkersFull: ": the workers are full", CauseRateLimit: ": the kind has a rate limit"}[oldest.Cause]
		add(CauseLag, false, count.Due, "", "%s is %s behind in the queue %s, with %s due%s.", count.Kind, count.Lag, count.Queue, howMany(count.Due, "task"), why)
	}
	if pending.HeldLag >= longWait {
		add(CauseHeld, false, pending.Held, pending.HeldID, "The limit of a key or a tenant holds back %s of %s, the first for %s now.",
			howMany(pending.Held, "task"), where, pending.HeldLag)
	}
	return problems
}

// addExamples reads the tasks that problems point at, and adds what those say to their sentences.
func (s *Scheduler) addExamples(ctx context.Context, problems []Problem, c capacity) error {
	read := 0
	for i, p := range problems {
		if p.TaskID == "" || read == maxExamples {
			continue
		}
		read++
		got, err := s.store.Get(ctx, store.GetRequest{ID: p.TaskID, Brief: true})
		switch {
		case errors.Is(err, ErrNotFound):
		case err != nil:
			return err
		case p.Cause == CauseRetrying:
			problems[i].Sentence += phrase(" One of the errors: %s.", gist(got.Task.LastError))
		case got.Task.State == Pending:
			problems[i].Sentence += " " + c.explain(got).Sentence
		}
	}
	return nil
}

func watchProblems(stats Stats, status Status) []Problem {
	var problems []Problem
	add := func(cause Cause, watch string, n int64, format string, args ...any) {
		problems = append(problems, Problem{Cause: cause, Urgent: true, Count: n, Watch: watch, Sentence: phrase("The watch %s ", watch) + phrase(format, args...) + "."})
	}
	for _, w := range status.Watches {
		silence := status.At.Sub(w.ScannedAt)
		if i := slices.IndexFunc(w.Shards, func(shard ShardStatus) bool { return shard.Failures > 0 }); i >= 0 {
			add(CauseScanFailing, w.Name, 0, "is failing: %s", gist(w.Shards[i].Error))
		} else if (silence-longWait)/2 > w.Every {
			add(CauseWatchSilent, w.Name, 0, "is silent: it has finished no scan for %s", silence)
		}
	}
	for _, c := range stats.Incidents {
		if n := c.Current[IncidentAbandoned]; n > 0 {
			add(CauseAbandoned, c.Watch, n, "has %s", howMany(n, "abandoned incident"))
		}
		if n := c.Current[IncidentHalted]; n > 0 {
			add(CauseHalted, c.Watch, n, "has %s", howMany(n, "halted incident"))
		}
		if c.Repeating > 0 {
			add(CauseRepeating, c.Watch, c.Repeating, "compensates %s again and again, and may need Quiet", howMany(c.Repeating, "row"))
			problems[len(problems)-1].Key = c.RepeatingKey
		}
	}
	return problems
}

// scheduleProblems has one for each declared schedule that has lost its process, and one for all the stored ones that nothing fires.
func (s *Scheduler) scheduleProblems(ctx context.Context, fleet store.Fleet) ([]Problem, error) {
	declared, err := s.declaredSchedules(ctx, fleet)
	if err != nil {
		return nil, err
	}
	var problems []Problem
	for _, sc := range declared {
		if sc.Hold == ScheduleNoProcess {
			problems = append(problems, Problem{Cause: CauseScheduleOrphaned, Urgent: true, Schedule: sc.Name,
				Sentence: phrase("The schedule %s does not fire, as no live process has it.", sc.Name)})
		}
	}
	// Stored ones are named after customers, so Schedule, which is a label in the metrics, stays empty.
	stalled, err := s.stalledSchedules(ctx)
	if len(stalled) > 0 {
		problems = append(problems, Problem{Cause: CauseScheduleOrphaned, Urgent: true,
			Sentence: phrase("Stored schedules do not fire, such as %s. %s", stalled[0].Name, stalled[0].Why)})
	}
	return problems, err
}

func pauseProblems(stats Stats, status Status) []Problem {
	var problems []Problem
	for _, pause := range status.Pauses {
		p := Problem{Cause: CausePaused, Kind: pause.Name}
		if pause.Scope == ScopeQueue {
			p.Kind, p.Queue = "", pause.Name
		}
		for _, count := range stats.Counts {
			if pauseHolds(pause, count.Kind, count.Queue) {
				p.Count += count.Pending
			}
		}
		what := phrase("The %s %s was paused%s", pause.Scope, pause.Name, signed(pause.Actor, pause.Note))
		if pause.Scope == ScopeSnooze {
			what = phrase("The kind %s is snoozed for another %s", pause.Name, pause.Until.Sub(status.At))
		}
		p.Sentence = phrase("%s, with %s pending.", what, howMany(p.Count, "task"))
		problems = append(problems, p)
	}
	return problems
}
