package main

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton"
)

// fewReapers is the work of reapers for four instances.
func fewReapers(b *bench) { mendOrders(b, "incidents4", 100_000) }

// manyIncidents is that with ten times the rows.
func manyIncidents(b *bench) { mendOrders(b, "incidents4x10", 1_000_000) }

// mendOrders times four Reapers from the moment that the orders get stuck until the last is paid.
func mendOrders(b *bench, series string, orders int) {
	b.each(func(t *trial) {
		n := b.size(orders)
		t.exec(`create table orders (id bigint primary key, paid boolean not null default false)`)
		t.exec(`create index on orders (id) where not paid`)
		var calls atomic.Int64
		watch := sexton.Watch[order]{
			Name: "orders", Every: time.Second, Shards: 16,
			Key:  func(o order) string { return strconv.FormatInt(o.ID, 10) },
			Scan: sexton.ScanSQL(t.pool, "id", func(o order) int64 { return o.ID }, `select id from orders where not paid`),
			Compensate: func(ctx context.Context, task *sexton.Task[order]) error {
				calls.Add(1)
				return pgx.BeginFunc(ctx, t.pool, func(tx pgx.Tx) error {
					_, err := tx.Exec(ctx, `update orders set paid = true where id = $1`, task.Args.ID)
					return err
				})
			},
		}
		var fleet []*sexton.Reaper
		for range 4 {
			pool := newPool(b.ctx, t.url)
			defer pool.Close()
			r := must(sexton.NewReaper(must(sexton.NewPostgresStore(pool, sexton.PostgresConfig{})), sexton.ReaperConfig{Logger: logger}))
			check(sexton.AddWatch(r, watch))
			check(r.Start(b.ctx))
			fleet = append(fleet, r)
		}
		time.Sleep(6 * time.Second) // the shards move

		began := time.Now()
		must(t.observer.Exec(b.ctx, `insert into orders select generate_series(1, $1::int)`, n))
		for calls.Load() < int64(n) || t.count(`select count(*) from orders where not paid`) > 0 {
			check(b.ctx.Err())
			time.Sleep(50 * time.Millisecond)
		}
		t.record(series, perSecond(n, time.Since(began)))

		var stopping sync.WaitGroup
		for _, r := range fleet {
			stopping.Go(func() { check(r.Stop(b.ctx)) })
		}
		stopping.Wait()
		expect("incidents opened", int(must(t.sexton().producer.Stats(b.ctx, sexton.StatsRequest{})).Incidents[0].Opened), n)
		expect("calls of Compensate", int(calls.Load()), n)
	}, ours)
}
