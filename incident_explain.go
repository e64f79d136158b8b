package sexton

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sexton/sexton/store"
)

// explainIncident rewrites the explanation of an incident's task, whose own state and budget say little. It leaves any other alone.
func (s *Scheduler) explainIncident(ctx context.Context, e *Explanation) error {
	incident, err := s.IncidentOf(ctx, e.Task)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	calls := fmt.Sprintf("%d of %d calls of Compensate", incident.Calls, incident.Budget)
	switch own := incident.TaskID == e.Task.ID; {
	case own && incident.Status == IncidentAbandoned && e.Task.State == Done:
		e.Cause, e.Sentence = CauseAbandoned, givenUp(incident)
	case own && incident.Status == IncidentAbandoned:
		e.Sentence = givenUp(incident) + " Its GiveUp has not succeeded. " + e.Sentence
	case e.Cause == CauseRetrying:
		e.Sentence = sentence("It is waiting until %s, with %s used, after the error: %s", e.Until, calls, gist(e.Task.LastError))
	case !own:
		e.Sentence += " " + sentence("The row was found stuck again, and a later task took over; its incident is %s, after %s", incident.Status, calls)
	default:
		e.Sentence += " " + sentence("Its incident is %s, after %s", incident.Status, calls)
	}
	return nil
}

func givenUp(incident Incident) string {
	if incident.AbandonedAt.IsZero() { // the Store keeps no more, or an earlier release gave it up
		return sentence("Its incident was given up, after %d of %d calls of Compensate", incident.Calls, incident.Budget)
	}
	return sentence("Its incident was given up at %s, after %d of %d calls of Compensate: %s",
		incident.AbandonedAt, incident.Calls, incident.Budget, gist(incident.Cause))
}

// noteGivingUp adds to a task's history, in the Note of the attempt that did so, that its incident was given up.
func (s *Scheduler) noteGivingUp(ctx context.Context, id string, events []Event) error {
	if !strings.HasPrefix(id, incidentIDPrefix) || len(events) == 0 {
		return nil
	}
	got, err := s.store.Get(ctx, store.GetRequest{ID: id, Brief: true})
	var incident Incident
	if err == nil {
		incident, err = s.IncidentOf(ctx, got.Task)
	}
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil || incident.TaskID != id || incident.Status != IncidentAbandoned {
		return err
	}
	// Of attempts that ended at the very instant of the giving up, those with an error came before it.
	i := slices.IndexFunc(events, func(e Event) bool {
		return e.From == Running && (e.At.After(incident.AbandonedAt) || e.At.Equal(incident.AbandonedAt) && e.Error == "")
	})
	if i < 0 || incident.AbandonedAt.IsZero() {
		i = len(events) - 1
	}
	events[i].Note = strings.TrimSpace(givenUp(incident) + " " + events[i].Note)
	return nil
}
