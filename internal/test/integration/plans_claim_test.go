package integration

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// claimCase is a way of using claims whose cost for each task must not grow with the backlog.
type claimCase struct {
	terms   store.Handler
	options func(i int) []sexton.Option
}

func numberedBy(option func(string) sexton.Option, among int) func(int) []sexton.Option {
	return func(i int) []sexton.Option { return []sexton.Option{option(strconv.Itoa(i % among))} }
}

var claimCases = map[string]claimCase{
	"one key in order": {store.Handler{KeyLimit: 1}, always(sexton.Key("k"))},
	"one key over many priorities": {store.Handler{KeyLimit: 2}, func(i int) []sexton.Option {
		return []sexton.Option{sexton.Key("k"), sexton.Priority(i % 20)}
	}},
	"one key over many tenants": {store.Handler{KeyLimit: 2}, func(i int) []sexton.Option {
		return []sexton.Option{sexton.Key("k"), sexton.Tenant(strconv.Itoa(i / 4))}
	}},
	"many lanes":              {store.Handler{}, func(i int) []sexton.Option { return []sexton.Option{sexton.Priority(i / 4)} }},
	"one tenant":              {store.Handler{}, always(sexton.Tenant("t"))},
	"a tenant for each task":  {store.Handler{}, numberedBy(sexton.Tenant, 1<<30)},
	"tenants at their limits": {store.Handler{TenantLimit: 1, TenantInterval: time.Microsecond, TenantBurst: 1}, numberedBy(sexton.Tenant, 3)},
	"batches":                 {store.Handler{BatchSize: 5}, always()},
	"batches of one key":      {store.Handler{BatchSize: 5, KeyLimit: 1}, always(sexton.Key("k"))},
}

func TestClaimsCostTheSameWithTenTimesTheBacklog(t *testing.T) {
	t.Parallel()
	db := newUnattendedDatabase(t)
	one := connect(t, db.urlWith(t, "pool_max_conns", "1").String())
	s := newScheduler(t, one.Store, sexton.Config{})
	for _, statistics := range []string{"select 'never analyzed'", "analyze sexton.ready, sexton.turn"} {
		for name, c := range claimCases {
			c.terms.Kind = flowJob.Name()
			var work [2]tableWork
			for i, n := range []int{200, 2000} {
				db.exec(t, `truncate sexton.ready, sexton.turn, sexton.running, sexton.freed`)
				enqueueFlow(t, s, n, c.options)
				db.exec(t, statistics)
				w := newClaimant(t, one.Store, name+statistics+strconv.Itoa(n), c.terms)
				w.work(t, 10, 20) // which sets aside what has to wait
				work[i] = one.workDuring(t, func() { w.work(t, 10, 20) })
			}
			require.Less(t, work[1].buffers, 2*work[0].buffers, "%s: %s: %+v", name, statistics, work)
			require.Less(t, work[1].tuples, 2*work[0].tuples, "%s: %s: %+v", name, statistics, work)
		}
	}
}

func TestFreedKeyBringsBackOnlyWhatItHasRoomFor(t *testing.T) {
	t.Parallel()
	db := newUnattendedDatabase(t)
	one := connect(t, db.urlWith(t, "pool_max_conns", "1").String())
	enqueueFlow(t, newScheduler(t, one.Store, sexton.Config{}), 1000, claimCases["one key over many priorities"].options)
	w := newClaimant(t, one.Store, "w", store.Handler{Kind: flowJob.Name(), KeyLimit: 2})
	w.work(t, 10, 2)
	updated := func() int {
		one.exec(t, `select pg_stat_force_next_flush()`)
		return one.count(t, `select pg_stat_get_tuples_updated('sexton.ready'::regclass)`)
	}
	before := updated()
	w.work(t, 10, 100)
	require.GreaterOrEqual(t, updated()-before, 100)
	require.Less(t, updated()-before, 300, "an offer from each lane would make it 4,000")
}

func TestIdlePollCostsTheSameWithMoreQueues(t *testing.T) {
	t.Parallel()
	db := newUnattendedDatabase(t)
	one := connect(t, db.urlWith(t, "pool_max_conns", "1").String())
	enqueueChores(t, newScheduler(t, one.Store, sexton.Config{}), 1, "", sexton.After(time.Hour))
	handlers := []store.Handler{{Kind: chore.Name()}}
	for i := range 50 {
		handlers = append(handlers, store.Handler{Kind: strconv.Itoa(i)})
	}
	w := newClaimant(t, one.Store, "w", handlers...)
	poll := func() {
		w.req.Poll = true
		w.claim(t, 1)
	}
	poll()
	few := one.workDuring(t, poll)
	for i := range 50 {
		w.req.Queues[strconv.Itoa(i)] = 1
	}
	require.Positive(t, few.buffers)
	require.Less(t, one.workDuring(t, poll).buffers, 2*few.buffers)
}

func TestOpenSnapshotSlowsNoClaimUnderLimits(t *testing.T) {
	t.Parallel()
	db := newUnattendedDatabase(t)
	snapshot, err := db.Pool.Begin(t.Context())
	require.NoError(t, err)
	defer snapshot.Rollback(t.Context())
	_, err = snapshot.Exec(t.Context(), `set transaction isolation level repeatable read; select pg_current_xact_id()`)
	require.NoError(t, err)

	one := connect(t, db.urlWith(t, "pool_max_conns", "1").String())
	enqueueFlow(t, newScheduler(t, one.Store, sexton.Config{}), 3500, numberedBy(sexton.Tenant, 2))
	w := newClaimant(t, one.Store, "w", store.Handler{Kind: flowJob.Name(), GlobalLimit: 50, TenantLimit: 1000, Interval: time.Microsecond, Burst: 1000})
	read := func() int {
		w.req.Poll = true
		w.claim(t, 50)
		count := func() int {
			one.exec(t, `select pg_stat_force_next_flush()`)
			return one.count(t, `select sum(pg_stat_get_tuples_returned(('sexton.' || name)::regclass))
				from unnest('{running_by_kind,running_by_tenant,bucket_pkey,ready_by_lane,turn_by_lane}'::text[]) name`)
		}
		before := count()
		w.work(t, 50, 150)
		return count() - before
	}
	early := read()
	w.work(t, 50, 3000)
	require.Less(t, read(), 2*early)
}
