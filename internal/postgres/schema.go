// Package postgres is the store that keeps tasks in PostgreSQL. Most of its rules are
// in sql/functions; the Go code carries statements to the server, and hints back.
package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Format is the version of the schema that this code reads and writes.
const Format = 2

// sql/functions holds today's definition of each function, view and trigger. Each directory of sql/migrations is
// one format: changes to tables, written by hand, and generated.sql. Files run in the order of their names.
//
//go:embed sql
var sources embed.FS

// GeneratedFile is where a format keeps the Definitions that it was released with. Until then
// there is no such file, and today's run in its place. "go run ./internal/postgres/freeze" writes it.
func GeneratedFile(version int) string {
	return fmt.Sprintf("sql/migrations/%04d/generated.sql", version)
}

// Frozen reports whether a format is released. Format 1 is older than generated files, and has its definitions in those written by hand.
func Frozen(version int) bool {
	_, err := fs.Stat(sources, GeneratedFile(version))
	return err == nil || version < Format
}

// Definitions returns the SQL that brings every function, view and trigger up to date.
func Definitions() string {
	var sql strings.Builder
	for _, name := range sqlFiles("sql/functions") {
		sql.WriteString("\n" + source(name))
	}
	return sql.String()
}

// changes returns the files of a format, joined, for the default schema.
func changes(version int) string {
	generated := GeneratedFile(version)
	names := sqlFiles(path.Dir(generated))
	texts := Column(names, func(name *string) string { return source(*name) })
	if !Frozen(version) {
		at, _ := slices.BinarySearch(names, generated)
		texts = slices.Insert(texts, at, Definitions())
	}
	return "\n" + strings.Join(texts, "\n")
}

func sqlFiles(dir string) []string {
	names, _ := fs.Glob(sources, dir+"/*.sql") // the pattern is well formed
	return names
}

func source(name string) string {
	text, _ := sources.ReadFile(name) // embedded, and just listed
	return string(text)
}

// Schema is the name of a Postgres schema.
type Schema string

var schemaName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,62}$`)

// Check refuses a name that could not stand inside the string literals and function bodies of the SQL.
func (s Schema) Check() error {
	if !schemaName.MatchString(string(s)) || strings.HasPrefix(string(s), "pg_") {
		return fmt.Errorf("schema name %.80q must be 1 to 63 letters, digits, '_' or '-', start with a letter or '_', and not start with pg_", string(s))
	}
	return nil
}

// Qualify rewrites SQL that was written for the default schema.
func (s Schema) Qualify(sql string) string {
	return strings.ReplaceAll(sql, "sexton.", `"`+string(s)+`".`)
}

// Creating the schema needs a right on the whole database, even with IF NOT EXISTS,
// so it is left out where an administrator has already done it.
const preamble = `do $$
begin
    if current_setting('server_encoding') <> 'UTF8' then
        raise 'Sexton needs a database with the UTF8 encoding';
    end if;
    if not exists (select from pg_namespace where nspname = '%[1]s') then
        create schema "%[1]s";
    end if;
end $$;

create table sexton.migration (version integer primary key, applied_at timestamptz not null default now());
`

// Migration returns the SQL that takes the schema to a version from the one before, in one transaction.
func (s Schema) Migration(version int) string {
	var sql strings.Builder
	if version == 1 {
		fmt.Fprintf(&sql, preamble, s)
	}
	sql.WriteString(changes(version))
	fmt.Fprintf(&sql, "\ninsert into sexton.migration (version) values (%d);\n", version)
	return s.Qualify(sql.String())
}

// migrationOnAnyNode is Migration for a server that may be a node of Citus. It turns Citus's copying of DDL off for the transaction.
func (s Schema) migrationOnAnyNode(version int) string {
	return s.Qualify(source("sql/citus.sql")) + s.Migration(version)
}

// Migrate applies the migrations that the database lacks. With none lacking it changes and locks no table.
func (s Schema) Migrate(ctx context.Context, pool *pgxpool.Pool) error {
	for {
		err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted, AccessMode: pgx.ReadWrite},
			func(tx pgx.Tx) error { return s.migrate(ctx, tx) })
		if code(err) != lockNotAvailable {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(time.Second):
		}
	}
}

// migrationLock makes migrations queue up. Its key is the same for all time.
const migrationLock = `pg_advisory_xact_lock(hashtextextended('migrate sexton.', 0))`

// A migration gives way on any other lock, since waiting DDL blocks the enqueues and claims that come after it.
const beginMigration = `
set local statement_timeout = 0;
set local lock_timeout = 0;
set local idle_in_transaction_session_timeout = '30s';
select ` + migrationLock + `;
set local lock_timeout = '200ms';`

func (s Schema) migrate(ctx context.Context, tx pgx.Tx) error {
	const unprepared = pgx.QueryExecModeExec
	if _, err := tx.Exec(ctx, s.Qualify(beginMigration)); err != nil {
		return err
	}
	// The catalog is read as a table, which shows what the last holder of the lock committed.
	var exists bool
	err := tx.QueryRow(ctx, `select exists (select from pg_tables where schemaname = '`+string(s)+`' and tablename = 'migration')`, unprepared).Scan(&exists)
	if err != nil {
		return err
	}
	version := 0
	if exists {
		if err := tx.QueryRow(ctx, s.Qualify(`select max(version) from sexton.migration`), unprepared).Scan(&version); err != nil {
			return err
		}
	}
	for version < Format {
		version++
		if _, err := tx.Exec(ctx, s.migrationOnAnyNode(version)); err != nil {
			return fmt.Errorf("migration %d: %w", version, err)
		}
	}
	// This refuses a later format that shuts this code out.
	_, err = tx.Exec(ctx, s.Qualify(fmt.Sprintf(`select sexton.begin_work(%d, false, false)`, Format)))
	return s.Explain(err)
}
