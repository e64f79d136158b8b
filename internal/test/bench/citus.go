package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton/internal/test/pgserver"
)

// accountOn finds an account whose shard is on the coordinator, or one whose shard is not.
const accountOn = `
	select min(account) from generate_series(1::bigint, 100) account, pg_dist_placement
	where shardid = get_shard_id_for_distribution_column('spread', account) and (groupid = 0) = %v`

// onCitus is complete on the coordinator of three nodes, with the row in each place that it can be. Citus must be installed.
func onCitus(b *bench) {
	const tables = `create table plain (account bigint, n bigint); create table spread (like plain);`
	write := func(t *trial, series, table string, account int) {
		n, before := b.size(5000), t.count(`select count(*) from `+table)
		t.fillQuickly(n)
		t.record(series, t.drain(n, 100, func(ctx context.Context, n int64, complete func(func(pgx.Tx) error) error) error {
			return complete(func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, `insert into `+table+` values ($1, $2)`, account, n)
				return err
			})
		}))
		expect("ledger rows", t.count(`select count(*) from `+table), before+n)
	}
	b.each(func(t *trial) {
		t.exec(tables)
		write(t, "without-citus", "plain", 1)
	}, ours)

	nodes := must(pgserver.StartCitus(b.ctx, pgserver.Config{Settings: map[string]string{"fsync": "on", "max_connections": "200"}}, 2))
	for _, node := range nodes {
		defer node.Stop()
	}
	t := &trial{bench: b, name: ours, url: nodes[0].URL("postgres")}
	t.pool, t.observer = newPool(b.ctx, t.url), must(pgx.Connect(b.ctx, t.url))
	defer t.pool.Close()
	defer t.observer.Close(b.ctx)
	t.lib = newLibrary(ours, t.pool)
	t.lib.migrate(b.ctx)
	t.exec(tables + `select create_distributed_table('spread', 'account')`)
	write(t, "citus-plain", "plain", 1)
	write(t, "citus-own-node", "spread", t.count(fmt.Sprintf(accountOn, true)))
	write(t, "citus-other-node", "spread", t.count(fmt.Sprintf(accountOn, false)))
}
