package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/sexton/sexton/store"
)

// workerState is a worker and its lease.
type workerState struct {
	terms   store.Worker // as it joined, but for the latest Lease
	started instant
	seen    instant
	doubted instant // when Recover first found the lease lapsed, or 0
	ended   bool    // it left, or Recover has begun to take its tasks
	void    int64   // the highest token that is void
	running int
}

func (w *workerState) lapsed(now instant) bool { return w.ended || w.seen.add(w.terms.Lease) <= now }

func cloneWorker(w store.Worker) store.Worker {
	w.Queues, w.Kinds, w.Schedules, w.Load = maps.Clone(w.Queues), slices.Clone(w.Kinds), slices.Clone(w.Schedules), nil
	return w
}

// Heartbeat implements [store.Store].
func (s *Store) Heartbeat(ctx context.Context, req store.HeartbeatRequest) ([]store.Hold, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()

	w := s.workers[req.Worker.ID]
	switch {
	case w == nil && req.Join:
		w = &workerState{started: s.now}
		s.workers[req.Worker.ID] = w
	case w == nil || w.ended:
		return nil, store.ErrLeaseLost
	case w.lapsed(s.now):
		s.wake = true // it can claim again
	}
	if req.Join {
		w.terms = cloneWorker(req.Worker)
	}
	w.terms.Lease, w.seen, w.doubted = req.Worker.Lease, s.now, 0

	var lost []store.Hold
	for _, h := range req.Holds {
		if s.held(h) == nil {
			lost = append(lost, h)
		}
	}
	return lost, nil
}

// Void implements [store.Store].
func (s *Store) Void(ctx context.Context, req store.VoidRequest) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()

	w := s.workers[req.Worker]
	if w == nil {
		return nil
	}
	w.void = max(w.void, req.Token)
	reason, strays := store.ReasonUnseen, func(t *task) bool { return t.token == req.Token }
	if req.Audit {
		known := map[*task]bool{}
		for _, h := range req.Known {
			known[s.held(h)] = true
		}
		reason, strays = store.ReasonInterrupted, func(t *task) bool { return t.token <= req.Token && !known[t] }
	}
	for _, t := range s.runningWhere(func(t *task) bool { return t.worker == w && strays(t) }) {
		s.move(t, reason, 0, eventNote{})
	}
	return nil
}

// Leave implements [store.Store].
func (s *Store) Leave(ctx context.Context, req store.LeaveRequest) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()

	if w := s.workers[req.Worker]; w != nil && w.running > 0 {
		w.ended, w.seen = true, min(w.seen, s.now.add(-w.terms.Lease))
	} else {
		delete(s.workers, req.Worker)
	}
	return nil
}

// runningWhere returns the running tasks that match, by Seq.
func (s *Store) runningWhere(match func(*task) bool) []*task {
	var tasks []*task
	for _, t := range s.running {
		if match(t) {
			tasks = append(tasks, t)
		}
	}
	slices.SortFunc(tasks, func(a, b *task) int { return cmp.Compare(a.seq, b.seq) })
	return tasks
}

type pauseKey struct {
	scope store.Scope
	name  string
}

func (s *Store) paused(scope store.Scope, name string) bool {
	_, ok := s.pauses[pauseKey{scope, name}]
	return ok
}

func (s *Store) over(p store.Pause) bool {
	return p.Scope == store.ScopeSnooze && !p.Until.After(s.now.time())
}

// Pause implements [store.Store].
func (s *Store) Pause(ctx context.Context, req store.PauseRequest) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()

	key := pauseKey{req.Scope, req.Name}
	if req.Resume {
		delete(s.pauses, key)
		if req.Scope == store.ScopeKind {
			delete(s.pauses, pauseKey{store.ScopeSnooze, req.Name})
		}
		s.wake = true
		return nil
	}
	p := store.Pause{Scope: req.Scope, Name: req.Name, Actor: req.Actor, Note: req.Note, At: s.now.time()}
	if req.Scope == store.ScopeSnooze {
		p.Until = s.now.add(req.For).time()
	}
	if !s.pauses[key].Until.After(p.Until) {
		s.pauses[key] = p
	}
	return nil
}

// Fleet implements [store.Store].
func (s *Store) Fleet(ctx context.Context, req store.FleetRequest) (store.Fleet, error) {
	if err := s.lock(ctx); err != nil {
		return store.Fleet{}, err
	}
	defer s.unlock()

	var loads map[*workerState][]store.Load
	if req.Load {
		loads = s.loads()
	}
	fleet := store.Fleet{At: s.now.time()}
	for _, w := range s.workers {
		if req.Kind == "" || slices.ContainsFunc(w.terms.Kinds, func(h store.Handler) bool { return h.Kind == req.Kind }) {
			out := cloneWorker(w.terms)
			out.StartedAt, out.SeenAt, out.Load = w.started.time(), w.seen.time(), loads[w]
			fleet.Workers = append(fleet.Workers, out)
		}
	}
	slices.SortFunc(fleet.Workers, func(a, b store.Worker) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.ID, b.ID))
	})
	for _, p := range s.pauses {
		if !s.over(p) {
			fleet.Pauses = append(fleet.Pauses, p)
		}
	}
	slices.SortFunc(fleet.Pauses, func(a, b store.Pause) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Name, b.Name))
	})
	return fleet, nil
}

func (s *Store) loads() map[*workerState][]store.Load {
	loads := map[*workerState][]store.Load{}
	for _, t := range s.running {
		load, row := loads[t.worker], store.Load{Kind: t.class.kind.name, Queue: t.class.queue}
		i, found := slices.BinarySearchFunc(load, row, func(a, b store.Load) int {
			return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Queue, b.Queue))
		})
		if !found {
			load = slices.Insert(load, i, row)
			loads[t.worker] = load
		}
		load[i].Running++
	}
	return loads
}
