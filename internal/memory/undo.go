package memory

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sexton/sexton/store"
)

// stoppingAttempt is an attempt that was canceled, and whose handler may still be in a step.
type stoppingAttempt struct {
	task   *task
	worker *workerState
}

func (st *step) undoOwed() bool {
	return st.undo != nil && (st.State != store.StepFailed || st.Tries > 1)
}

// owesUndos reports whether the task's undoing has begun, and its last undo is not yet enqueued.
func (t *task) owesUndos() bool { return t.flow != nil && len(t.flow.owed) > 0 }

// cancel ends a pending or running task. The undos of a running one wait until its attempt has stopped.
func (s *Store) cancel(t *task, c change) {
	if t.state == store.Running && slices.ContainsFunc(t.steps(), (*step).undoOwed) {
		s.stopping[t.hold()] = stoppingAttempt{t, t.worker}
	}
	s.move(t, c)
}

// beginUndoing is for a task that has just failed or been canceled. It does nothing if no undo is owed.
func (s *Store) beginUndoing(t *task) {
	for _, st := range t.steps() {
		if st.undoOwed() {
			t.flow.owed = append(t.flow.owed, st)
		}
	}
	if !t.owesUndos() {
		return
	}
	t.flow.undoing = true
	s.markUndone(t)
	if _, waits := s.stopping[t.hold()]; !waits {
		s.enqueueNextUndo(t)
	}
}

func (s *Store) markUndone(t *task) {
	t.undone = true
	for child := range t.children() {
		s.markUndone(child)
		s.offerToPrune(child)
	}
}

// enqueueNextUndo enqueues the undo of the latest step that still owes one, if there is any.
func (s *Store) enqueueNextUndo(t *task) {
	f := t.flow
	for f.undo = nil; f.undo == nil && len(f.owed) > 0; {
		st := f.owed[len(f.owed)-1]
		f.owed = f.owed[:len(f.owed)-1]
		if st.undo == nil { // it was erased
			continue
		}
		if f.undo = s.addFrom(t, &origin{parent: t}, st.undo); f.undo != nil {
			st.UndoID = f.undo.id
		}
	}
	if !t.owesUndos() {
		s.offerToPrune(t)
	}
}

// stopped notes that the attempt with this hold no longer runs, and starts the undos that waited for that.
func (s *Store) stopped(h store.Hold) {
	if a, ok := s.stopping[h]; ok {
		delete(s.stopping, h)
		s.enqueueNextUndo(a.task)
	}
}

// stoppedWhere calls stopped for each of a worker's canceled attempts that matches, by Seq.
func (s *Store) stoppedWhere(w *workerState, match func(store.Hold) bool) {
	for _, h := range slices.SortedFunc(maps.Keys(s.stopping), func(a, b store.Hold) int { return cmp.Compare(a.Seq, b.Seq) }) {
		if s.stopping[h].worker == w && match(h) {
			s.stopped(h)
		}
	}
}
