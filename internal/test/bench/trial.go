package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// trial is one library on a database of its own.
type trial struct {
	*bench
	name     string
	url      string
	pool     *pgxpool.Pool
	lib      library
	observer *pgx.Conn // the benchmark's own connection
	enqueued int
	done     int
}

// each runs fn for each library in turn, on a new database.
func (b *bench) each(fn func(*trial), names ...string) {
	admin := must(pgx.Connect(b.ctx, b.server.URL("postgres")))
	defer admin.Close(b.ctx)
	for _, name := range names {
		if name != ours && !b.peers {
			continue
		}
		must(admin.Exec(b.ctx, `create database bench`))
		t := &trial{bench: b, name: name, url: b.server.URL("bench")}
		t.pool, t.observer = newPool(b.ctx, t.url), must(pgx.Connect(b.ctx, t.url))
		t.lib = newLibrary(name, t.pool)
		t.lib.migrate(b.ctx)
		t.exec(`checkpoint`)
		fn(t)
		t.pool.Close()
		check(t.observer.Close(b.ctx))
		must(admin.Exec(b.ctx, `drop database bench with (force)`))
	}
}

func (t *trial) sexton() *sextonLibrary { return t.lib.(*sextonLibrary) }

func (t *trial) record(what string, value float64) { t.bench.record(what+" "+t.name, value) }

func (t *trial) exec(sql string) { must(t.observer.Exec(t.ctx, sql)) }

func (t *trial) count(sql string) (n int) {
	check(t.observer.QueryRow(t.ctx, sql).Scan(&n))
	return n
}

func (t *trial) wal() int { return t.count(`select (pg_current_wal_insert_lsn() - '0/0')::bigint`) }

func perSecond(n int, d time.Duration) float64 { return float64(n) / d.Seconds() }

// fill enqueues tasks a thousand at a time, and returns the rate.
func (t *trial) fill(n int) float64 {
	began := time.Now()
	for left := n; left > 0; left -= 1000 {
		t.lib.enqueueMany(t.ctx, t.enqueued, min(left, 1000))
		t.enqueued += min(left, 1000)
	}
	rate := perSecond(n, time.Since(began))
	t.exec(`analyze`)
	return rate
}

// fillQuickly is fill for a scenario that times only the drain.
func (t *trial) fillQuickly(n int) float64 {
	if r, ok := t.lib.(*riverLibrary); ok {
		r.copy = true
	}
	return t.fill(n)
}

func noop(context.Context, int64, func(func(pgx.Tx) error) error) error { return nil }

// counted wraps a handler, and closes the channel when it has returned n times.
func counted(n int, h handler) (handler, <-chan struct{}) {
	var ran atomic.Int64
	all := make(chan struct{})
	return func(ctx context.Context, arg int64, complete func(func(pgx.Tx) error) error) error {
		err := h(ctx, arg, complete)
		if ran.Add(1) == int64(n) {
			close(all)
		}
		return err
	}, all
}

func (b *bench) await(c <-chan struct{}) {
	select {
	case <-c:
	case <-b.ctx.Done():
		check(b.ctx.Err())
	}
}

// drain runs n tasks, and returns the rate from Start until the last result is stored.
func (t *trial) drain(n, workers int, h handler) float64 {
	h, handled := counted(n, h)
	began := time.Now()
	stop := t.lib.start(t.ctx, workers, h)
	t.await(handled)
	rate := perSecond(n, t.stored().Sub(began))
	stop()
	t.expectDone(n)
	return rate
}

// stored waits until no task is running, and returns the time at which it asked for that answer.
func (t *trial) stored() time.Time {
	running, _ := t.lib.queries()
	for ; ; time.Sleep(2 * time.Millisecond) {
		if asked := time.Now(); t.count(running) == 0 {
			return asked
		}
	}
}

func (t *trial) expectDone(more int) {
	t.done += more
	_, done := t.lib.queries()
	expect(t.name+": tasks done on their first attempt", t.count(done), t.done)
}

// holdSnapshot opens a transaction that keeps vacuum from removing anything, and returns the function that ends it.
func (t *trial) holdSnapshot() func() {
	conn := must(pgx.Connect(t.ctx, t.url))
	must(conn.Exec(t.ctx, `begin isolation level repeatable read; select pg_current_xact_id()`))
	return func() { check(conn.Close(t.ctx)) }
}
