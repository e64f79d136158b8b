package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// workerPoll is what the store remembers of one worker's polls.
type workerPoll struct {
	mu        sync.Mutex
	news      int64     // the store's count of news at the last poll
	at        int64     // the database's time at the last poll
	restUntil time.Time // before which polls do not search from the head of the index

	kinds, queues []string // that the last poll looked at, sorted
}

// covers reports whether the last poll looked at every lane that the claim serves.
func (p *workerPoll) covers(claim *claimPlan) bool {
	return allIn(p.kinds, claim.handlers) && allIn(p.queues, claim.req.Queues)
}

func allIn[V any](sorted []string, named map[string]V) bool {
	for name := range named {
		if _, ok := slices.BinarySearch(sorted, name); !ok {
			return false
		}
	}
	return true
}

// poll reads the true front of each lane that the worker serves, if the request or the news call for that.
//
// While a long transaction is open, that search walks past every row claimed since. Once it is
// costly it gets a twentieth of the time, and the polls between look only at recent arrivals.
func (s *Store) poll(ctx context.Context, claim *claimPlan) error {
	const (
		heads   = `select * from sexton.heads($1, $2)`
		entries = `select pg_stat_get_xact_tuples_returned('sexton.ready_by_lane'::regclass), clock_timestamp()`
		costly  = 20_000
	)
	if len(claim.handlers) == 0 || len(claim.req.Queues) == 0 {
		return nil
	}
	known, ok := s.polls.Load(claim.req.Worker)
	if !ok {
		known, _ = s.polls.LoadOrStore(claim.req.Worker, &workerPoll{news: -1})
	}
	p := known.(*workerPoll)
	if claim.req.Poll {
		p.mu.Lock()
	} else if !p.mu.TryLock() {
		return nil
	}
	defer p.mu.Unlock()
	news, covered := s.news.Load(), p.covers(claim)
	if !claim.req.Poll && news == p.news && covered {
		return nil
	}
	began := time.Now()
	if began.Before(p.restUntil) && covered {
		s.lanes.Rewind(p.at-time.Second.Microseconds(), claim.serves)
		_, p.at = s.lanes.Look()
		p.news = news
		return nil
	}

	type head struct {
		Lane
		due time.Time
		seq int64
	}
	var (
		found         []head
		before, after int64
		from, clock   time.Time
	)
	trip := s.lanes.Depart()
	old, _ := s.lanes.Look()
	kinds, queues := slices.Sorted(maps.Keys(claim.handlers)), slices.Sorted(maps.Keys(claim.req.Queues))
	err := s.schema.Run(ctx, s.workPool(), Lookup,
		SQL(entries).Into(&before, &from),
		Collect(SQL(heads, kinds, queues),
			&found, func(h *head) []any { return []any{&h.Kind, &h.Queue, &h.Rank, &h.due, &h.seq} }),
		SQL(entries).Into(&after, &clock))
	if err != nil {
		s.lanes.Return(trip, nil, nil, time.Time{})
		return err
	}

	p.news, p.at, p.kinds, p.queues = news, from.UnixMicro(), kinds, queues
	resting := after-before > costly
	if resting {
		p.restUntil = began.Add(20 * clock.Sub(from))
	}
	fronts := map[Lane]Front{}
	var empty []Lane
	for lane := range old {
		switch {
		case !claim.serves(lane):
		case resting: // kept for the polls between
			fronts[lane] = Front{Due: p.at, Wake: Never}
		default:
			empty = append(empty, lane)
		}
	}
	for _, h := range found {
		fronts[h.Lane] = Front{Due: h.due.UnixMicro(), Seq: h.seq, Wake: h.due.UnixMicro()}
	}
	s.lanes.Return(trip, fronts, empty, clock)
	// A claim that left before this poll would otherwise move the front past these rows again.
	for _, h := range found {
		s.lanes.Learn(h.Lane, fronts[h.Lane])
	}
	return nil
}
