package memory

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/sexton/sexton/store"
)

// The tiers of a lane, from first to last.
const (
	tierSuspect = iota
	tierResumed
	tierOrdinary
)

// laneRank tells apart the lanes of one kind and queue.
type laneRank struct{ priority, tier int16 }

// rank is that of the lane in which a pending task waits.
func (t *task) rank() laneRank {
	if t.crashes > 0 && (&store.Task{Crashes: t.crashes, MaxCrashes: t.maxCrashes}).Suspect() {
		return laneRank{t.priority, tierSuspect}
	}
	switch t.last().change.Reason {
	case store.ReasonInterrupted, store.ReasonUnseen, store.ReasonWorkerLost:
		return laneRank{t.priority, tierResumed}
	default:
		return laneRank{t.priority, tierOrdinary}
	}
}

// putInLane puts a pending task in its lane, at the time from which it counts as due.
func (s *Store) putInLane(t *task) {
	rank := t.rank()
	lane := t.class.lanes[rank]
	if lane == nil {
		lane = &taskQueue{}
		t.class.lanes[rank] = lane
	}
	lane.push(t, t.due, s.now)
	s.wake = true
}

// laneView is a lane as one claim sees it.
type laneView struct {
	laneRank
	tasks   *taskQueue
	first   entry
	class   *kindQueue
	handler *store.Handler
	snoozed instant // until when its kind is snoozed
}

// claimRoom is what a claim may still take.
type claimRoom struct {
	queues, kinds map[string]int
	suspect       bool
}

// fits reports whether a task of this lane fits, leaving aside all that depends on the clock.
func (r *claimRoom) fits(l *laneView) bool {
	kind, limit := l.class.kind, l.handler.GlobalLimit
	n, bounded := r.kinds[kind.name]
	return r.queues[l.class.queue] > 0 &&
		(!bounded || n > 0) &&
		(l.tier != tierSuspect || r.suspect) &&
		(limit == 0 || kind.limited < limit)
}

func (r *claimRoom) take(l *laneView) {
	r.queues[l.class.queue]--
	if n, bounded := r.kinds[l.class.kind.name]; bounded {
		r.kinds[l.class.kind.name] = n - 1
	}
	r.suspect = r.suspect && l.tier != tierSuspect
}

// opens returns the time from which a task of this lane that is due at the given time can be claimed.
func (l *laneView) opens(due, now instant) instant {
	return max(due, l.snoozed, l.class.kind.bucket.nextToken(l.handler, now))
}

// claim takes tasks for a worker, and says how soon it could take more.
func (s *Store) claim(w *workerState, req *store.ExchangeRequest) ([]store.Task, time.Duration) {
	room := claimRoom{queues: maps.Clone(req.Queues), kinds: maps.Clone(req.Kinds), suspect: req.Suspect}
	lanes := s.lanes(req.Handlers, &room)
	slices.SortFunc(lanes, func(a, b laneView) int {
		return cmp.Or(
			cmp.Compare(b.priority, a.priority),
			cmp.Compare(a.tier, b.tier),
			cmp.Compare(a.first.at, b.first.at),
			cmp.Compare(a.first.seq, b.first.seq),
		)
	})

	var claimed []*task
	for i := range lanes {
		l := &lanes[i]
		for room.fits(l) && l.opens(s.now, s.now) <= s.now && l.tasks.due(s.now) {
			t := l.tasks.pop()
			if t.key != "" && !s.passKey(t, l.handler.KeyLimit) {
				continue
			}
			room.take(l)
			l.class.kind.bucket.take(l.handler)
			t.worker, t.token = w, req.Token
			t.limited, t.onFailed = l.handler.GlobalLimit > 0, l.handler.OnFailed
			s.move(t, change{reason: store.ReasonClaimed})
			claimed = append(claimed, t)
		}
	}
	tasks := make([]store.Task, len(claimed))
	for i, t := range claimed {
		tasks[i] = t.export(false)
	}

	next := store.Forever
	for _, l := range s.lanes(req.Handlers, &room) {
		next = min(next, max(0, l.opens(l.first.at, s.now).sub(s.now)))
	}
	return tasks, next
}

