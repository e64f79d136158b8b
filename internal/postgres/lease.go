package postgres

import (
	"context"

	"github.com/sexton/sexton/store"
)

func leaseColumns(l *store.Lease) []any { return []any{&l.Name, &l.Holder, &l.Token, &l.ExpiresAt} }

// Acquire implements [store.Store].
func (s *Store) Acquire(ctx context.Context, req store.AcquireRequest) ([]store.Lease, error) {
	// A token is at least the time in microseconds, so that it is new even after a failover that
	// lost the last one. Leases that others hold are left out first, as a conflict would lock them.
	const acquire = `
		with won as (
			insert into sexton.lease as l (name, holder, token, expires_at)
			select distinct wanted collate "C", $2, sexton.unix_micros(moment), moment + sexton.micros($3)
			from unnest($1) wanted, clock_timestamp() moment
			where (select true from sexton.lease where name = wanted and holder <> $2 and expires_at > moment) is null
			order by 1
			on conflict (name) do update set holder = $2, expires_at = excluded.expires_at,
				token = case when l.holder = $2 and l.expires_at > clock_timestamp() then l.token else greatest(l.token + 1, excluded.token) end
			where l.holder = $2 or l.expires_at <= clock_timestamp()
			returning *
		)
		select name, holder, token, expires_at from won order by name`
	var held []store.Lease
	err := s.schema.Run(ctx, s.lockPool(), Write,
		Collect(SQL(acquire, req.Names, req.Holder, req.TTL.Microseconds()), &held, leaseColumns))
	return held, err
}

// Release implements [store.Store].
func (s *Store) Release(ctx context.Context, req store.ReleaseRequest) error {
	return s.schema.Run(ctx, s.lockPool(), Write, SQL(
		`update sexton.lease set expires_at = least(expires_at, clock_timestamp()) where name = $1 and token = $2`, req.Name, req.Token))
}
