package integration

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// countedConn counts what it sends. pgx writes once for each round trip.
type countedConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestCompleteTakesTheRoundTripsOfABareTransaction(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	enqueueChores(t, newScheduler(t, db.Store, sexton.Config{}), 3, "")
	worker := newPuppet(t, db.Store, "w")
	outcomes := worker.trade(t, nil, 3)

	var writes atomic.Int64
	counted := connectWith(t, db.URL, sexton.PostgresConfig{}, func(config *pgxpool.Config) {
		config.MaxConns, config.ShouldPing = 1, func(context.Context, pgxpool.ShouldPingParams) bool { return false }
		config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return countedConn{conn, &writes}, err
		}
	})
	for _, outcome := range outcomes { // the first prepares the statements
		writes.Store(0)
		require.NoError(t, counted.Store.Complete(t.Context(), store.CompleteRequest{Worker: "w", Hold: outcome.Hold, Write: func(tx any) ([]byte, error) {
			_, err := tx.(pgx.Tx).Exec(t.Context(), `select $1::integer`, 1)
			return nil, err
		}}))
	}
	require.EqualValues(t, 3, writes.Load(), "the begin, the host's statement, and the fence with the commit")
}
