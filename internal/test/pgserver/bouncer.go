package pgserver

import (
	"context"
	"fmt"
	"strings"
	"syscall"
)

// auth_user lets in the roles that are created after PgBouncer has started.
const bouncerConfig = `[databases]
* = host=%[1]s port=%[2]s

[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
pool_mode = transaction
max_client_conn = 500
auth_type = trust
auth_file = users.txt
auth_user = %[4]s
log_connections = 0
log_disconnections = 0
`

// Bouncer is a PgBouncer in transaction mode, in front of every database of one Server.
type Bouncer struct {
	dir  *workDir
	port port
	proc *process
}

// StartBouncer returns once PgBouncer accepts connections. ctx bounds the start only.
// The error matches [ErrNotInstalled] if there is no pgbouncer to run.
func StartBouncer(ctx context.Context, s *Server) (*Bouncer, error) {
	program, err := findBouncer()
	if err != nil {
		return nil, err
	}
	dir, err := newWorkDir()
	if err != nil {
		return nil, fmt.Errorf("start PgBouncer: %w", err)
	}
	b := &Bouncer{dir: dir}
	err = onFreePort(func(p port) error {
		b.port = p
		return b.launch(ctx, program, s.port)
	})
	if err != nil {
		dir.remove()
		return nil, fmt.Errorf("start PgBouncer: %w", err)
	}
	return b, nil
}

// URL returns the superuser's connection URL for a database. PgBouncer before 1.21 has no
// prepared statements, so a pgx client must also choose a query mode that uses none.
func (b *Bouncer) URL(database string) string { return b.port.url(database) }

// Stop ends PgBouncer and removes its files. It can be repeated.
func (b *Bouncer) Stop() {
	b.proc.end(syscall.SIGKILL)
	b.dir.remove()
}

func (b *Bouncer) launch(ctx context.Context, program string, server port) (err error) {
	if err := b.dir.write("users.txt", fmt.Sprintf("%q \"\"\n", superuser)); err != nil {
		return err
	}
	if err := b.dir.write("pgbouncer.ini", fmt.Sprintf(bouncerConfig, loopback, server, b.port, superuser)); err != nil {
		return err
	}
	ready := func(p *process) bool { return strings.Contains(p.output(), "process up") }
	b.proc, err = b.dir.serve(ctx, syscall.SIGKILL, ready, program, "pgbouncer.ini")
	return err
}
