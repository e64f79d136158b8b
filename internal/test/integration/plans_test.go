package integration

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/test/pgtest"
	"github.com/sexton/sexton/store"
)

// newUnattendedDatabase has no autovacuum, which would freshen its statistics and add to its counters.
// It has a server of its own, since a transaction in any other database keeps its dead index entries from being marked.
func newUnattendedDatabase(t *testing.T) database {
	db := connect(t, pgtest.Server(t, map[string]string{"fsync": "off", "autovacuum": "off"}).URL("postgres"))
	require.NoError(t, db.Store.Migrate(t.Context()))
	if db.count(t, `select current_setting('server_version_num')::int`) < 150000 {
		t.Skip("before Postgres 15, its counters arrive when they will")
	}
	return db
}

// tableWork is how much of Sexton's tables and indexes has been read.
type tableWork struct{ buffers, tuples int }

// workDuring measures fn, which must use no connection but the one of db's pool.
func (db database) workDuring(t *testing.T, fn func()) tableWork {
	read := func() (w tableWork) {
		db.exec(t, `select pg_stat_force_next_flush()`)
		require.NoError(t, db.Pool.QueryRow(t.Context(), `select sum(pg_stat_get_blocks_fetched(oid)), sum(pg_stat_get_tuples_returned(oid))
			from pg_class where relnamespace = 'sexton'::regnamespace`).Scan(&w.buffers, &w.tuples))
		return w
	}
	before := read()
	fn()
	after := read()
	return tableWork{after.buffers - before.buffers, after.tuples - before.tuples}
}

func TestStaleStatisticsNeverRunMoreTasksThanWorkers(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s := newScheduler(t, db.Store, sexton.Config{})
	enqueueChores(t, s, 1, "")
	db.exec(t, `analyze sexton.task, sexton.ready, sexton.running, sexton.event`)
	enqueueChores(t, s, 1000, "")
	var running atomic.Int64
	choreWorker(t, db.Store, sexton.Config{Workers: 2}, func(ctx context.Context, task *choreTask) error {
		defer running.Add(-1)
		here, stored := running.Add(1), 0
		if task.Seq%10 == 0 {
			_ = db.Pool.QueryRow(ctx, `select count(*) from sexton.running`).Scan(&stored)
		}
		if here > 2 || stored > 2 {
			t.Errorf("%d handlers and %d tasks are running", here, stored)
		}
		return nil
	})
	awaitChoresDone(t, s, 1001)
}

func TestPlansMadeOnEmptyTablesStayCheapOnFullOnes(t *testing.T) {
	t.Parallel()
	db := newUnattendedDatabase(t)
	one := connect(t, db.urlWith(t, "pool_max_conns", "1", "plan_cache_mode", "force_generic_plan").String())
	s, worker := newScheduler(t, one.Store, sexton.Config{}), newPuppet(t, one.Store, "w")
	db.exec(t, `vacuum analyze sexton.task, sexton.ready, sexton.running, sexton.event`)
	rounds := func() {
		for range 10 {
			enqueueChores(t, s, 10, "")
			outcomes := worker.trade(t, nil, 10)
			require.NoError(t, one.Store.Complete(t.Context(), store.CompleteRequest{Worker: worker.id, Hold: outcomes[0].Hold,
				Write: func(any) ([]byte, error) { return nil, nil }}))
			outcomes[1].Reason, outcomes[1].Delay = store.ReasonSnoozed, time.Hour
			worker.trade(t, outcomes[1:], 0)
		}
	}
	empty := one.workDuring(t, rounds)

	enqueueChores(t, s, 40_000, "", sexton.After(time.Hour))
	enqueueChores(t, s, 10_000, "")
	full := one.workDuring(t, rounds)
	require.Positive(t, empty.tuples)
	require.Less(t, full.buffers, 3*empty.buffers)
	require.Less(t, full.tuples, 10_000, "that is a pass over the backlog")
}

