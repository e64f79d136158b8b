package memory

import (
	"context"
	"slices"

	"github.com/sexton/sexton/store"
)

// addOperation puts an operator's action on record. It sets Seq and At, and sorts a copy of Names.
func (s *Store) addOperation(o store.Operation) {
	s.serial++
	o.Seq, o.At, o.Names = s.serial, s.now.time(), slices.Sorted(slices.Values(o.Names))
	s.operations = append(s.operations, o)
}

// Operations implements [store.Store].
func (s *Store) Operations(ctx context.Context, req store.OperationsRequest) ([]store.Operation, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()

	var found []store.Operation
	for _, o := range slices.Backward(s.operations) {
		if len(found) >= req.Limit {
			break
		}
		if selects(req.Scope, o.Scope) && (req.Name == "" || slices.Contains(o.Names, req.Name)) && (req.Before == 0 || o.Seq < req.Before) {
			o.Names = slices.Clone(o.Names)
			found = append(found, o)
		}
	}
	return found, nil
}
