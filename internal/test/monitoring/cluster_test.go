package monitoring

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/internal/test/pgtest"
)

func TestClusterExampleBooksEachPaymentOnceAtItsTenantsHomeWhenANodeIsAdded(t *testing.T) {
	t.Parallel()
	program, pools := build(t, "cluster"), []*pgxpool.Pool{pgtest.Pool(t), pgtest.Pool(t), pgtest.Pool(t)}
	run := func(nodes int, tenants string) *process {
		var urls []string
		for _, pool := range pools[:nodes] {
			urls = append(urls, pool.Config().ConnString())
		}
		return start(t, []string{"NODES=" + strings.Join(urls, " ")}, program, "-tenants", tenants, "-payments", "5")
	}
	first, second := run(2, "10"), run(2, "10")
	first.finish(t)
	second.finish(t)
	run(3, "30").finish(t)

	var booked []string
	for i, pool := range pools {
		var payments, homes, tenants []string
		require.NoError(t, pool.QueryRow(t.Context(), `select array_agg(payment), array_agg(distinct tenant) from cluster.ledger`).Scan(&payments, &tenants))
		require.NoError(t, pools[0].QueryRow(t.Context(), `select array_agg(tenant) from cluster.homes where node = $1`, i).Scan(&homes))
		assert.NotEmpty(t, homes)
		assert.ElementsMatch(t, homes, tenants)
		booked = append(booked, payments...)
	}
	assert.Len(t, booked, 30*5)
}
