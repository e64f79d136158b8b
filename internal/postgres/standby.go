package postgres

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// A call must not report success for a write that is on no synchronous standby. Postgres gives two ways to do that:
//
//   - A transaction that only finds its work already done writes nothing, and so waits for no standby.
//     The SQL function await_standby makes it write.
//   - Canceling the wait leaves the commit in place, and the server reports success with a warning.
//     The caller then commits once more: WAL arrives in order, so that commit is on a standby only after the first.

// hasStandby is an SQL expression that is true if commits wait for a standby.
const hasStandby = `current_setting('synchronous_standby_names') <> ''`

// awaitStandby commits until a commit's wait is not canceled. conn must be that of the commit in doubt:
// after a failover, another connection may lead to a server that never got it.
func (s Schema) awaitStandby(ctx context.Context, conn *pgx.Conn) error {
	for {
		if waitCanceled, err := s.pipeline(ctx, conn, Call, nil); !waitCanceled {
			return err
		}
	}
}

// commitWarned runs commit, and reports whether the server sent a warning before it confirmed.
// The notice handler of a host's connection cannot be replaced, so this reads a trace of the protocol.
func commitWarned(conn *pgconn.PgConn, commit func() error) (bool, error) {
	var trace bytes.Buffer
	conn.Frontend().Trace(&trace, pgproto3.TracerOptions{SuppressTimestamps: true})
	err := commit()
	if conn.IsClosed() {
		return false, err // pgx still uses the trace while it closes the connection
	}
	conn.Frontend().Untrace()
	before, _, _ := bytes.Cut(trace.Bytes(), []byte("\tCommandComplete\t"))
	return err == nil && bytes.Contains(before, []byte("\tNoticeResponse\t")), err
}
