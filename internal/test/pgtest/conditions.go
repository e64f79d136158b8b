package pgtest

import (
	"context"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/internal/test/faultproxy"
	"github.com/sexton/sexton/internal/test/pgserver"
)

// Conditions is how a user's database differs from a quiet one on loopback. They can be combined.
type Conditions struct {
	// RoundTrip and BytesPerSecond slow the network. All connections share the bandwidth.
	RoundTrip      time.Duration
	BytesPerSecond int
	// PoolerSize puts a PgBouncer with that many server connections in front of the database.
	// It is in transaction mode, and the URL then chooses pgx's exec mode, unless SessionPooler is set.
	PoolerSize    int
	SessionPooler bool
	// Serializable makes that the database's default, for every connection that is made from now on.
	Serializable bool
}

// Under returns a URL that leads to the same database under the conditions, until the test ends.
func Under(t testing.TB, databaseURL string, c Conditions) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	u, err := url.Parse(databaseURL)
	require.NoError(t, err)

	if c.Serializable {
		conn, err := pgx.Connect(ctx, databaseURL)
		require.NoError(t, err)
		defer func() { _ = conn.Close(ctx) }()
		_, err = conn.Exec(ctx, "alter database "+pgx.Identifier{conn.Config().Database}.Sanitize()+" set default_transaction_isolation = serializable")
		require.NoError(t, err)
	}

	slow, pooled := c.RoundTrip > 0 || c.BytesPerSecond > 0, c.PoolerSize > 0
	if !slow && !pooled {
		return databaseURL
	}
	if !isLoopback(u.Hostname()) {
		t.Skip("only a test server on loopback can be put behind a proxy or a pooler")
	}
	query := u.Query()
	query.Set("sslmode", "disable")
	if pooled {
		bouncer, err := pgserver.StartBouncer(ctx, databaseURL, pgserver.BouncerConfig{PoolSize: c.PoolerSize, SessionMode: c.SessionPooler})
		check(t, err, "")
		t.Cleanup(bouncer.Stop)
		u.Host = bouncer.Addr()
		if !c.SessionPooler {
			query.Set("default_query_exec_mode", "exec")
		}
	}
	if slow {
		proxy, err := faultproxy.Start(u.Host)
		require.NoError(t, err)
		t.Cleanup(proxy.Close)
		proxy.Slow(c.RoundTrip, c.BytesPerSecond)
		u.Host = proxy.Addr()
	}
	u.RawQuery = query.Encode()
	return u.String()
}

// FreezeStatistics keeps autovacuum away from a schema's tables, so that the planner
// goes on believing what it does now. On a new schema, the tables stay never analyzed.
func FreezeStatistics(t testing.TB, pool *pgxpool.Pool, schema string) {
	t.Helper()
	forEachTable(t, pool, schema, "alter table TABLE set (autovacuum_enabled = off);")
}

// Analyze brings a schema's statistics up to date for the last time, so that a burst afterwards makes them stale.
func Analyze(t testing.TB, pool *pgxpool.Pool, schema string) {
	t.Helper()
	FreezeStatistics(t, pool, schema)
	forEachTable(t, pool, schema, "analyze TABLE;")
}

func forEachTable(t testing.TB, pool *pgxpool.Pool, schema, statement string) {
	t.Helper()
	rows, _ := pool.Query(t.Context(), `select format('%I.%I', schemaname, tablename) from pg_tables where schemaname = $1`, schema)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	require.NotEmpty(t, tables, "schema %s has no tables", schema)
	var script strings.Builder
	for _, table := range tables {
		script.WriteString(strings.Replace(statement, "TABLE", table, 1))
	}
	_, err = pool.Exec(t.Context(), script.String())
	require.NoError(t, err)
}
