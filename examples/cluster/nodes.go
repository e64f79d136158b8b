package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sexton/sexton"
)

// node is one server, with a Sexton schema of its own.
type node struct {
	pool  *pgxpool.Pool
	tasks *sexton.Scheduler
}

// cluster is the nodes in a fixed order, to which new ones are added at the end.
type cluster []node

// The ledger has no unique key, on purpose: Task.Complete alone keeps a payment from being booked twice.
// Citus copies a distributed table to its workers, so there they find the schema made.
const schema = `
	do $$ begin
		perform pg_advisory_xact_lock(hashtext('cluster')); -- processes may start together
		if not exists (select from pg_namespace where nspname = 'cluster') then
			create schema cluster;
			create table cluster.homes (tenant text primary key, node integer not null);
			create table cluster.ledger (tenant text not null, payment text not null, cents bigint not null);
			if exists (select from pg_extension where extname = 'citus') then
				perform create_distributed_table('cluster.ledger', 'tenant');
			end if;
		end if;
	end $$`

func connect(ctx context.Context, urls []string) (c cluster, err error) {
	for i, url := range urls {
		n, err := connectNode(ctx, url)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("node %d: %w", i, err), c.close(ctx))
		}
		c = append(c, n)
	}
	return c, nil
}

func connectNode(ctx context.Context, url string) (n node, err error) {
	if n.pool, err = pgxpool.New(ctx, url); err != nil {
		return n, err
	}
	store, err := sexton.NewPostgresStore(n.pool, sexton.PostgresConfig{})
	if err == nil {
		err = store.Migrate(ctx)
	}
	if err == nil {
		_, err = n.pool.Exec(ctx, schema)
	}
	if err == nil {
		n.tasks, err = sexton.NewScheduler(store, sexton.Config{})
	}
	if err != nil {
		n.pool.Close()
	}
	return n, err
}

// home returns a tenant's node. It is chosen once and stored on the first node, so that adding a node moves no tenant.
// It never changes by itself, so a real program would keep the answer in memory.
func (c cluster) home(ctx context.Context, tenant string) (node, error) {
	var i int
	err := c[0].pool.QueryRow(ctx, `
		insert into cluster.homes as h values ($1, (hashtext($1) & 2147483647) % $2)
		on conflict (tenant) do update set node = h.node returning node`, tenant, len(c)).Scan(&i)
	if err != nil {
		return node{}, err
	}
	if i >= len(c) {
		return node{}, fmt.Errorf("the home of %s is node %d, and NODES has only %d", tenant, i, len(c))
	}
	return c[i], nil
}

func (c cluster) close(ctx context.Context) (err error) {
	for _, n := range c {
		err = errors.Join(err, n.tasks.Stop(ctx))
		n.pool.Close()
	}
	return err
}
