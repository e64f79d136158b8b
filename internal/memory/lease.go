package memory

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sexton/sexton/store"
)

// The bounds that the contract puts on what is kept beside the tasks.
const (
	keepAlerts = 7 * 24 * time.Hour
	keepSeries = 24 * time.Hour
	alertChars = 1000
)

func (s *Store) current(l store.Lease) bool { return l.ExpiresAt.After(s.now.time()) }

// fenced reports whether a request's fence is set and does not hold.
func (s *Store) fenced(fence store.Lease) bool {
	l := s.leases[fence.Name]
	return fence.Name != "" && (l.Token != fence.Token || !s.current(l))
}

// Acquire implements [store.Store].
func (s *Store) Acquire(ctx context.Context, req store.AcquireRequest) ([]store.Lease, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()

	var held []store.Lease
	for _, name := range slices.Compact(slices.Sorted(slices.Values(req.Names))) {
		l := s.leases[name]
		if !s.current(l) {
			s.serial++
			l = store.Lease{Name: name, Holder: req.Holder, Token: s.serial}
		}
		if l.Holder == req.Holder {
			l.ExpiresAt = s.now.add(req.TTL).time()
			s.leases[name] = l
			held = append(held, l)
		}
	}
	return held, nil
}

// Release implements [store.Store].
func (s *Store) Release(ctx context.Context, req store.ReleaseRequest) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()

	if s.leases[req.Name].Token == req.Token {
		delete(s.leases, req.Name)
	}
	return nil
}

func (s *Store) alert(a store.Alert) {
	s.serial++
	a.ID, a.At, a.Error = s.serial, s.now.time(), firstChars(a.Error, alertChars)
	s.alerts = append(s.alerts, a)
}

// Alerts implements [store.Store].
func (s *Store) Alerts(ctx context.Context, req store.AlertsRequest) ([]store.Alert, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()

	// Delivered alerts are among the oldest, so the gap is closed from the front.
	for _, id := range slices.Sorted(slices.Values(req.Delivered)) {
		if i, ok := slices.BinarySearchFunc(s.alerts, id, func(a store.Alert, id int64) int { return cmp.Compare(a.ID, id) }); ok {
			copy(s.alerts[1:], s.alerts[:i])
			s.alerts[0] = store.Alert{}
			s.alerts = s.alerts[1:]
		}
	}
	return slices.Clone(firstN(s.alerts, req.Limit)), nil
}

// pruneRecords is the part of Prune that is not about tasks. A lease can go as soon as
// it has ended, because its successor's token does not depend on it.
func (s *Store) pruneRecords(limit int) (more bool) {
	alertsFrom, seriesFrom := s.now.add(-keepAlerts).time(), seriesStep(s.now.add(-keepSeries))
	return cmp.Or(
		pruneMap(s.cursors, limit, func(c cursorState) bool { return c.expires <= s.now }),
		pruneMap(s.leases, limit, func(l store.Lease) bool { return !s.current(l) }),
		pruneMap(s.pauses, limit, s.pauseEnded),
		pruneFront(&s.alerts, limit, func(a store.Alert) bool { return a.At.Before(alertsFrom) }),
		pruneFront(&s.operations, limit, func(o store.Operation) bool { return o.At.Before(s.now.add(-keepOperations).time()) }),
		pruneFront(&s.series, limit, func(p store.Point) bool { return p.At.Before(seriesFrom) }),
	)
}

func pruneMap[K comparable, V any](m map[K]V, limit int, expired func(V) bool) (more bool) {
	for k, v := range m {
		if !expired(v) {
			continue
		}
		if limit--; limit < 0 {
			return true
		}
		delete(m, k)
	}
	return false
}

func pruneFront[V any](s *[]V, limit int, expired func(V) bool) (more bool) {
	for len(*s) > 0 && expired((*s)[0]) {
		if limit--; limit < 0 {
			return true
		}
		clear((*s)[:1])
		*s = (*s)[1:]
	}
	return false
}
