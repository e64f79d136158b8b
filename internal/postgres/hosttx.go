package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/sexton/sexton/store"
)

// QueryIn runs a statement in the host's transaction, a pgx.Tx or a *sql.Tx, and scans its one row.
// The statement must cast its parameters, and return only types that every driver can scan.
// One that writes must call require_format, which makes the host's commit wait for a standby, and on Citus take two phases.
func (s Schema) QueryIn(ctx context.Context, tx any, statement Statement, dest ...any) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	query := s.Qualify(statement.SQL)
	switch tx := tx.(type) {
	case pgx.Tx:
		return s.Explain(tx.QueryRow(ctx, query, statement.Args...).Scan(dest...))
	case *sql.Tx:
		// Drivers agree on strings and bytes, but not on arrays.
		values, _, err := encode(pgtype.NewMap(), pgx.TextFormatCode, statement.Args)
		if err != nil {
			return err
		}
		args := make([]any, len(values))
		for i, value := range values {
			if raw, ok := statement.Args[i].([]byte); ok && raw != nil {
				args[i] = raw // lib/pq would escape its text form a second time
			} else if value != nil {
				args[i] = string(value)
			}
		}
		return s.Explain(tx.QueryRowContext(ctx, query, args...).Scan(dest...))
	}
	return fmt.Errorf("%w: a transaction of type %T", errors.ErrUnsupported, tx)
}

// beginModes holds what follows BEGIN or SET TRANSACTION for each level that Postgres has.
var beginModes = map[sql.IsolationLevel]string{
	sql.LevelDefault:         "read write",
	sql.LevelReadUncommitted: "read write, isolation level read uncommitted",
	sql.LevelReadCommitted:   "read write, isolation level read committed",
	sql.LevelRepeatableRead:  "read write, isolation level repeatable read",
	sql.LevelSnapshot:        "read write, isolation level repeatable read",
	sql.LevelSerializable:    "read write, isolation level serializable",
}

// txBody does the host's part of a transaction. It returns the statement that must come last. That is written
// as for QueryIn, returns the hints that this process should hear after the commit, and raises an error to stop the commit.
type txBody func(tx any) (last Statement, err error)

// transact runs first, fn and fn's last statement in a transaction, and commits if all succeed.
// With a db, fn gets a *sql.Tx. Without, it gets a pgx.Tx from the host's pool.
func (s *Store) transact(ctx context.Context, db *sql.DB, level sql.IsolationLevel, first string, fn txBody) (err error) {
	mode, ok := beginModes[level]
	if !ok {
		return fmt.Errorf("%w: Postgres has no isolation level %v", store.ErrInvalid, level)
	}
	setup := mode + "; " + s.schema.Qualify(first)
	var hints sql.NullString
	if db == nil {
		err = s.transactPgx(ctx, setup, fn, &hints)
	} else {
		err = s.transactSQL(ctx, db, setup, fn, &hints)
	}
	if err == nil && hints.String != "" {
		s.hear(hints.String)
	}
	return err
}

func (s *Store) transactPgx(ctx context.Context, setup string, fn txBody, hints *sql.NullString) error {
	return use(ctx, s.pool, func(conn *pgxpool.Conn) (err error) {
		var tx pgx.Tx
		if err := bounded(ctx, func(ctx context.Context) (err error) {
			tx, err = conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: "begin " + setup})
			return err
		}); err != nil {
			return s.schema.Explain(err)
		}
		defer func() { _ = bounded(ctx, tx.Rollback) }() // if this fails, pgx closes the connection
		last, err := fn(managedTx{tx})
		if err != nil {
			return err
		}
		standby := s.standby.Load()
		if !standby && tracerOf(conn.Conn()) == nil {
			return s.schema.Explain(bounded(ctx, func(ctx context.Context) error { return s.commitWith(ctx, tx, last, hints) }))
		}
		if err := s.schema.QueryIn(ctx, tx, last, hints); err != nil {
			return err
		}
		commit := func() error { return bounded(ctx, tx.Commit) }
		if !standby {
			return commit()
		}
		if waitCanceled, err := commitWarned(conn.Conn().PgConn(), commit); !waitCanceled {
			return err
		}
		return bounded(ctx, func(ctx context.Context) error { return s.schema.awaitStandby(ctx, conn.Conn()) })
	})
}

// commitWith saves a round trip by sending the last statement and the commit together, which a QueryTracer would not see.
func (s *Store) commitWith(ctx context.Context, tx pgx.Tx, last Statement, hints *sql.NullString) error {
	var batch pgx.Batch
	batch.Queue(s.schema.Qualify(last.SQL), last.Args...).QueryRow(func(row pgx.Row) error { return row.Scan(hints) })
	batch.Queue("commit work") // not the text of the Commit below, whose failure makes pgx prepare that text anew
	if err := tx.SendBatch(ctx, &batch).Close(); err != nil {
		return err
	}
	// A Commit whose context has ended sends nothing, and makes tx refuse any further use.
	ended, cancel := context.WithCancel(ctx)
	cancel()
	_ = tx.Commit(ended)
	return nil
}

func (s *Store) transactSQL(ctx context.Context, db *sql.DB, setup string, fn txBody, hints *sql.NullString) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, "set transaction "+setup); err != nil {
		return s.schema.Explain(err)
	}
	last, err := fn(tx)
	if err != nil {
		return err
	}
	if err := s.schema.QueryIn(ctx, tx, last, hints); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil || !s.standby.Load() {
		return err
	}
	// database/sql hides the server's warnings, so any wait may have been canceled. That the
	// connection still answers afterwards shows that no failover came between the two commits.
	if err := s.schema.Run(ctx, s.recordPool(), Call); err != nil {
		return err
	}
	return conn.PingContext(ctx)
}

// bounded makes one round trip. The wait for a connection and the host's own statements have only ctx's bounds.
func bounded(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	return call(ctx)
}

// managedTx keeps the host from committing its writes without the completion.
type managedTx struct{ pgx.Tx }

var errManaged = errors.New("sexton: Complete ends its own transaction: return nil to commit, or an error to roll back")

func (managedTx) Commit(context.Context) error   { return errManaged }
func (managedTx) Rollback(context.Context) error { return errManaged }
