package memory

import (
	"context"
	"fmt"
	"iter"

	"github.com/sexton/sexton/store"
)

// origin ties a child or an undo to its parent, which may since have been removed.
type origin struct {
	parent *task
	spawn  *step // nil for an undo
}

// Spawn implements [store.Store].
func (s *Store) Spawn(ctx context.Context, req store.SpawnRequest) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()

	t := s.held(req.Hold)
	if t == nil {
		return store.ErrLeaseLost
	}
	if t.workflow().byName[req.Name] != nil {
		return nil
	}
	for i := range req.Tasks {
		if id := req.Tasks[i].ID; s.byID[id] != nil {
			return fmt.Errorf("%w: a child cannot have the ID %q", store.ErrConflict, id)
		}
	}
	spawn := s.addStep(t, req.Name, store.StepSpawn)
	spawn.Spawned = len(req.Tasks)
	s.setStepState(t, spawn, store.StepDone)
	from := &origin{parent: t, spawn: spawn}
	for i := range req.Tasks {
		spawn.children = append(spawn.children, s.addFrom(t, from, &req.Tasks[i]))
	}
	return nil
}

// children yields the tasks that a task spawned, other than those that have been removed.
func (t *task) children() iter.Seq[*task] {
	return func(yield func(*task) bool) {
		for _, st := range t.steps() {
			for _, child := range st.children {
				if child.state != "" && !yield(child) {
					return
				}
			}
		}
	}
}

// countChild adds n to a StepSpawn's count of the children in a state.
func (st *step) countChild(state store.State, n int) {
	switch state {
	case store.Pending, store.Running:
		st.open += n
	case store.Done:
		st.ended.Done += n
	case store.Failed:
		st.ended.Failed += n
	case store.Canceled:
		st.ended.Canceled += n
	}
}

// moveInWorkflow is the part of move for a task that has steps, signals or a parent.
func (s *Store) moveInWorkflow(t *task, from store.State) {
	if t.origin != nil && t.origin.spawn != nil {
		t.origin.spawn.countChild(from, -1)
		t.origin.spawn.countChild(t.state, 1)
	}
	if t.state.Final() {
		s.justEnded = append(s.justEnded, t)
	} else {
		s.wakeIfSatisfied(t)
	}
}

// afterEnds carries the ends of tasks to their children, undos and parents. It runs once a call has made all the changes
// that it was asked for, so that a child whose outcome comes together with its parent's failure is settled and not canceled.
func (s *Store) afterEnds() {
	for i := 0; i < len(s.justEnded); i++ { // it grows as children are canceled
		t := s.justEnded[i]
		for child := range t.children() {
			if child.live() && t.state != store.Done {
				s.cancel(child, change{reason: store.ReasonParentEnded})
			} else {
				s.offerToPrune(child)
			}
		}
		if t.state != store.Done {
			s.beginUndoing(t)
		}
		if t.origin != nil {
			s.tellParent(t)
		}
	}
	s.justEnded = nil
}

// tellParent lets a parent go on from the end of a child or an undo.
func (s *Store) tellParent(t *task) {
	switch parent := t.origin.parent; {
	case parent.flow == nil: // it was removed
	case parent.flow.undo == t:
		s.enqueueNextUndo(parent)
	default:
		s.wakeIfSatisfied(parent)
	}
}

// retryChildren brings back the children that were canceled because a task ended, all the way down.
func (s *Store) retryChildren(t *task, note eventNote) {
	for child := range t.children() {
		if child.last().change.Reason == store.ReasonParentEnded && child.retriable() {
			s.move(child, change{reason: store.ReasonRetried, note: note})
			s.retryChildren(child, note)
		}
	}
}