// lanes returns the lanes of these handlers that are not empty or paused, and that there is room for.
func (s *Store) lanes(handlers []store.Handler, room *claimRoom) []laneView {
	var lanes []laneView
	for i := range handlers {
		kind := s.kinds[handlers[i].Kind]
		if kind == nil || s.paused(store.ScopeKind, kind.name) {
			continue
		}
		l := laneView{handler: &handlers[i]}
		if p, ok := s.pauses[pauseKey{store.ScopeSnooze, kind.name}]; ok {
			l.snoozed = instant(p.Until.UnixMicro())
		}
		for queue, n := range room.queues {
			l.class = kind.classes[queue]
			if l.class == nil || n <= 0 || s.paused(store.ScopeQueue, queue) {
				continue
			}
			for l.laneRank, l.tasks = range l.class.lanes {
				if l.first = l.tasks.first(); l.first.task == nil {
					delete(l.class.lanes, l.laneRank)
				} else if room.fits(&l) {
					lanes = append(lanes, l)
				}
			}
		}
	}
	return lanes
}

// tokenBucket is a token bucket. It counts the tokens that are missing, so the zero value is full at any Burst.
type tokenBucket struct {
	missing int64
	since   time.Time // when the next token began to grow
}

// nextToken refills the bucket, and returns the time from which it has a token.
func (b *tokenBucket) nextToken(h *store.Handler, now instant) instant {
	if h.Interval <= 0 {
		return now
	}
	if grown := int64(now.time().Sub(b.since) / h.Interval); grown >= b.missing {
		b.missing, b.since = 0, now.time()
	} else if grown > 0 {
		b.missing, b.since = b.missing-grown, b.since.Add(time.Duration(grown)*h.Interval)
	}
	if b.missing < int64(max(h.Burst, 1)) {
		return now
	}
	return instant(b.since.Add(h.Interval).Add(time.Microsecond - 1).UnixMicro())
}

func (b *tokenBucket) take(h *store.Handler) {
	if h.Interval > 0 {
		b.missing++
	}
}

// keyState is the pending and running tasks of one kind and key. Its queues are ordered by Seq alone.
type keyState struct {
	pending, running taskQueue
	debounced        taskQueue // those of pending that are
	npending         int
	nrunning         int
	limit            int // the KeyLimit of the last claim that reached one of its tasks
	// aside holds the tasks that were taken out of their lanes, so that claims do not meet them again and again.
	aside map[parkedLane]*taskQueue
}

// parkedLane names the lane that tasks were set aside from.
type parkedLane struct {
	class *kindQueue
	rank  laneRank
}

func (k *keyState) blocks(t *task) bool {
	return k.limit > 0 && k.nrunning >= k.limit || k.limit == 1 && k.pending.first().task != t
}

// passKey reports whether a task that a claim has taken out of its lane may run.
// If not, the task has been superseded or set aside.
func (s *Store) passKey(t *task, limit int) bool {
	k := t.class.kind.keys[t.key]
	k.limit = limit
	for t.debounce && k.debounced.due(s.now) {
		older := k.debounced.pop()
		if !k.debounced.due(s.now) {
			k.debounced.push(older, 0, s.now)
			break
		}
		s.move(older, change{reason: store.ReasonSuperseded})
	}
	if t.state != store.Pending {
		return false
	}
	if !k.blocks(t) {
		return true
	}
	if k.aside == nil {
		k.aside = map[parkedLane]*taskQueue{}
	}
	lane := parkedLane{t.class, t.rank()}
	if k.aside[lane] == nil {
		k.aside[lane] = &taskQueue{}
	}
	k.aside[lane].push(t, 0, s.now)
	return false
}

// moveInKey tells a task's key that the task has changed state.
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
	if k.npending+k.nrunning == 0 {
		delete(keys, t.key)
		return
	}

	// One change makes room for one task at most. Each lane gets to offer one, because any
	// lane may be paused or have no worker. Those that lose the race are set aside again.
	for lane, aside := range k.aside {
		if first := aside.first().task; first == nil {
			delete(k.aside, lane)
		} else if !k.blocks(first) {
			first.due = s.now
			s.putInLane(aside.pop())
		}
	}
}
