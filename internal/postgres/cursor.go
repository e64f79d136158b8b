package postgres

import (
	"context"

	"github.com/sexton/sexton/store"
)

// Board implements [store.Store].
func (s *Store) Board(ctx context.Context, req store.BoardRequest) (store.Board, error) {
	const prefixed = `name >= $1 and starts_with(name, $1)`
	var board store.Board
	err := s.schema.Run(ctx, s.workPool(), Lookup,
		SQL(`select clock_timestamp()`).Into(&board.At),
		Collect(SQL(`select name, holder, token, expires_at from sexton.lease
			where `+prefixed+` and expires_at > clock_timestamp() order by name`, req.Prefix), &board.Leases, leaseColumns),
		Collect(SQL(`select name, version, state from sexton.cursor where `+prefixed+` order by name`, req.Prefix),
			&board.Cursors, func(c *store.Cursor) []any { return []any{&c.Name, &c.Version, &c.State} }))
	return board, err
}

// Advance implements [store.Store].
func (s *Store) Advance(ctx context.Context, req store.AdvanceRequest) error {
	const advance = `
		select moved, case when moved and cardinality($16) > 0 then sexton.enqueue($16, true, false, ` + taskParams + `) end
		from sexton.advance($17, $18, $19, $20, $21, $22, $23::jsonb) moved`
	var moved bool
	return lostUnless(s.write(ctx, s.workPool(), SQL(advance, taskArgs(req.Tasks, positionsByID(req.Tasks),
		req.Cursor.Name, req.Cursor.Version, req.Cursor.State, Micros(req.Keep), req.Fence.Name, req.Fence.Token, toJSON(req.Alert))...).
		Into(&moved, nil)), &moved)
}
