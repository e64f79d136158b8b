package monitoring

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/ext/prom"
	"github.com/sexton/sexton/internal/test/pgtest"
)

func testShopKilledHalfway(t *testing.T, shop string) {
	ctx, pool := t.Context(), pgtest.Pool(t)
	count := func(query string, args ...any) (n int) {
		t.Helper()
		require.NoError(t, pool.QueryRow(ctx, query, args...).Scan(&n), query)
		return n
	}
	startCopy := func(name string, args ...string) *process {
		return start(t, []string{"DATABASE_URL=" + pool.Config().ConnString(), "PGAPPNAME=" + name}, shop, args...)
	}
	awaitBlocked := func(name string) {
		await(t, name+" is halfway through a Complete", func() bool {
			return count(`select count(*) from pg_stat_activity where datname = current_database()
				and application_name = $1 and wait_event_type = 'Lock' and query like 'insert into shop.ledger%'`, name) > 0
		})
	}

	victim := startCopy("victim", "-listen", "127.0.0.1:0")
	victim.address(t, "http://")
	await(t, "some orders are booked", func() bool { return count(`select count(*) from shop.ledger`) >= 5 })

	// A lock on the ledger holds each copy between its two writes, so the kill lands there however slow the machine is.
	gate, err := pool.Begin(ctx)
	require.NoError(t, err)
	defer gate.Rollback(ctx)
	_, err = gate.Exec(ctx, `lock table shop.ledger in exclusive mode`)
	require.NoError(t, err)
	awaitBlocked("victim")
	first, second := startCopy("first", "-orders", "20"), startCopy("second", "-orders", "20")
	awaitBlocked("first")
	awaitBlocked("second")
	victim.kill()
	require.NoError(t, gate.Rollback(ctx))

	for _, survivor := range []*process{first, second} {
		output, orders := survivor.finish(t), count(`select count(*) from shop.orders`)
		assert.Contains(t, output, fmt.Sprintf("%d orders, %d ledger entries", orders, orders))
	}
	require.Zero(t, count(`select count(*) from pg_index where indrelid = 'shop.ledger'::regclass`), "the ledger has no key")
	assert.Zero(t, count(`select count(*) from shop.orders o where (select count(*) from shop.ledger where order_id = o.id) <> 1`),
		"orders that are not booked exactly once")
	assert.Zero(t, count(`select count(*) from shop.orders o join shop.ledger l on l.order_id = o.id where l.status <> o.status`))
	assert.Zero(t, count(`select count(*) from shop.orders o where (status = 'paid') <> exists (select from sexton.tasks where id = 'receipt-' || o.id)`),
		"a paid order has a receipt, and no other has")
	assert.Positive(t, count(`select count(*) from shop.orders where status = 'abandoned'`))
	assert.Positive(t, count(`select count(*) from sexton.history where reason = 'worker_lost' and id like 'checkout-%'`))
	assert.GreaterOrEqual(t, count(`select count(distinct worker) from sexton.history where reason = 'succeeded' and id like 'checkout-%'`), 2,
		"the copies shared the work")

	t.Run("the counters agree with SQL", func(t *testing.T) { testCountersAgree(t, pool) })
}

// testCountersAgree compares a collector that saw none of the work with the rows that the work left.
func testCountersAgree(t *testing.T, pool *pgxpool.Pool) {
	st, err := sexton.NewPostgresStore(pool, sexton.PostgresConfig{})
	require.NoError(t, err)
	s, err := sexton.NewScheduler(st, sexton.Config{})
	require.NoError(t, err)
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(prom.New(s, prom.Config{Timeout: patience}))
	families, err := registry.Gather()
	require.NoError(t, err)

	got := map[string]map[string]float64{}
	for _, family := range families {
		got[family.GetName()] = map[string]float64{}
		for _, m := range family.GetMetric() {
			var labels string
			for _, label := range m.GetLabel() {
				labels += label.GetValue() + " "
			}
			if value := m.GetCounter().GetValue() + m.GetGauge().GetValue(); value != 0 {
				got[family.GetName()][labels] = value
			}
		}
	}

	const changes = ` from sexton.history h join sexton.tasks t using (id) where `
	for name, query := range map[string]string{
		"sexton_task_enqueued_total":      `kind from sexton.tasks`,
		"sexton_tasks":                    `concat_ws(' ', kind, queue, state) from sexton.tasks`,
		"sexton_task_total":               `kind || ' ' || to_state` + changes + `to_state in ('done', 'failed', 'canceled')`,
		"sexton_task_retry_total":         `kind || ' ' || reason` + changes + `to_state = 'pending' and reason in ('error', 'panic', 'timeout', 'worker_lost')`,
		"sexton_task_recovered_total":     `kind` + changes + `reason = 'worker_lost'`,
		"sexton_incident_abandoned_total": `'stuck-orders' from shop.orders where status = 'abandoned'`,
	} {
		var want map[string]float64
		require.NoError(t, pool.QueryRow(t.Context(), `select json_object_agg(labels || ' ', n) from (
			select labels, count(*) as n from (select `+query+`) r(labels) group by 1) counts`).Scan(&want), name)
		assert.NotEmpty(t, want, name)
		assert.Equal(t, want, got[name], name)
	}
}
