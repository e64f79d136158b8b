package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sexton/sexton/store"
)

// watchState is the incidents of a watch that has had one.
type watchState struct {
	incidents         map[string]*store.Incident
	opened, abandoned int64
}

// incidentsOf returns a watch's incidents by key. The map is nil if it never had one.
func (s *Store) incidentsOf(watch string) map[string]*store.Incident {
	if w := s.watches[watch]; w != nil {
		return w.incidents
	}
	return nil
}

// taskState returns the state of an incident's task, which is empty if the task was removed.
func (s *Store) taskState(in *store.Incident) (state store.State, live bool) {
	if t := s.byID[in.TaskID]; t != nil {
		return t.state, t.live()
	}
	return "", false
}

// OpenIncidents implements [store.Store].
func (s *Store) OpenIncidents(ctx context.Context, req store.OpenIncidentsRequest) (int, error) {
	if err := s.lock(ctx); err != nil {
		return 0, err
	}
	defer s.unlock()

	if s.fenced(req.Fence) {
		return 0, store.ErrLeaseLost
	}
	if s.watches[req.Watch] == nil && len(req.Findings) > 0 {
		s.watches[req.Watch] = &watchState{incidents: map[string]*store.Incident{}}
	}
	w, now, enqueued := s.watches[req.Watch], s.now.time(), 0
	for i := range req.Findings {
		f := &req.Findings[i]
		in := w.incidents[f.Key]
		// An incident that ended after the rows were read may have cured what they show.
		endedBeforeRead, live := false, false
		if in != nil {
			in.SeenAt = now
			endedBeforeRead = !in.EndedAt.IsZero() && !in.EndedAt.After(req.ReadAt)
			_, live = s.taskState(in)
		}
		switch {
		case in == nil, req.Reopen && !live, endedBeforeRead && in.Status == store.IncidentResolved:
			in = &store.Incident{Watch: req.Watch, Key: f.Key, Budget: req.Budget, OpenedAt: now, SeenAt: now}
			w.incidents[f.Key] = in
			w.opened++
		case endedBeforeRead && in.Status == store.IncidentCompensated:
		default:
			continue
		}
		in.Status, in.EndedAt = store.IncidentOpen, time.Time{}
		in.TaskID, in.Payload = f.Task.ID, slices.Clone(f.Task.Payload)
		if s.add(&f.Task) {
			enqueued++
		}
	}
	return enqueued, nil
}

// StepIncident implements [store.Store].
func (s *Store) StepIncident(ctx context.Context, req store.StepIncidentRequest) (store.Incident, error) {
	if err := s.lock(ctx); err != nil {
		return store.Incident{}, err
	}
	defer s.unlock()

	t, in := s.held(req.Hold), s.incidentsOf(req.Watch)[req.Key]
	switch {
	case t == nil:
		return store.Incident{}, store.ErrLeaseLost
	case in == nil || in.TaskID != t.id:
		return store.Incident{}, store.ErrNotFound
	case in.Status == store.IncidentAbandoned:
	case req.Step == store.StepBegin:
		in.Status = store.IncidentOpen
	case req.Step == store.StepCall:
		if in.Calls >= in.Budget {
			return store.Incident{}, store.ErrLeaseLost
		}
		in.Calls++
	case req.Step == store.StepResolve:
		in.Status = store.IncidentResolved
	case req.Step == store.StepAbandon:
		in.Status = store.IncidentAbandoned
		s.watches[req.Watch].abandoned++
		s.alert(store.Alert{Type: store.AlertIncidentAbandoned, Watch: in.Watch, Key: in.Key, TaskID: t.id, Error: req.Error})
	}
	in.EndedAt = time.Time{}
	return cloneIncident(in), nil
}

// ReviewIncidents implements [store.Store].
func (s *Store) ReviewIncidents(ctx context.Context, req store.ReviewIncidentsRequest) (store.Review, error) {
	if err := s.lock(ctx); err != nil {
		return store.Review{}, err
	}
	defer s.unlock()

	incidents, now := s.incidentsOf(req.Watch), s.now.time()
	for key, in := range incidents {
		state, live := s.taskState(in)
		if live {
			continue
		}
		if in.EndedAt.IsZero() {
			in.EndedAt = now
			switch {
			case in.Status != store.IncidentOpen:
			case state == store.Failed || state == store.Canceled:
				in.Status = store.IncidentHalted
			default:
				in.Status = store.IncidentCompensated
			}
		}
		if !in.EndedAt.After(req.Forget) && in.SeenAt.Before(req.Forget) {
			delete(incidents, key)
		}
	}
	return store.Review{At: now}, nil
}

// Incidents implements [store.Store].
func (s *Store) Incidents(ctx context.Context, req store.IncidentsRequest) ([]store.Incident, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()

	var found []*store.Incident
	consider := func(in *store.Incident) {
		if in != nil && selects(req.Status, in.Status) && (req.After == "" || in.Key > req.After) {
			found = append(found, in)
		}
	}
	if incidents := s.incidentsOf(req.Watch); req.Key != "" {
		consider(incidents[req.Key])
	} else {
		for _, in := range incidents {
			consider(in)
		}
	}
	slices.SortFunc(found, func(a, b *store.Incident) int { return cmp.Compare(a.Key, b.Key) })
	var page []store.Incident
	for _, in := range firstN(found, req.Limit) {
		page = append(page, cloneIncident(in))
	}
	return page, nil
}

func cloneIncident(in *store.Incident) store.Incident {
	out := *in
	out.Payload = slices.Clone(in.Payload)
	return out
}

func (s *Store) incidentCounts() []store.IncidentCount {
	var counts []store.IncidentCount
	for _, name := range slices.Sorted(maps.Keys(s.watches)) {
		w := s.watches[name]
		c := store.IncidentCount{Watch: name, Current: map[store.IncidentStatus]int64{}, Opened: w.opened, Abandoned: w.abandoned}
		for _, in := range w.incidents {
			c.Current[in.Status]++
		}
		counts = append(counts, c)
	}
	return counts
}
