package memory

import "github.com/sexton/sexton/store"

// keyState is the pending and running tasks of one kind and key. Its queues are ordered by Seq alone.
type keyState struct {
	pending, running   taskQueue
	debounced          taskQueue // the pending tasks that are debounced
	npending, nrunning int
	slots              int // in use by the running tasks

	// The KeyLimit and BatchSize of the last claim that reached one of its tasks.
	limit, batchSize int
	// parked holds the tasks that were taken out of their lanes, so that claims do not meet them again and again.
	parked map[place]*taskQueue
}

// place names a share of a lane.
type place struct {
	class  *kindQueue
	rank   laneRank
	tenant string
}

func (t *task) place() place { return place{t.class, t.rank(), t.tenant} }

// keyUnder returns the state of a pending task's key, set to a claim's terms, or nil if the task has no key.
func (t *task) keyUnder(h *store.Handler) *keyState {
	k := t.class.kind.keys[t.key]
	if k != nil {
		k.limit, k.batchSize = h.KeyLimit, h.BatchSize
	}
	return k
}

func (k *keyState) full() bool { return k.limit > 0 && k.slots >= k.limit }

func (k *keyState) blocks(t *task) bool {
	return k.full() || k.limit == 1 && k.pending.first().task != t
}

// park keeps a task that a claim has taken out of its lane, until its key has room for it.
func (k *keyState) park(t *task, now instant) {
	if k.parked == nil {
		k.parked = map[place]*taskQueue{}
	}
	if k.parked[t.place()] == nil {
		k.parked[t.place()] = &taskQueue{}
	}
	k.parked[t.place()].push(t, 0, now)
	t.parked = true
}

// unpark returns parked tasks to their lanes if their key has room. It reports whether it returned any.
//
// One change makes room for one task or batch at most. Each share gets to offer one, because any share may be
// paused or have no worker. Those that lose the race are parked again.
func (s *Store) unpark(k *keyState) (returned bool) {
	for from, parked := range k.parked {
		first := parked.first().task
		if first == nil {
			delete(k.parked, from)
			continue
		} else if k.blocks(first) {
			continue
		}
		if k.batchSize == 0 { // a batch does not wait for its tasks a second time
			first.due = s.now
		}
		for n := max(k.batchSize, 1); n > 0 && parked.due(s.now); n-- {
			s.putInLane(parked.pop())
		}
		returned = true
	}
	return returned
}

// setKeyLimit makes a KeyLimit that a deploy has raised or removed take effect at once, for the tasks that are parked.
func (s *Store) setKeyLimit(kind *kindState, h *store.Handler) {
	if old := kind.terms.KeyLimit; old == 0 || h.KeyLimit != 0 && h.KeyLimit <= old {
		return
	}
	for _, k := range kind.keys {
		k.limit, k.batchSize = h.KeyLimit, h.BatchSize
		s.unpark(k)
	}
}

// moveInKey is the part of move for a task that has a key.
func (s *Store) moveInKey(t *task, from store.State) {
	keys := t.class.kind.keys
	k := keys[t.key]
	if k == nil {
		k = &keyState{}
		keys[t.key] = k
	}
	switch from {
	case store.Pending:
		k.npending--
	case store.Running:
		k.nrunning--
	default:
	}
	switch t.state {
	case store.Pending:
		k.npending++
		k.pending.push(t, 0, s.now)
		if t.debounce {
			k.debounced.push(t, 0, s.now)
		}
	case store.Running:
		k.nrunning++
		k.running.push(t, 0, s.now)
	default:
	}
	switch {
	case k.npending+k.nrunning == 0:
		delete(keys, t.key)
	case t.state == store.Running && t.slot.tasks > 1: // its batch has had its effect on the key already
	case s.unpark(k):
		s.wake = true
	}
}
