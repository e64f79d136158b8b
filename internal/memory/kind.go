package memory

import "github.com/sexton/sexton/store"

// kindState is what all the tasks of one kind share.
type kindState struct {
	name     string
	classes  map[string]*kindQueue     // by queue
	keys     map[string]*keyState      // those with a pending or running task
	debounce map[string]*debounceState // by key
	tenants  map[string]*tenantState
	slots    int           // in use under a GlobalLimit
	terms    store.Handler // of the last claim
	bucket   tokenBucket
}

// kindQueue is the tasks of one kind and queue.
type kindQueue struct {
	kind   *kindState
	queue  string
	lanes  map[laneRank]*lane
	count  store.Count
	totals []*store.Total

	succeededAt instant // when one of them last did
}

func (s *Store) class(kind, queue string) *kindQueue {
	k := s.kinds[kind]
	if k == nil {
		k = &kindState{
			name:     kind,
			classes:  map[string]*kindQueue{},
			keys:     map[string]*keyState{},
			debounce: map[string]*debounceState{},
			tenants:  map[string]*tenantState{},
		}
		s.kinds[kind] = k
	}
	c := k.classes[queue]
	if c == nil {
		c = &kindQueue{kind: k, queue: queue, lanes: map[laneRank]*lane{}, count: store.Count{Kind: kind, Queue: queue}}
		k.classes[queue] = c
	}
	return c
}

// counter returns the count of the tasks in a state, or nil if that is no state.
func (c *kindQueue) counter(state store.State) *int64 {
	switch state {
	case store.Pending:
		return &c.count.Pending
	case store.Running:
		return &c.count.Running
	case store.Done:
		return &c.count.Done
	case store.Failed:
		return &c.count.Failed
	case store.Canceled:
		return &c.count.Canceled
	}
	return nil
}

func (c *kindQueue) add(state store.State, n int64) {
	if p := c.counter(state); p != nil {
		*p += n
	}
}

func (c *kindQueue) total(to store.State, reason store.Reason) *store.Total {
	for _, t := range c.totals {
		if t.Reason == reason && t.To == to {
			return t
		}
	}
	t := &store.Total{Kind: c.kind.name, Queue: c.queue, To: to, Reason: reason}
	c.totals = append(c.totals, t)
	return t
}
