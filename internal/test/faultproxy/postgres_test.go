package faultproxy_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/internal/test/pgtest"
)

func TestDroppedReplyHidesARealCommit(t *testing.T) {
	ctx := t.Context()
	server := pgtest.Server(t, map[string]string{"fsync": "off"})
	p := start(t, server.Addr())
	connect := func() *pgx.Conn {
		conn, err := pgx.Connect(ctx, "postgres://postgres@"+p.Addr()+"/postgres?sslmode=prefer")
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close(context.Background()) })
		return conn
	}
	bystander := connect()
	_, err := bystander.Exec(ctx, "CREATE TABLE notes (body text)")
	require.NoError(t, err)
	const insert = "INSERT INTO notes VALUES ($1)"

	done := p.DropReply("commit")
	require.Error(t, pgx.BeginFunc(ctx, connect(), func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, insert, "in a transaction")
		require.NoError(t, err)
		return nil
	}))
	happens(t, done)

	// The request is far longer than one read, and goes on after the marker.
	long := strings.Repeat("x", 1<<20) + "needle" + strings.Repeat("x", 1<<20)
	done = p.DropReply("needle")
	_, err = connect().Exec(ctx, insert, long)
	require.Error(t, err)
	happens(t, done)

	_, err = bystander.Exec(ctx, insert, "a second needle passes")
	require.NoError(t, err)
	var notes int
	require.NoError(t, bystander.QueryRow(ctx, "SELECT count(*) FROM notes").Scan(&notes))
	assert.Equal(t, 3, notes)
}
