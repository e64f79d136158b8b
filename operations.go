package sexton

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

type (
	// Operation is the record of something that an operator did. See [store.Operation] for its fields.
	Operation = store.Operation
	// OperationsRequest selects operations. See [store.OperationsRequest] for its fields.
	OperationsRequest = store.OperationsRequest
)

// Operations returns what operators did in the last 90 days, newest first. The Limit is at most 1,000 and by default 100.
// For the next page, set Before to the Seq of the last.
func (s *Scheduler) Operations(ctx context.Context, req OperationsRequest) ([]Operation, error) {
	err := errors.Join(limit.Text("Scope", string(req.Scope), limit.Name), limit.Text("Name", req.Name, limit.ID), limit.Range("Limit", req.Limit, 0, limit.Page))
	if err = errors.Join(invalid(err), s.needs(store.FeatureOperations, "Operations")); err != nil {
		return nil, err
	}
	req.Limit = cmp.Or(req.Limit, defaultPage)
	operations, err := s.store.Operations(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("sexton: operations: %w", err)
	}
	return operations, nil
}
