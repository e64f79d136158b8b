// Package pgtest gives tests a Postgres to run on.
//
// [URL] and [Pool] make a database on a server that the test binary shares. That server is the first of:
//
//  1. the one at SEXTON_TEST_DATABASE_URL, whose role must be allowed to create databases;
//  2. a container, if a Docker engine answers and SEXTON_TEST_POSTGRES_BIN is not set;
//  3. one started from local binaries.
//
// With none of these the tests skip, or fail if the variable CI is set.
//
// Only packages under internal/ may import pgtest, even from their tests.
// Any other would bring testcontainers into the go.sum of every user.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/internal/test/pgserver"
)

// patience bounds each step of setting up and cleaning up, on a machine that may be very busy.
const patience = 2 * time.Minute

// shared is package state because TestMain has no way to hand a value to the tests.
var shared *sharedServer

// Main runs the tests, stops the shared server if one was started, and exits. Call it from TestMain.
func Main(m *testing.M) {
	shared = new(sharedServer)
	code := m.Run()
	shared.close()
	os.Exit(code)
}

// URL returns the URL of a new, empty database on the shared server.
// It is dropped when the test ends, even if connections to it are open.
func URL(t testing.TB) string {
	t.Helper()
	require.NotNil(t, shared, "the package's TestMain must call pgtest.Main")
	check(t, shared.open(), ", or start Docker, or set "+urlEnv+" to the URL of a server where tests may create databases")

	name := "sexton_test_" + strings.ToLower(rand.Text())
	require.NoError(t, shared.exec("CREATE DATABASE "+name+" TEMPLATE template0 ENCODING 'UTF8'"))
	t.Cleanup(func() { assert.NoError(t, shared.exec("DROP DATABASE "+name+" WITH (FORCE)")) })
	return shared.databaseURL(name)
}

// Pool returns a pool with pgx's default settings on a new, empty database. It is closed
// when the test ends, and a connection that was never released fails the test.
func Pool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), URL(t))
	require.NoError(t, err)
	t.Cleanup(func() {
		// Close would wait for ever, and hide which test is at fault.
		released := func() bool { return pool.Stat().AcquiredConns() == 0 }
		if released() || assert.Eventually(t, released, 20*time.Second, 5*time.Millisecond, "a pool connection was never released") {
			pool.Close()
		}
	})
	return pool
}

// Server returns a server from local binaries for this test alone, which may crash it.
// It has Postgres's defaults apart from settings, and is stopped when the test ends.
func Server(t testing.TB, settings map[string]string) *pgserver.Server {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	server, err := pgserver.Start(ctx, pgserver.Config{Settings: settings})
	check(t, err, "")
	t.Cleanup(server.Stop)
	return server
}

// Bouncer returns a PgBouncer in transaction mode in front of server. It is stopped when the test ends.
func Bouncer(t testing.TB, server *pgserver.Server) *pgserver.Bouncer {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	bouncer, err := pgserver.StartBouncer(ctx, server.URL("postgres"), pgserver.BouncerConfig{})
	check(t, err, "")
	t.Cleanup(bouncer.Stop)
	return bouncer
}

// Missing ends a test that needs something this machine lacks; the message should say how to get it.
// The test is skipped, or fails if the variable CI is set, where a skip would pass unnoticed.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// check tells a server that cannot be had here from one that failed to start.
func check(t testing.TB, err error, advice string) {
	t.Helper()
	if errors.Is(err, pgserver.ErrNotInstalled) || errors.Is(err, errors.ErrUnsupported) {
		Missing(t, "%v%s", err, advice)
	}
	require.NoError(t, err)
}
