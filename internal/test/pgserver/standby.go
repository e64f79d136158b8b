package pgserver

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/jackc/pgx/v5"
)

// Standby starts a read-only copy of s, and returns once it is streaming. The caller must Stop it.
//
// Replication is asynchronous unless s has synchronous_standby_names set to "*". The standby has the
// settings of s apart from that one, so that its commits wait for nobody once it is promoted.
func (s *Server) Standby(ctx context.Context) (*Server, error) {
	var name string
	standby, err := create(ctx, s.binDir, func(standby *Server) error {
		name = filepath.Base(standby.dir.path)
		err := standby.dir.run(ctx, s.Bin("pg_basebackup"), "--pgdata", standby.dir.join("data"),
			"--dbname", s.URL("postgres")+"&application_name="+name,
			"--write-recovery-conf", "--checkpoint", "fast", "--no-sync")
		if err != nil {
			return err
		}
		return standby.configure("postgresql.auto.conf", map[string]string{"synchronous_standby_names": ""})
	})
	if err != nil {
		return nil, err
	}
	const streaming = `
		SELECT EXISTS (SELECT FROM pg_stat_replication WHERE application_name = $1 AND state = 'streaming')`
	if err := s.await(ctx, streaming, name); err != nil {
		standby.Stop()
		return nil, fmt.Errorf("wait for the standby to stream: %w", err)
	}
	return standby, nil
}

// Promote turns a standby into a primary, and returns once it accepts writes.
func (s *Server) Promote(ctx context.Context) error {
	err := s.await(ctx, "SELECT pg_promote(wait => false)")
	if err == nil {
		err = s.await(ctx, "SELECT NOT pg_is_in_recovery()")
	}
	if err != nil {
		return fmt.Errorf("promote the standby: %w", err)
	}
	return nil
}

// await repeats a query until it returns true.
func (s *Server) await(ctx context.Context, query string, args ...any) error {
	conn, err := pgx.Connect(ctx, s.URL("postgres"))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	return poll(ctx, func() (ok bool, err error) {
		err = conn.QueryRow(ctx, query, args...).Scan(&ok)
		return ok, err
	})
}
