package memory

import "github.com/sexton/sexton/store"

// watchData is the state of incidents and stored schedules. Its maps are made when they are first written.
type watchData struct {
	incidentOfTask map[string]*store.Incident // current incidents, by the ID of their latest task
}

// noteIncidentEnd is told of each task that ends.
func (s *Store) noteIncidentEnd(*task) {}

// pruneWatchData is the part of Prune that is about incidents.
func (s *Store) pruneWatchData(int) (more bool) { return false }

// eraseWatchData is the part of Erase that is about incidents and schedules. One of key and tenant is set.
func (s *Store) eraseWatchData(_, _ string) {}
