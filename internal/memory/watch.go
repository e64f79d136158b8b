package memory

import (
	"slices"

	"github.com/sexton/sexton/store"
)

// watchData is the state of incidents and stored schedules. Its maps are made when they are first written.
type watchData struct {
	incidentOfTask map[string]*store.Incident // current incidents, by the ID of their latest task
	// retained holds the past incidents, and the abandoned ones whose row has recovered, oldest first.
	retained []retainedIncident

	schedules       map[string]*storedSchedule
	dueSchedules    scheduleHeap
	scheduleVersion int64
	scheduleChanged chan struct{} // nil unless someone may be waiting on it
}

// eraseWatchData is the part of Erase that is about incidents and schedules. One of key and tenant is set.
func (s *Store) eraseWatchData(key, tenant string) {
	for _, sc := range s.schedules {
		if key != "" && sc.Key == key || tenant != "" && sc.Tenant == tenant {
			s.removeSchedule(sc)
		}
	}
	if key == "" {
		return
	}
	for _, w := range s.watches {
		if in := w.incidents[key]; in != nil {
			s.dropIncident(in)
		}
		delete(w.past, key)
	}
	s.retained = slices.DeleteFunc(s.retained, func(r retainedIncident) bool { return r.incident.Key == key })
}
