package faultproxy_test

import (
	"context"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/internal/test/faultproxy"
)

const patience = 30 * time.Second

// listen stands in for a server, so that a test holds both ends of each connection.
func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func start(t *testing.T, target string) *faultproxy.Proxy {
	t.Helper()
	p, err := faultproxy.Start(target)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

func dial(t *testing.T, p *faultproxy.Proxy) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// open returns the two ends of a connection that has been through start-up.
func open(t *testing.T, p *faultproxy.Proxy, l net.Listener) (client, server net.Conn) {
	t.Helper()
	client = dial(t, p)
	server, err := l.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	passes(t, client, server, encode(t, &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30}))
	passes(t, server, client, ready(t))
	return client, server
}

func encode(t *testing.T, messages ...pgproto3.Message) (data []byte) {
	t.Helper()
	for _, m := range messages {
		var err error
		data, err = m.Encode(data)
		require.NoError(t, err)
	}
	return data
}

func query(t *testing.T, sql string) []byte { return encode(t, &pgproto3.Query{String: sql}) }

func ready(t *testing.T) []byte { return encode(t, &pgproto3.ReadyForQuery{TxStatus: 'I'}) }

func send(t *testing.T, conn net.Conn, data []byte) {
	t.Helper()
	_, err := conn.Write(data)
	require.NoError(t, err)
}

func receives(t *testing.T, conn net.Conn, want []byte) {
	t.Helper()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(patience)))
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func passes(t *testing.T, from, to net.Conn, data []byte) {
	t.Helper()
	send(t, from, data)
	receives(t, to, data)
}

func readFails(t *testing.T, conn net.Conn, wait time.Duration) error {
	t.Helper()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(wait)))
	_, err := conn.Read(make([]byte, 1))
	require.Error(t, err, "data arrived")
	return err
}

func ends(t *testing.T, conn net.Conn) {
	t.Helper()
	require.NotErrorIs(t, readFails(t, conn, patience), os.ErrDeadlineExceeded)
}

func hearsNothing(t *testing.T, conn net.Conn) {
	t.Helper()
	require.ErrorIs(t, readFails(t, conn, 50*time.Millisecond), os.ErrDeadlineExceeded)
}

func happens(t *testing.T, done <-chan struct{}) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	select {
	case <-done:
	case <-ctx.Done():
		require.Fail(t, "no reply was dropped")
	}
}

// The targets are only parsed: nothing is dialed before a client connects.
func TestTargetMustBeLoopback(t *testing.T) {
	p := start(t, listen(t).Addr().String())
	for _, target := range []string{"192.0.2.1:5432", "db.invalid:5432", "0.0.0.0:5432", ":5432", "127.0.0.1", ""} {
		_, err := faultproxy.Start(target)
		assert.ErrorContains(t, err, "not a loopback address", target)
		assert.ErrorContains(t, p.Retarget(target), "not a loopback address", target)
	}
	for _, target := range []string{"localhost:1", "[::1]:1", "127.0.0.2:1"} {
		assert.NoError(t, p.Retarget(target))
	}
}

func TestEitherSideCanHangUp(t *testing.T) {
	l := listen(t)
	p := start(t, l.Addr().String())

	client, server := open(t, p, l)
	send(t, client, query(t, "last words"))
	client.Close()
	receives(t, server, query(t, "last words"))
	ends(t, server)

	client, server = open(t, p, l)
	server.Close()
	ends(t, client)
}

func TestCutAndClose(t *testing.T) {
	l := listen(t)
	p := start(t, l.Addr().String())
	for _, fault := range []func(){p.Cut, p.Close} {
		client, server := open(t, p, l)
		fault()
		ends(t, client)
		ends(t, server)
	}
}

func TestRefuseAndRetargetAffectOnlyNewConnections(t *testing.T) {
	first, second := listen(t), listen(t)
	p := start(t, first.Addr().String())
	client, server := open(t, p, first)

	p.Refuse(true)
	ends(t, dial(t, p))
	p.Refuse(false)
	require.NoError(t, p.Retarget(second.Addr().String()))
	open(t, p, second)

	passes(t, client, server, query(t, "still here"))
}

func TestSilence(t *testing.T) {
	l := listen(t)
	p := start(t, l.Addr().String())
	leavingClient, stayingServer := open(t, p, l)
	stayingClient, leavingServer := open(t, p, l)

	p.Silence()
	send(t, leavingClient, query(t, "lost"))
	leavingClient.Close()
	send(t, leavingServer, ready(t))
	leavingServer.Close()
	open(t, p, l)
	hearsNothing(t, stayingServer)
	hearsNothing(t, stayingClient)

	p.Cut()
	ends(t, stayingServer)
	ends(t, stayingClient)
}

func TestDropReplySparesEarlierReplies(t *testing.T) {
	l := listen(t)
	p := start(t, l.Addr().String())
	client, server := open(t, p, l)

	done := p.DropReply("commit")
	passes(t, client, server, append(query(t, "select"), query(t, "commit")...))
	passes(t, server, client, ready(t))
	send(t, server, encode(t, &pgproto3.DataRow{Values: [][]byte{ready(t)}}))
	hearsNothing(t, client)

	send(t, server, ready(t))
	happens(t, done)
	ends(t, client)
	ends(t, server)
}

func TestDropReplyOutlastsAnImpatientClient(t *testing.T) {
	l := listen(t)
	p := start(t, l.Addr().String())
	client, server := open(t, p, l)

	done := p.DropReply("commit")
	passes(t, client, server, query(t, "commit"))
	client.Close()
	hearsNothing(t, server)
	send(t, server, ready(t))
	happens(t, done)
}
