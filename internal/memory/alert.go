package memory

import (
	"cmp"
	"context"
	"slices"

	"github.com/sexton/sexton/internal/errtext"
	"github.com/sexton/sexton/store"
)

const alertChars = 1000

// alert is an alert that has not been delivered.
type alert struct {
	store.Alert
	about *lineage
}

func (s *Store) alert(a store.Alert) {
	s.serial++
	a.ID, a.At, a.Error = s.serial, s.now.time(), errtext.FirstChars(a.Error, alertChars)
	about := &lineage{key: a.Key}
	if t := s.byID[a.TaskID]; t != nil {
		about.from = t.lineage()
	}
	s.alerts, s.alerted = append(s.alerts, alert{a, about}), true
}

// Alerts implements [store.Store].
func (s *Store) Alerts(ctx context.Context, req store.AlertsRequest) ([]store.Alert, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()

	// Delivered alerts are among the oldest, so the gap is closed from the front.
	for _, id := range slices.Sorted(slices.Values(req.Delivered)) {
		if i, ok := slices.BinarySearchFunc(s.alerts, id, func(a alert, id int64) int { return cmp.Compare(a.ID, id) }); ok {
			copy(s.alerts[1:], s.alerts[:i])
			s.alerts[0] = alert{}
			s.alerts = s.alerts[1:]
		}
	}
	var undelivered []store.Alert
	for _, a := range firstN(s.alerts, req.Limit) {
		undelivered = append(undelivered, a.Alert)
	}
	return undelivered, nil
}
