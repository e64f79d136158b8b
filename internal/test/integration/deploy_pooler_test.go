package integration

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/test/pgtest"
)

// deployListeners counts the connections that are listening.
const deployListeners = `select count(*) from pg_stat_activity where query like 'listen %' and state = 'idle'`

// deployAdvice counts the lines of a log that name ListenPool.
type deployAdvice struct{ atomic.Int64 }

func (a *deployAdvice) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "ListenPool") {
		a.Add(1)
	}
	return len(line), nil
}

// deployBehindPgBouncer returns a direct connection, and the URL through the pooler.
func deployBehindPgBouncer(t *testing.T) (direct database, url string) {
	server := deployServer(t)
	return deployMigrate(t, server.URL("postgres")), pgtest.Bouncer(t, server).URL("postgres") + "&default_query_exec_mode=exec"
}

func TestSchedulersBehindPgBouncerPollAndSaySo(t *testing.T) {
	t.Parallel()
	direct, url := deployBehindPgBouncer(t)
	var advice deployAdvice
	deployWorker(t, connect(t, url), sexton.Config{PollInterval: 100 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(&advice, nil))})
	deployWorker(t, connect(t, url), sexton.Config{PollInterval: 100 * time.Millisecond})
	load := startDeployLoad(t, connect(t, url))
	load.awaitMore(t, 50)
	load.stop()

	requireEachEnteredOnce(t, direct, load.ids)
	await(t, "the log advises a ListenPool", func() bool { return advice.Load() > 0 })
	require.EqualValues(t, 1, advice.Load())
	require.Zero(t, direct.count(t, deployListeners))
}

func TestListenPoolWakesASchedulerBehindPgBouncer(t *testing.T) {
	t.Parallel()
	direct, url := deployBehindPgBouncer(t)
	cfg := sexton.PostgresConfig{ListenPool: direct.Pool}
	s := deployWorker(t, connectWith(t, url, cfg), sexton.Config{PollInterval: time.Hour, Lease: time.Hour})
	await(t, "the scheduler listens", func() bool { return direct.count(t, deployListeners) == 1 })

	// With no poll due, only a notification can tell of each next task.
	producer := newScheduler(t, connect(t, url).Store, sexton.Config{PollInterval: 50 * time.Millisecond})
	for range 5 {
		require.Equal(t, sexton.Done, ended(t, producer, enqueue(t, producer, deployEntry.With(""))).State)
	}

	require.NoError(t, s.Stop(t.Context()))
	direct.exec(t, `truncate ledger`)
	deployTour(t, connectWith(t, url, cfg))
}

func TestSchedulerListensThroughASessionPooler(t *testing.T) {
	t.Parallel()
	db := deployMigrate(t, pgtest.URL(t))
	var advice deployAdvice
	cfg := unpolled
	cfg.Logger = slog.New(slog.NewTextHandler(&advice, nil))
	deployWorker(t, db.under(t, pgtest.Conditions{PoolerSize: 20, SessionPooler: true}), cfg)
	db.awaitListener(t)

	producer := newScheduler(t, db.Store, sexton.Config{PollInterval: 50 * time.Millisecond})
	for range 3 {
		require.Equal(t, sexton.Done, ended(t, producer, enqueue(t, producer, deployEntry.With(""))).State)
	}
	require.Zero(t, advice.Load())
}

func TestHeartbeatsGoRoundAFullPooler(t *testing.T) {
	t.Parallel()
	const poolerSize = 3
	direct := deployMigrate(t, pgtest.URL(t))
	url := pgtest.Under(t, direct.URL, pgtest.Conditions{PoolerSize: poolerSize}) + "&pool_max_conns=10"
	s := newScheduler(t, connectWith(t, url, sexton.PostgresConfig{ListenPool: direct.Pool}).Store, sexton.Config{Lease: 4 * time.Second})
	var inside atomic.Int64
	finish := make(chan struct{})
	sexton.Register(s, deployEntry, func(ctx context.Context, task *sexton.Task[string]) error {
		return task.Complete(ctx, func(tx pgx.Tx) error {
			inside.Add(1)
			select {
			case <-finish:
			case <-ctx.Done():
			}
			_, err := tx.Exec(ctx, `insert into ledger values ($1)`, task.ID)
			return err
		})
	})
	start(t, s)
	direct.awaitListener(t)
	_, err := s.EnqueueMany(t.Context(), slices.Repeat([]sexton.Spec{deployEntry.With("")}, poolerSize+2))
	require.NoError(t, err)

	await(t, "the pooler is full", func() bool { return inside.Load() >= poolerSize })
	full := direct.text(t, `select now()::text`)
	await(t, "a whole lease has been renewed meanwhile", func() bool {
		return direct.count(t, `select count(*) from sexton.worker where seen_at > $1::text::timestamptz + sexton.micros(lease)`, full) == 1
	})
	close(finish)
	requireEachEnteredOnce(t, direct, nil)
	require.Equal(t, 1, direct.count(t, `select max(attempt) from sexton.tasks`))
}

// A ListenPool was once for listening alone, so a host may have given it no rights, and may expect to work on without it.
func TestLeasesDoNotDependOnAListenPoolThatCannotRenewThem(t *testing.T) {
	t.Parallel()
	db := deployMigrate(t, deployServer(t).URL("postgres"))
	db.exec(t, `create role listener login`)
	work := func(listenPool *pgxpool.Pool, meanwhile func()) {
		s := deployWorker(t, connectWith(t, db.URL, sexton.PostgresConfig{ListenPool: listenPool}), sexton.Config{Lease: 2 * time.Second})
		db.awaitListener(t)
		meanwhile()
		db.awaitHeartbeat(t)
		require.NoError(t, s.Lock(t.Context(), "a", func(context.Context, int64) error { return nil }))
		require.NoError(t, s.Stop(t.Context()))
		await(t, "the listener is gone", func() bool { return db.count(t, deployListeners) == 0 })
	}
	work(connect(t, db.URL+"&user=listener").Pool, func() {})

	far, proxy := db.behindProxy(t)
	work(far.Pool, func() {
		proxy.Refuse(true)
		proxy.Cut()
	})
}

// After a failover the pooler follows the primary, and the direct address may not.
func TestLeasesAreNotRenewedThroughAListenPoolThatLeadsToAStandby(t *testing.T) {
	t.Parallel()
	p := newDeployPair(t)
	db := connectWith(t, p.onPrimary.URL, sexton.PostgresConfig{ListenPool: p.onStandby.Pool, DisableNotify: true})
	deployWorker(t, db, sexton.Config{Lease: 2 * time.Second})
	await(t, "the store has looked at the standby", func() bool {
		return p.onStandby.count(t, `select count(*) from pg_stat_activity where state = 'idle' and query ~ 'has_schema[_]privilege'`) > 0
	})
	db.awaitHeartbeat(t)
}

func (db database) awaitHeartbeat(t *testing.T) {
	t.Helper()
	since := db.text(t, `select now()::text`)
	await(t, "the lease is renewed", func() bool {
		return db.count(t, `select count(*) from sexton.worker where seen_at > $1::text::timestamptz`, since) == 1
	})
}
