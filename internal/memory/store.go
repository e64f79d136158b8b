// Package memory is the store that keeps tasks in the memory of one process.
// It is also the readable statement of the rules in package store: start with move.
package memory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sexton/sexton/store"
)

// Store is what sexton.MemoryStore embeds, so each of its exported methods is public API.
type Store struct {
	store.Base

	mu           sync.Mutex
	now          instant // read once for each call, so that the call happens at one instant
	wake, revoke bool    // the hints that this call owes
	subscribers  []*store.OpenRequest

	seq     int64
	byID    map[string]*task // tasks and markers
	bySeq   []*task          // tasks in order, among some that were removed
	removed int              // how many of bySeq were
	running map[int64]*task
	failed  map[int64]*task
	ended   taskQueue // done and canceled tasks, by the end of their retention
	markers taskQueue // by the end of their KeepID

	kinds   map[string]*kindState
	workers map[string]*workerState
	pauses  map[pauseKey]store.Pause
	series  []store.Point

	operations []store.Operation // oldest first

	serial  int64 // the last lease token or alert ID
	leases  map[string]store.Lease
	cursors map[string]cursorState
	alerts  []store.Alert
	watches map[string]*watchState
}

// New returns an empty Store.
func New() Store {
	return Store{
		byID:    map[string]*task{},
		running: map[int64]*task{},
		failed:  map[int64]*task{},
		kinds:   map[string]*kindState{},
		workers: map[string]*workerState{},
		pauses:  map[pauseKey]store.Pause{},
		leases:  map[string]store.Lease{},
		cursors: map[string]cursorState{},
		watches: map[string]*watchState{},
	}
}

// move is the state machine. Every change of a task's state is made here, and put on record.
// The delay counts only if the task becomes pending.
func (s *Store) move(t *task, reason store.Reason, delay time.Duration, note eventNote) {
	from, to := t.state, store.Pending
	switch reason {
	case store.ReasonEnqueued, store.ReasonSnoozed, store.ReasonUnseen:
	case store.ReasonClaimed:
		to = store.Running
		t.attempt++
	case store.ReasonSucceeded:
		to = store.Done
	case store.ReasonError, store.ReasonPanic, store.ReasonTimeout, store.ReasonPermanent:
		t.failures++
		if t.failures >= t.maxAttempts || reason == store.ReasonPermanent {
			to = store.Failed
		}
		t.unknown = t.unknown || reason == store.ReasonTimeout
	case store.ReasonInterrupted:
		t.unknown = true
	case store.ReasonWorkerLost:
		t.crashes++
		if t.crashes >= t.maxCrashes {
			to = store.Failed
		}
		t.unknown = true
	case store.ReasonCanceled, store.ReasonSuperseded:
		to = store.Canceled
		t.unknown = t.unknown || from == store.Running
	case store.ReasonRetried:
		t.failures, t.crashes = 0, 0
	}

	if from == store.Running {
		s.plot(t, to, reason)
	}
	t.record(s.now, to, reason, note)
	s.exit(t)
	if to == store.Pending && from != "" {
		t.runAt = s.now.add(delay)
	}
	s.enter(t, to)
	if t.key != "" {
		s.moveInKey(t, from)
	}
	if to == store.Failed {
		s.announceFailure(t, note.err)
	}
}

// exit gives up what a task has by being in its state. Queues drop it by themselves: see entry.
func (s *Store) exit(t *task) {
	t.class.add(t.state, -1)
	switch t.state {
	case store.Running:
		delete(s.running, t.seq)
		t.worker.running--
		t.worker = nil
		if t.limited {
			t.class.kind.limited--
			s.wake = true
		}
	case store.Failed:
		delete(s.failed, t.seq)
	default:
	}
}

// enter puts a task wherever those in its new state are looked for.
func (s *Store) enter(t *task, to store.State) {
	t.state = to
	t.class.add(to, 1)
	switch to {
	case store.Pending:
		s.line(t)
	case store.Running:
		s.running[t.seq] = t
		t.worker.running++
		if t.limited {
			t.class.kind.limited++
		}
	case store.Failed:
		s.failed[t.seq] = t
	case store.Done, store.Canceled:
		if t.retention != store.Forever {
			s.ended.push(t, s.now.add(t.retention), s.now)
		}
	}
}

