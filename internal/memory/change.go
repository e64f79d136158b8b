package memory

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/sexton/sexton/store"
)

// Change implements [store.Store].
func (s *Store) Change(ctx context.Context, req store.ChangeRequest) ([]string, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()
	if req.Tx != nil {
		return nil, unsupported("change a task in a transaction")
	}

	var changed []string
	var retried []*task
	note := eventNote{actor: req.Actor, text: req.Note}
	seen := make(map[*task]bool, len(req.IDs))
	for _, id := range req.IDs {
		t := s.byID[id]
		if t == nil || seen[t] || req.State != "" && t.state != req.State {
			continue
		}
		seen[t] = true
		switch {
		case req.Action == store.Cancel && t.live():
			s.cancel(t, change{reason: store.ReasonCanceled, note: note})
		case req.Action == store.Retry && t.retriable():
			s.move(t, change{reason: store.ReasonRetried, note: note})
			retried = append(retried, t)
		case req.Action == store.Delete && t.state.Final() && !t.owesUndos():
			s.remove(t)
		case req.Action == store.Reschedule && t.state == store.Pending && !t.waiting():
			s.move(t, change{reason: store.ReasonRescheduled, note: note, delay: max(0, req.At.Sub(s.now.time()))})
		default:
			continue
		}
		changed = append(changed, id)
	}
	for _, t := range retried {
		s.retryChildren(t, note)
	}
	if len(changed) > 0 {
		s.addOperation(store.Operation{Action: req.Action, Scope: store.ScopeTask, Names: changed, Actor: req.Actor, Note: req.Note})
	}
	return changed, nil
}

func (t *task) retriable() bool {
	return (t.state == store.Failed || t.state == store.Canceled) && !t.undone
}

// Prune implements [store.Store].
func (s *Store) Prune(ctx context.Context, req store.PruneRequest) (bool, error) {
	if err := s.lock(ctx); err != nil {
		return false, err
	}
	defer s.unlock()

	for n := 0; n < req.Limit && s.markers.due(s.now); n++ {
		delete(s.byID, s.markers.pop().id)
	}
	for n := 0; n < req.Limit && s.ended.due(s.now); {
		// A task that is passed over is offered again when its parent ends, or its last undo is enqueued.
		if t := s.ended.pop(); !t.owesUndos() && (t.origin == nil || !t.origin.parent.live()) {
			s.remove(t)
			n++
		}
	}
	more := s.pruneRecords(req.Limit)
	return more || s.markers.due(s.now) || s.ended.due(s.now), nil
}

// offerToPrune has Prune look at a done or canceled task once its retention has passed.
func (s *Store) offerToPrune(t *task) {
	if (t.state == store.Done || t.state == store.Canceled) && t.retention != store.Forever {
		s.ended.push(t, t.last().at.add(t.retention), s.now)
	}
}

// remove strips a task that has ended down to its marker, which has no state.
func (s *Store) remove(t *task) {
	s.leaveState(t)
	keep, payload := t.keepID, t.payload
	*t = task{id: t.id, seq: t.seq, class: t.class}
	if keep == 0 {
		delete(s.byID, t.id)
	} else {
		digest := sha256.Sum256([]byte(payload))
		t.payload, t.marker = string(digest[:]), true
		if keep != store.Forever {
			s.markers.push(t, s.now.add(keep), s.now)
		}
	}
	if s.removed++; s.removed > len(s.bySeq)/2 {
		s.bySeq = slices.Clone(slices.DeleteFunc(s.bySeq, func(t *task) bool { return t.state == "" }))
		s.removed = 0
	}
}
