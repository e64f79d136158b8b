package sexton

import (
	"context"
	"errors"
	"fmt"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

// PauseKind keeps every process from starting tasks of a kind until ResumeKind. Running ones go on.
// A pause that is already in force stays as it is, with the name and the reason of whoever made it.
func (s *Scheduler) PauseKind(ctx context.Context, kind string, opts ...ChangeOption) error {
	return s.pause(ctx, store.PauseRequest{Scope: store.ScopeKind, Name: kind}, opts)
}

// ResumeKind ends a kind's pause, and any [SnoozeKind]. It is no error if there is none.
func (s *Scheduler) ResumeKind(ctx context.Context, kind string, opts ...ChangeOption) error {
	return s.pause(ctx, store.PauseRequest{Scope: store.ScopeKind, Name: kind, Resume: true}, opts)
}

// PauseQueue keeps every process from starting tasks of a queue until ResumeQueue. Running ones go on.
// A pause that is already in force stays as it is, with the name and the reason of whoever made it.
func (s *Scheduler) PauseQueue(ctx context.Context, queue string, opts ...ChangeOption) error {
	return s.pause(ctx, store.PauseRequest{Scope: store.ScopeQueue, Name: queue}, opts)
}

// ResumeQueue ends a queue's pause. It is no error if there is none.
func (s *Scheduler) ResumeQueue(ctx context.Context, queue string, opts ...ChangeOption) error {
	return s.pause(ctx, store.PauseRequest{Scope: store.ScopeQueue, Name: queue, Resume: true}, opts)
}

func (s *Scheduler) pause(ctx context.Context, req store.PauseRequest, opts []ChangeOption) error {
	by, err := newSignature(opts)
	if err = errors.Join(err, invalid(limit.CheckID("the name of the "+string(req.Scope), req.Name))); err != nil {
		return err
	}
	req.Actor, req.Note = by.actor, by.note
	req.KeepFirst = !req.Resume && s.store.Features().Has(store.FeatureOperations)
	verb := "pause"
	if req.Resume {
		verb = "resume"
	}
	if err := s.store.Pause(ctx, req); err != nil {
		return fmt.Errorf("sexton: %s %s %q: %w", verb, req.Scope, req.Name, err)
	}
	s.log.InfoContext(ctx, "sexton: "+verb+"d by an operator", string(req.Scope), req.Name, "actor", by.actor, "note", by.note)
	return nil
}
