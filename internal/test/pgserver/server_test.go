package pgserver_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/internal/test/pgserver"
	"github.com/sexton/sexton/internal/test/pgtest"
)

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url+"&default_query_exec_mode=exec")
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func run(t *testing.T, conn *pgx.Conn, sql string) {
	t.Helper()
	_, err := conn.Exec(t.Context(), sql)
	require.NoError(t, err)
}

func text(t *testing.T, conn *pgx.Conn, sql string) (s string) {
	t.Helper()
	require.NoError(t, conn.QueryRow(t.Context(), sql).Scan(&s))
	return s
}

func TestServerLifecycle(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := pgtest.Server(t, map[string]string{"sexton.odd": `it's a \ value`})
	url := s.URL("postgres")
	conn := connect(t, url)
	assert.Equal(t, `it's a \ value`, text(t, conn, "SHOW sexton.odd"))
	assert.Equal(t, "UTF8", text(t, conn, "SHOW server_encoding"))
	assert.Equal(t, "127.0.0.1", text(t, conn, "SHOW listen_addresses"))
	assert.Contains(t, url, s.Addr())
	require.NoError(t, exec.Command(s.Bin("pg_dump"), url).Run())
	require.ErrorContains(t, s.Restart(ctx), "it is running")
	data := text(t, conn, "SHOW data_directory")

	// An unlogged table tells the two apart: crash recovery empties it.
	run(t, conn, "CREATE TABLE logged AS SELECT 1; CREATE UNLOGGED TABLE unlogged AS SELECT 1")
	const counts = "SELECT (SELECT count(*) FROM logged) || ' ' || (SELECT count(*) FROM unlogged)"

	s.Halt()
	require.Error(t, conn.Ping(ctx))
	require.NoError(t, s.Restart(ctx))
	conn = connect(t, url)
	assert.Equal(t, "1 1", text(t, conn, counts))

	s.Crash()
	require.Error(t, conn.Ping(ctx))
	require.NoError(t, s.Restart(ctx))
	conn = connect(t, url)
	assert.Equal(t, "1 0", text(t, conn, counts))

	s.Stop()
	require.Error(t, conn.Ping(ctx))
	assert.NoDirExists(t, filepath.Dir(data))
	assert.ErrorContains(t, s.Restart(ctx), "Stop has removed")
}

func TestSynchronousStandbyTakesOver(t *testing.T) {
	t.Parallel()
	primary := pgtest.Server(t, map[string]string{"synchronous_standby_names": "*", "fsync": "off"})
	require.ErrorContains(t, primary.Promote(t.Context()), "recovery is not in progress")
	standby, err := primary.Standby(t.Context())
	require.NoError(t, err)
	t.Cleanup(standby.Stop)

	run(t, connect(t, primary.URL("postgres")), "CREATE TABLE kept AS SELECT 1 AS n")
	primary.Crash()
	conn := connect(t, standby.URL("postgres"))
	assert.Equal(t, "on", text(t, conn, "SHOW transaction_read_only"))

	require.NoError(t, standby.Promote(t.Context()))
	run(t, conn, "INSERT INTO kept VALUES (2)")
	assert.Equal(t, "3", text(t, conn, "SELECT sum(n)::text FROM kept"))
}

func TestBouncerPoolsByTransaction(t *testing.T) {
	t.Parallel()
	s := pgtest.Server(t, map[string]string{"fsync": "off"})
	b := pgtest.Bouncer(t, s)
	direct := connect(t, s.URL("postgres"))
	run(t, direct, "CREATE DATABASE later")
	run(t, direct, "CREATE ROLE app LOGIN")

	first, second := connect(t, b.URL("later")), connect(t, b.URL("later"))
	run(t, first, "BEGIN")
	backend := text(t, first, "SELECT pg_backend_pid()::text")
	run(t, first, "COMMIT")
	assert.Equal(t, backend, text(t, second, "SELECT pg_backend_pid()::text"), "two open clients share a backend")
	assert.Equal(t, "app", text(t, connect(t, b.URL("later")+"&user=app"), "SELECT current_user::text"))

	b.Stop()
	assert.Error(t, first.Ping(t.Context()))
}

func TestFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	pgtest.Server(t, nil).Stop() // skips if there are no binaries

	// The servers' user could not enter t.TempDir.
	tmp, err := os.MkdirTemp("", "sexton-test-")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(tmp) })
	require.NoError(t, os.Chmod(tmp, 0o755))
	t.Setenv("TMPDIR", tmp)

	_, err = pgserver.Start(t.Context(), pgserver.Config{Settings: map[string]string{"no_such_setting": "1"}})
	require.ErrorContains(t, err, "no_such_setting")

	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = pgserver.Start(canceled, pgserver.Config{})
	require.ErrorIs(t, err, context.Canceled)

	t.Setenv(pgserver.BinEnv, tmp)
	_, err = pgserver.Start(t.Context(), pgserver.Config{})
	require.ErrorContains(t, err, pgserver.BinEnv)
	require.NotErrorIs(t, err, pgserver.ErrNotInstalled)

	left, err := os.ReadDir(tmp)
	require.NoError(t, err)
	assert.Empty(t, left)
}