// announceFailure adds the alert for a task that has just failed, and its follow-up if one was asked for.
func (s *Store) announceFailure(t *task, cause string) {
	s.alert(store.Alert{Type: store.AlertTaskFailed, Kind: t.class.kind.name, TaskID: t.id, Error: cause})
	if !t.onFailed {
		return
	}
	meta := make(map[string]string, len(t.meta)+2)
	maps.Copy(meta, t.meta)
	meta[store.MetaFailedID], meta[store.MetaFailedError] = t.id, cause
	s.add(&store.NewTask{
		ID:          fmt.Sprintf("sexton:failed:%d:%d", t.seq, t.attempt),
		Kind:        t.class.kind.name + store.FailedSuffix,
		Queue:       t.class.queue,
		Tenant:      t.tenant,
		Priority:    int(t.priority),
		Payload:     []byte(t.payload),
		Meta:        meta,
		MaxAttempts: store.DefaultMaxAttempts,
		MaxCrashes:  store.DefaultMaxCrashes,
		Retention:   t.retention,
	})
}

// Enqueue implements [store.Store].
func (s *Store) Enqueue(ctx context.Context, req store.EnqueueRequest) ([]store.Admission, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()
	if req.Tx != nil {
		return nil, unsupported("enqueue in a transaction")
	}

	// The IDs are taken first, so that the request's own repeats are found like any others.
	admissions := make([]store.Admission, len(req.Tasks))
	fresh := make([]*task, 0, len(req.Tasks))
	for i := range req.Tasks {
		n := &req.Tasks[i]
		switch t := s.byID[n.ID]; {
		case t == nil:
			fresh = append(fresh, s.takeID(n))
		case t.sameAs(n):
			admissions[i] = store.Duplicate
		default:
			admissions[i] = store.Conflict
		}
	}
	refused := !req.Independent && slices.Contains(admissions, store.Conflict)
	for _, t := range fresh {
		if refused {
			delete(s.byID, t.id)
		} else {
			s.admit(t)
		}
	}
	return admissions, nil
}

// add enqueues a task unless its ID is taken.
func (s *Store) add(n *store.NewTask) bool {
	if s.byID[n.ID] != nil {
		return false
	}
	s.admit(s.takeID(n))
	return true
}

func (s *Store) takeID(n *store.NewTask) *task {
	t := newTask(n, s.class(n.Kind, n.Queue), s.now)
	s.byID[t.id] = t
	return t
}

func (s *Store) admit(t *task) {
	s.seq++
	t.seq = s.seq
	s.bySeq = append(s.bySeq, t)
	s.move(t, store.ReasonEnqueued, 0, eventNote{})
}

// held returns the task that a hold is on, or nil if the hold is gone. It is the fence on all that an attempt does.
func (s *Store) held(h store.Hold) *task {
	if t := s.running[h.Seq]; t != nil && t.token == h.Token {
		return t
	}
	return nil
}

// Exchange implements [store.Store].
func (s *Store) Exchange(ctx context.Context, req store.ExchangeRequest) (store.ExchangeResult, error) {
	if err := s.lock(ctx); err != nil {
		return store.ExchangeResult{}, err
	}
	defer s.unlock()

	res := store.ExchangeResult{States: make([]store.State, len(req.Outcomes)), Next: store.Forever}
	for i := range req.Outcomes {
		o := &req.Outcomes[i]
		t := s.held(o.Hold)
		if t == nil {
			continue
		}
		if o.Reason == store.ReasonSucceeded && o.Result != nil {
			t.reported().result = slices.Clone(o.Result)
		}
		s.move(t, o.Reason, o.Delay, eventNote{err: o.Error, stack: o.Stack})
		res.States[i] = t.state
	}
	if w := s.workers[req.Worker]; w != nil && !w.lapsed(s.now) && req.Token > w.void {
		res.Tasks, res.Next = s.claim(w, &req)
	}
	return res, nil
}

