package memory

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/sexton/sexton/store"
)

// Signal implements [store.Store].
func (s *Store) Signal(ctx context.Context, req store.SignalRequest) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	if req.Tx != nil {
		return unsupported("send a signal in a transaction")
	}

	t, err := s.find(req.TaskID)
	if err != nil {
		return err
	}
	f := t.workflow()
	switch earlier := f.firstSignal(func(sig *store.Signal) bool { return req.ID != "" && sig.ID == req.ID }); {
	case earlier != nil && earlier.Name == req.Name && bytes.Equal(earlier.Value, req.Value):
		return nil
	case earlier != nil:
		return fmt.Errorf("%w: the task has a signal with the ID %q and another name or value", store.ErrConflict, req.ID)
	case t.state.Final():
		return fmt.Errorf("%w: the task is %s", store.ErrState, t.state)
	case len(f.signals) >= store.MaxSignals:
		return fmt.Errorf("%w: the task has %d signals, which is the most", store.ErrInvalid, store.MaxSignals)
	}
	f.signals = append(f.signals, &store.Signal{ID: req.ID, Name: req.Name, Value: slices.Clone(req.Value), At: s.now.time(), Actor: req.Actor})
	if req.Actor != "" {
		s.addOperation(store.Operation{Action: store.ActionSignal, Scope: store.ScopeTask, Names: []string{t.id}, Detail: req.Name, Actor: req.Actor, Note: req.Note})
	}
	s.wakeIfSatisfied(t)
	return nil
}

// nextSignal returns the oldest signal of this name that no step has taken, or nil.
func (f *workflow) nextSignal(name string) *store.Signal {
	return f.firstSignal(func(sig *store.Signal) bool { return sig.TakenBy == "" && sig.Name == name })
}

func (f *workflow) firstSignal(match func(*store.Signal) bool) *store.Signal {
	if i := slices.IndexFunc(f.signals, match); i >= 0 {
		return f.signals[i]
	}
	return nil
}
