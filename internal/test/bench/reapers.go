package main

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton"
)

type order struct{ ID int64 }

// reapers runs each Reaper on a store and connections of its own, as separate instances would.
func reapers(b *bench) {
	b.each(func(t *trial) {
		const shards, every, window = 16, time.Second, 8 * time.Second
		n := b.size(100_000)
		t.exec(`create table orders (id bigint primary key, paid boolean not null default false)`)
		t.exec(`create index on orders (id) where not paid`)
		var scans, calls atomic.Int64
		scan := sexton.ScanSQL(t.pool, "id", func(o order) int64 { return o.ID }, `select id from orders where not paid`)

		var fleet []*sexton.Reaper
		grow := func(size int) {
			for len(fleet) < size {
				pool := newPool(b.ctx, t.url)
				r := must(sexton.NewReaper(must(sexton.NewPostgresStore(pool, sexton.PostgresConfig{})), sexton.ReaperConfig{Logger: logger}))
				check(sexton.AddWatch(r, sexton.Watch[order]{
					Name: "orders", Every: every, Shards: shards,
					Key: func(o order) string { return figure(float64(o.ID)) },
					Scan: func(ctx context.Context, s sexton.Scan[order]) ([]order, error) {
						scans.Add(1)
						return scan(ctx, s)
					},
					Compensate: func(ctx context.Context, task *sexton.Task[order]) error {
						calls.Add(1)
						return pgx.BeginFunc(ctx, t.pool, func(tx pgx.Tx) error {
							_, err := tx.Exec(ctx, `update orders set paid = true where id = $1`, task.Args.ID)
							return err
						})
					},
				}))
				check(r.Start(b.ctx))
				fleet = append(fleet, r)
			}
		}
		for _, size := range []int{1, 100} {
			grow(size)
			time.Sleep(6 * time.Second) // the shards move
			before := scans.Load()
			time.Sleep(window)
			t.record("idle-scans"+figure(float64(size)), perSecond(int(scans.Load()-before), window))
		}

		began := time.Now()
		must(t.observer.Exec(b.ctx, `insert into orders select generate_series(1, $1::int)`, n))
		for calls.Load() < int64(n) || t.count(`select count(*) from orders where not paid`) > 0 {
			check(b.ctx.Err())
			time.Sleep(250 * time.Millisecond)
		}
		t.record("incidents", perSecond(n, time.Since(began)))
		time.Sleep(3 * every) // later scans must find nothing to open
		var stopping sync.WaitGroup
		for _, r := range fleet {
			stopping.Go(func() { check(r.Stop(b.ctx)) })
		}
		stopping.Wait()
		expect("incidents opened", int(must(t.sexton().producer.Stats(b.ctx, sexton.StatsRequest{})).Incidents[0].Opened), n)
		expect("incident tasks", t.count(`select count(*) from sexton.task`), n)
		expect("calls of Compensate", int(calls.Load()), n)
	}, ours)
}
