package sexton

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/internal/worker"
	"github.com/sexton/sexton/store"
)

// incidentIDPrefix starts the ID of an incident's task, so that History can tell one without reading it.
const incidentIDPrefix = reserved + "incident:"

// newFinding makes the task for an incident. The incident counts the calls of Compensate,
// so the task's own budgets only need to leave room for Decide and GiveUp to fail.
func newFinding(watch, key string, payload []byte, budget int) store.Finding {
	task := newSpec(watchPrefix+watch, watchQueue).task
	task.ID, task.Key, task.Payload = incidentIDPrefix+newID(), key, payload
	task.MaxAttempts += budget
	task.MaxCrashes += budget
	return store.Finding{Key: key, Task: task}
}

// incidentHandlers holds the handlers of one watch's tasks.
type incidentHandlers[T any] struct {
	Watch[T]
	store Store
}

// work is one attempt of an incident's task.
func (h incidentHandlers[T]) work(ctx context.Context, t *Task[T]) error {
	incident, counted, err := h.begin(ctx, t)
	if errors.Is(err, ErrNotFound) {
		return nil // someone retried an old task; the row has recovered or has a newer one
	} else if err != nil {
		return err
	}
	cause := incident.Cause
	if incident.Status != IncidentAbandoned {
		why, err := h.mend(ctx, t, incident, counted)
		if why == nil {
			return err
		}
		if _, err := h.step(ctx, t, store.StepAbandon, why); err != nil {
			return err
		}
		cause = limit.Clean(fmt.Sprint(why), limit.Note)
	}
	// The result tells whoever reads only the task. It is small, so it fails only once Complete has stored another.
	_ = t.SetResult(map[string]string{reserved + "abandoned": cause})
	if h.GiveUp == nil {
		return nil
	}
	return h.GiveUp(ctx, t)
}

// begin reads the incident. With no Decide to ask first, it counts a call in the same step if one is left.
func (h incidentHandlers[T]) begin(ctx context.Context, t *Task[T]) (incident Incident, counted bool, err error) {
	if h.Decide == nil && h.keepsHistory() {
		if incident, err = h.step(ctx, t, store.StepCall, nil); !errors.Is(err, ErrLeaseLost) {
			return incident, true, err
		}
	}
	incident, err = h.step(ctx, t, store.StepBegin, nil)
	return incident, false, err
}

// mend asks Decide, and calls Compensate if it may. It returns why to give up, or else the attempt's error.
func (h incidentHandlers[T]) mend(ctx context.Context, t *Task[T], incident Incident, counted bool) (giveUp, err error) {
	if !counted {
		verdict, err := h.look(ctx, t)
		switch {
		case err != nil || verdict == Resolved:
			return nil, err
		case verdict == GiveUp:
			return errors.New("Decide gave up"), nil //nolint:staticcheck // It starts with the name of a field.
		case incident.Calls >= incident.Budget && t.LastError != "":
			return fmt.Errorf("still stuck after %d calls of Compensate: %s", incident.Calls, t.LastError), nil
		case incident.Calls >= incident.Budget:
			return fmt.Errorf("still stuck after %d calls of Compensate", incident.Calls), nil
		}
		// The call is counted before it starts, so that a crash cannot hide it.
		if _, err := h.step(ctx, t, store.StepCall, nil); err != nil {
			return nil, err
		}
	}
	refusal := h.compensate(ctx, t)
	if _, permanent := errors.AsType[*worker.PermanentError](refusal); !permanent {
		return nil, refusal
	}
	// One more look: a refusal such as "already paid" may mean that an earlier call succeeded unseen.
	if verdict, err := h.look(ctx, t); err != nil || verdict == Resolved {
		return nil, err
	}
	return refusal, nil
}

func (h incidentHandlers[T]) compensate(ctx context.Context, t *Task[T]) error {
	err := errors.New("it panicked") // unless it returns
	defer func() {
		if err != nil {
			h.note(ctx, t, store.StepCallFailed, err)
		}
	}()
	err = h.Compensate(ctx, t)
	return err
}

// look asks Decide, and puts its answer on record.
func (h incidentHandlers[T]) look(ctx context.Context, t *Task[T]) (Verdict, error) {
	verdict, err := h.decide(ctx, t)
	switch {
	case IsSnooze(err):
		h.note(ctx, t, store.StepPostponed, nil)
	case err != nil:
		h.note(ctx, t, store.StepDecideFailed, err)
	case verdict == Resolved:
		_, err = h.step(ctx, t, store.StepResolve, nil)
	}
	return verdict, err
}

// decide returns a verdict other than Later, which becomes a snooze.
func (h incidentHandlers[T]) decide(ctx context.Context, t *Task[T]) (Verdict, error) {
	if h.Decide == nil {
		return Compensate, nil
	}
	verdict, err := h.Decide(ctx, t)
	switch {
	case err != nil:
		return 0, err
	case verdict == Later:
		return 0, Snooze(h.Every)
	case verdict < Compensate || verdict > GiveUp:
		return 0, fmt.Errorf("the watch's Decide returned %d, which is no Verdict", verdict)
	}
	return verdict, nil
}

func (h incidentHandlers[T]) step(ctx context.Context, t *Task[T], step store.IncidentStep, cause error) (Incident, error) {
	req := store.StepIncidentRequest{Watch: h.Name, Key: t.Key, Hold: t.attempt.Hold, Step: step}
	if cause != nil {
		req.Error = limit.Clean(fmt.Sprint(cause), limit.Error) // fmt survives a panic in Error
	}
	return h.store.StepIncident(ctx, req)
}

// note adds an event to the incident's history. If that fails, the task's own history still has the attempt's end.
func (h incidentHandlers[T]) note(ctx context.Context, t *Task[T], step store.IncidentStep, cause error) {
	if !h.keepsHistory() {
		return
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
	}
	_, _ = h.step(ctx, t, step, cause)
}

func (h incidentHandlers[T]) keepsHistory() bool {
	return h.store.Features().Has(store.FeatureIncidentHistory)
}

// check is the task of a pushed check. It stands for a scan that finds one row.
func (h incidentHandlers[T]) check(ctx context.Context, t *Task[T]) error {
	verdict, err := h.decide(ctx, t)
	if err != nil || verdict == Resolved {
		return err
	}
	_, err = h.store.OpenIncidents(ctx, store.OpenIncidentsRequest{Watch: h.Name, Budget: h.MaxAttempts, ReadAt: t.StartedAt,
		Findings: []store.Finding{newFinding(h.Name, t.Key, t.Payload, h.MaxAttempts)}})
	return err
}