// Complete returns an error that matches [errors.ErrUnsupported].
func (s *Store) Complete(ctx context.Context, _ store.CompleteRequest) error {
	return cmp.Or(ctx.Err(), unsupported("complete a task in a transaction"))
}

func unsupported(what string) error {
	return fmt.Errorf("sexton: a MemoryStore cannot %s; use a PostgresStore: %w", what, errors.ErrUnsupported)
}

// Change implements [store.Store].
func (s *Store) Change(ctx context.Context, req store.ChangeRequest) ([]string, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()

	var changed []string
	note := eventNote{actor: req.Actor, text: req.Note}
	for _, id := range req.IDs {
		t := s.byID[id]
		if t == nil || req.State != "" && t.state != req.State {
			continue
		}
		switch {
		case req.Action == store.Cancel && t.live():
			s.revoke = s.revoke || t.state == store.Running
			s.move(t, store.ReasonCanceled, 0, note)
		case req.Action == store.Retry && (t.state == store.Failed || t.state == store.Canceled):
			s.move(t, store.ReasonRetried, 0, note)
		case req.Action == store.Delete && t.state.Final():
			s.remove(t)
		default:
			continue
		}
		changed = append(changed, id)
	}
	return changed, nil
}

// Recover implements [store.Store].
func (s *Store) Recover(ctx context.Context, req store.RecoverRequest) ([]store.Recovered, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()

	lost := false
	for _, w := range s.workers {
		switch {
		case !w.lapsed(s.now):
		case w.ended, w.doubted != 0 && w.doubted.add(w.terms.Lease/4) <= s.now:
			w.ended, lost = true, true
		case w.doubted == 0:
			w.doubted = s.now
		}
	}
	if !lost {
		return nil, nil
	}

	var recovered []store.Recovered
	for _, t := range firstN(s.runningWhere(func(t *task) bool { return t.worker.ended }), req.Limit) {
		r := store.Recovered{ID: t.id, Kind: t.class.kind.name, Attempt: t.attempt, Worker: t.worker.terms.ID}
		s.move(t, store.ReasonWorkerLost, 0, eventNote{err: store.WorkerLostError})
		r.State = t.state
		recovered = append(recovered, r)
	}
	maps.DeleteFunc(s.workers, func(_ string, w *workerState) bool { return w.ended && w.running == 0 })
	return recovered, nil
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
	for n := 0; n < req.Limit && s.ended.due(s.now); n++ {
		s.remove(s.ended.pop())
	}
	more := s.pruneRecords(req.Limit)
	return more || s.markers.due(s.now) || s.ended.due(s.now), nil
}

// remove strips a task that has ended down to its marker, which has no state.
func (s *Store) remove(t *task) {
	s.exit(t)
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

// Open implements [store.Store].
func (s *Store) Open(ctx context.Context, req store.OpenRequest) (io.Closer, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()
	s.subscribers = append(s.subscribers, &req)
	return subscription{s, &req}, nil
}

type subscription struct {
	s   *Store
	req *store.OpenRequest
}

func (c subscription) Close() error {
	c.s.mu.Lock()
	defer c.s.mu.Unlock()
	// A copy, because unlock reads the old slice without the mutex.
	c.s.subscribers = slices.DeleteFunc(slices.Clone(c.s.subscribers), func(r *store.OpenRequest) bool { return r == c.req })
	return nil
}

// lock begins a call, unless its context has ended.
func (s *Store) lock(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	s.now = instant(time.Now().UnixMicro())
	return nil
}

// unlock ends a call. It sends the hints afterwards, so that no subscriber's code runs under the mutex.
func (s *Store) unlock() {
	wake, revoke, subscribers := s.wake, s.revoke, s.subscribers
	s.wake, s.revoke = false, false
	s.mu.Unlock()
	for _, sub := range subscribers {
		if revoke && sub.Revoke != nil {
			sub.Revoke()
		}
		if wake && sub.Wake != nil {
			sub.Wake()
		}
	}
}
