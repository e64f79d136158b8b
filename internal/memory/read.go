package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sexton/sexton/store"
)

// The bounds that the contract puts on Stats.
const (
	maxDue           = 100_000
	failureSample    = 20_000
	maxFailureGroups = 100
	failureChars     = 200
)

func (s *Store) find(id string) (*task, error) {
	switch t := s.byID[id]; {
	case t == nil:
		return nil, store.ErrNotFound
	case t.marker:
		return nil, store.ErrPruned
	default:
		return t, nil
	}
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, req store.GetRequest) (store.GetResult, error) {
	if err := s.lock(ctx); err != nil {
		return store.GetResult{}, err
	}
	defer s.unlock()

	t, err := s.find(req.ID)
	if err != nil {
		return store.GetResult{}, err
	}
	res := store.GetResult{Task: t.export(false)}
	if t.state == store.Pending && t.key != "" {
		k := t.class.kind.keys[t.key]
		res.KeyRunning, res.KeyFirst = k.nrunning, cmp.Or(k.running.first().task, k.pending.first().task).id
	}
	return res, nil
}

// History implements [store.Store].
func (s *Store) History(ctx context.Context, req store.HistoryRequest) ([]store.Event, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()

	t, err := s.find(req.ID)
	if err != nil {
		return nil, err
	}
	return t.events(), nil
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, req store.ListRequest) ([]store.Task, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()

	among := s.bySeq
	if req.State == store.Running { // few, and often behind a long backlog
		among = s.runningWhere(func(*task) bool { return true })
	}
	if req.Before != 0 {
		end, _ := slices.BinarySearchFunc(among, req.Before, func(t *task, seq int64) int { return cmp.Compare(t.seq, seq) })
		among = among[:end]
	}
	var tasks []store.Task
	left := s.countStored(&req)
	for i := len(among) - 1; i >= 0 && left > 0 && len(tasks) < req.Limit; i-- {
		t := among[i]
		if t.state == "" || !selects(req.State, t.state) || !t.class.selected(&req) {
			continue
		}
		left--
		if selects(req.Key, t.key) && (req.Error == "" || strings.Contains(t.lastError(), req.Error)) {
			tasks = append(tasks, t.export(req.Brief))
		}
	}
	return tasks, nil
}

func selects[T ~string](filter, value T) bool { return filter == "" || filter == value }

func (c *kindQueue) selected(req *store.ListRequest) bool {
	return selects(req.Kind, c.kind.name) && selects(req.Queue, c.queue)
}

// countStored counts the tasks of the request's state, kind and queue, so that List can stop at the last of them.
func (s *Store) countStored(req *store.ListRequest) int64 {
	var n int64
	for _, k := range s.kinds {
		for _, c := range k.classes {
			for _, state := range []store.State{store.Pending, store.Running, store.Done, store.Failed, store.Canceled} {
				if selects(req.State, state) && c.selected(req) {
					n += *c.counter(state)
				}
			}
		}
	}
	return n
}

// Stats implements [store.Store].
func (s *Store) Stats(ctx context.Context, req store.StatsRequest) (store.Stats, error) {
	if err := s.lock(ctx); err != nil {
		return store.Stats{}, err
	}
	defer s.unlock()

	stats := store.Stats{At: s.now.time(), Incidents: s.incidentCounts()}
	for _, k := range s.kinds {
		for _, c := range k.classes {
			if len(c.totals) == 0 { // made for a request that was then refused
				continue
			}
			stats.Counts = append(stats.Counts, c.countAt(s.now))
			for _, t := range c.totals {
				if t.Reason != store.ReasonClaimed {
					stats.Totals = append(stats.Totals, *t)
				}
			}
		}
	}
	slices.SortFunc(stats.Counts, func(a, b store.Count) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Queue, b.Queue))
	})
	slices.SortFunc(stats.Totals, func(a, b store.Total) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.To, b.To), cmp.Compare(a.Reason, b.Reason))
	})
	if req.Series > 0 {
		from, _ := s.point(s.now.add(-req.Series))
		stats.Series = slices.Clone(s.series[from:])
	}
	if req.Failures {
		stats.Failures = s.failureGroups()
	}
	return stats, nil
}

func (c *kindQueue) countAt(now instant) store.Count {
	count := c.count
	for _, lane := range c.lanes {
		if lane.due(now) {
			count.Due += lane.countDue(now, maxDue-count.Due)
			count.Lag = max(count.Lag, now.sub(lane.first().at))
		}
	}
	return count
}

func (s *Store) failureGroups() []store.FailureGroup {
	seqs := slices.Sorted(maps.Keys(s.failed))
	slices.Reverse(seqs)
	var groups []store.FailureGroup
	index := map[[2]string]int{}
	for _, seq := range firstN(seqs, failureSample) {
		t := s.failed[seq]
		key := [2]string{t.class.kind.name, firstChars(t.lastError(), failureChars)}
		i, ok := index[key]
		if !ok {
			i, index[key] = len(groups), len(groups)
			groups = append(groups, store.FailureGroup{Kind: key[0], Error: key[1]})
		}
		groups[i].Count++
		if at := t.last().at.time(); at.After(groups[i].LastAt) {
			groups[i].LastAt = at
		}
	}
	slices.SortFunc(groups, func(a, b store.FailureGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Error, b.Error))
	})
	return firstN(groups, maxFailureGroups)
}

// seriesStep returns the start of the step of the series that a time falls in.
func seriesStep(at instant) time.Time {
	return (at - at%instant(store.SeriesStep/time.Microsecond)).time()
}

// point returns where in the series the point for a time is, or would go.
func (s *Store) point(at instant) (i int, found bool) {
	step := seriesStep(at)
	if last := len(s.series) - 1; last >= 0 && s.series[last].At.Equal(step) {
		return last, true
	}
	return slices.BinarySearchFunc(s.series, step, func(p store.Point, at time.Time) int { return p.At.Compare(at) })
}

// plot adds to the series an attempt that is about to end.
func (s *Store) plot(t *task, to store.State, reason store.Reason) {
	i, found := s.point(s.now)
	if !found {
		s.series = slices.Insert(s.series, i, store.Point{At: seriesStep(s.now)})
	}
	p := &s.series[i]
	p.Lag = max(p.Lag, time.Duration(t.last().at-t.due)*time.Microsecond)
	switch {
	case to == store.Done:
		p.Done++
	case to == store.Failed:
		p.Failed++
	case reason == store.ReasonError, reason == store.ReasonPanic, reason == store.ReasonTimeout, reason == store.ReasonWorkerLost:
		p.Retried++
	}
}