func TestBatchesWithTakenIDsAreNotEachWrittenTwice(t *testing.T) {
	t.Parallel()
	db := newUnattendedDatabase(t)
	one := connect(t, db.urlWith(t, "pool_max_conns", "1").String())
	s := newScheduler(t, one.Store, sexton.Config{})
	taken := chore.With("", sexton.ID("~ sorts last"))
	enqueue(t, s, taken)
	for range 10 {
		enqueue(t, s, chore.With(""))
		_, err := s.EnqueueMany(t.Context(), append(slices.Repeat([]sexton.Spec{chore.With("")}, 100), taken))
		require.NoError(t, err)
	}
	one.exec(t, `select pg_stat_force_next_flush()`)
	require.InDelta(t, 1100, one.count(t, `select pg_stat_get_tuples_inserted('sexton.task'::regclass)`), 90)
}

func TestEveryPruningPassMakesProgressAtABoundedCost(t *testing.T) {
	t.Parallel()
	const expired, pass = 15_000, 500
	db := newUnattendedDatabase(t)
	one := connect(t, db.urlWith(t, "pool_max_conns", "1").String())
	s, worker := newScheduler(t, one.Store, sexton.Config{}), newPuppet(t, one.Store, "w")
	enqueueChores(t, s, expired, "", sexton.Retention(0))
	worker.trade(t, worker.trade(t, nil, expired), 0)
	db.exec(t, `truncate sexton.ready, sexton.running`) // they are empty, but for what a vacuum would have removed

	for left, live := int64(expired), int64(0); left > 0; live += 10 {
		pruning := one.workDuring(t, func() {
			one.exec(t, `set statement_timeout = '1s'`)
			defer one.exec(t, `reset statement_timeout`)
			_, err := one.Store.Prune(t.Context(), store.PruneRequest{Limit: pass})
			require.NoError(t, err)
		})
		before := left
		traffic := one.workDuring(t, func() {
			left = choreCount(t, s).Done - live
			enqueueChores(t, s, 10, "")
			worker.trade(t, worker.trade(t, nil, 10), 0)
		})
		require.Less(t, left, before)
		require.Less(t, pruning.tuples, 20*pass)
		require.Less(t, traffic.tuples, expired/3)
	}
}

func TestOpenSnapshotSlowsNoClaimAndHidesNoLateCommit(t *testing.T) {
	t.Parallel()
	const n = 25_000
	db := newUnattendedDatabase(t)
	snapshot, err := db.Pool.Begin(t.Context())
	require.NoError(t, err)
	defer snapshot.Rollback(t.Context())
	_, err = snapshot.Exec(t.Context(), `set transaction isolation level repeatable read; select 1`)
	require.NoError(t, err)

	// This task takes its place at the head of the lane now, and commits at the end, without a notification.
	mute, err := sexton.NewPostgresStore(db.Pool, sexton.PostgresConfig{DisableNotify: true})
	require.NoError(t, err)
	s := newScheduler(t, mute, sexton.Config{})
	tx, err := db.Pool.Begin(t.Context())
	require.NoError(t, err)
	defer tx.Rollback(t.Context())
	late, err := s.WithTx(tx).Enqueue(t.Context(), chore.With(""))
	require.NoError(t, err)
	enqueueChores(t, s, n, "")

	measured := connect(t, db.urlWith(t, "application_name", "measured").String())
	var ran atomic.Int64
	worker := choreWorker(t, measured.Store, sexton.Config{Workers: 100, PollInterval: time.Hour}, func(context.Context, *choreTask) error {
		ran.Add(1)
		return nil
	})
	await(t, "all have run", func() bool { return ran.Load() >= n })
	require.NoError(t, worker.Stop(t.Context()))
	db.awaitGone(t, "measured")
	require.EqualValues(t, n, ran.Load())
	// Claims that started at the head of the index would read 125 entries for each task.
	entries := db.count(t, `select pg_stat_get_tuples_returned('sexton.ready_by_lane'::regclass)`)
	require.GreaterOrEqual(t, entries, n)
	require.Less(t, entries, 10*n)

	choreWorker(t, measured.Store, sexton.Config{PollInterval: 20 * time.Millisecond}, idleChore)
	ended(t, s, enqueue(t, s, chore.With("")))
	require.NoError(t, tx.Commit(t.Context()))
	require.Equal(t, sexton.Done, ended(t, s, late.ID).State)
}
