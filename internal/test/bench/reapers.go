package main

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sexton/sexton"
)

// reapers shows that a hundred instances scan no more than one, and then gives them stuck orders to mend.
func reapers(b *bench) {
	b.each(func(t *trial) {
		const window = 8 * time.Second
		f := newReaperFleet(t)
		for _, size := range []int{1, 100} {
			f.grow(size)
			before := f.scans.Load()
			time.Sleep(window)
			t.record("idle-scans"+strconv.Itoa(size), perSecond(int(f.scans.Load()-before), window))
		}
		t.record("incidents", f.mend(b.size(100_000)))
	}, ours)
}

// fewReapers is the same mending by four instances.
func fewReapers(b *bench) { mendWithFour(b, "incidents4", 100_000) }

// manyIncidents is that with ten times the rows.
func manyIncidents(b *bench) { mendWithFour(b, "incidents4x10", 1_000_000) }

func mendWithFour(b *bench, series string, orders int) {
	b.each(func(t *trial) {
		f := newReaperFleet(t)
		f.grow(4)
		t.record(series, f.mend(b.size(orders)))
	}, ours)
}

type order struct{ ID int64 }

// reaperFleet runs each Reaper on a store and connections of its own, as separate instances would.
type reaperFleet struct {
	*trial
	watch        sexton.Watch[order]
	reapers      []*sexton.Reaper
	pools        []*pgxpool.Pool
	scans, calls atomic.Int64
}

func newReaperFleet(t *trial) *reaperFleet {
	t.exec(`create table orders (id bigint primary key, paid boolean not null default false)`)
	t.exec(`create index on orders (id) where not paid`)
	f, scan := &reaperFleet{trial: t}, sexton.ScanSQL(t.pool, "id", func(o order) int64 { return o.ID }, `select id from orders where not paid`)
	f.watch = sexton.Watch[order]{
		Name: "orders", Every: time.Second, Shards: 16,
		Key: func(o order) string { return strconv.FormatInt(o.ID, 10) },
		Scan: func(ctx context.Context, s sexton.Scan[order]) ([]order, error) {
			f.scans.Add(1)
			return scan(ctx, s)
		},
		Compensate: func(ctx context.Context, task *sexton.Task[order]) error {
			f.calls.Add(1)
			return pgx.BeginFunc(ctx, t.pool, func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, `update orders set paid = true where id = $1`, task.Args.ID)
				return err
			})
		},
	}
	return f
}

// grow starts more Reapers, and gives the shards time to move.
func (f *reaperFleet) grow(size int) {
	for len(f.reapers) < size {
		pool := newPool(f.ctx, f.url)
		r := must(sexton.NewReaper(must(sexton.NewPostgresStore(pool, sexton.PostgresConfig{})), sexton.ReaperConfig{Logger: logger}))
		check(sexton.AddWatch(r, f.watch))
		check(r.Start(f.ctx))
		f.reapers, f.pools = append(f.reapers, r), append(f.pools, pool)
	}
	time.Sleep(6 * time.Second)
}

// mend returns the rate from the moment that n orders get stuck until the last is paid. It then stops the Reapers.
func (f *reaperFleet) mend(n int) float64 {
	began := time.Now()
	must(f.observer.Exec(f.ctx, `insert into orders select generate_series(1, $1::int)`, n))
	for f.calls.Load() < int64(n) || f.count(`select count(*) from orders where not paid`) > 0 {
		check(f.ctx.Err())
		time.Sleep(50 * time.Millisecond)
	}
	rate := perSecond(n, time.Since(began))

	time.Sleep(3 * f.watch.Every) // later scans must find nothing to open
	var stopping sync.WaitGroup
	for i, r := range f.reapers {
		stopping.Go(func() {
			check(r.Stop(f.ctx))
			f.pools[i].Close()
		})
	}
	stopping.Wait()
	expect("incidents opened", int(must(f.sexton().producer.Stats(f.ctx, sexton.StatsRequest{})).Incidents[0].Opened), n)
	expect("incident tasks", f.count(`select count(*) from sexton.task`), n)
	expect("calls of Compensate", int(f.calls.Load()), n)
	return rate
}
