package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

// This file has the scenarios that both libraries run.

func drainMany(b *bench) {
	b.each(func(t *trial) {
		n, before := b.size(200_000), t.wal()
		t.record("enqueue-many", t.fill(n))
		t.record("drain", t.drain(n, 2000, noop))
		t.record("wal", float64(t.wal()-before)/float64(n))
	}, riverTuned, ours)
	b.each(func(t *trial) {
		n := b.size(50_000)
		t.fillQuickly(n)
		t.record("drain", t.drain(n, 2000, noop))
	}, riverDefault)
}

func drainFew(b *bench) {
	b.each(func(t *trial) {
		n := b.size(200_000)
		if t.name == riverDefault {
			n = b.size(3000)
		}
		if rate := t.fillQuickly(n); t.name == riverTuned {
			t.record("enqueue-copy", rate)
		}
		t.record("drain100", t.drain(n, 100, noop))
	}, riverTuned, riverDefault, ours)
}

func enqueueSingly(b *bench) {
	b.each(func(t *trial) {
		var next atomic.Int64
		for _, callers := range []int{64, 1} {
			t.record("enqueue"+strconv.Itoa(callers), enqueueFor(callers, &next, func(n int64) error { return t.lib.enqueue(b.ctx, n) }))
		}
		table := "river_job"
		if t.name == ours {
			table = "sexton.ready"
		}
		expect("tasks stored", t.count(`select count(*) from `+table), int(next.Load()))
	}, riverTuned, riverDefault, ours)
}

// enqueueFor has callers enqueue for two seconds, and returns the rate. next numbers the tasks.
func enqueueFor(callers int, next *atomic.Int64, enqueue func(n int64) error) float64 {
	before, began, errs := next.Load(), time.Now(), make([]error, callers)
	var all sync.WaitGroup
	for i := range callers {
		all.Go(func() {
			for errs[i] == nil && time.Since(began) < 2*time.Second {
				errs[i] = enqueue(next.Add(1))
			}
		})
	}
	all.Wait()
	check(errors.Join(errs...))
	return perSecond(int(next.Load()-before), time.Since(began))
}

func latency(b *bench) {
	b.each(func(t *trial) {
		worker := t.spawn(100, true)
		worker.start()
		worker.read()
		const warmUp = 10
		n, gap := 400, 10*time.Millisecond
		if t.name == riverDefault {
			n, gap = 25, 100*time.Millisecond
		}
		delays := make([]float64, warmUp+n)
		for i := range delays {
			time.Sleep(gap/2 + rand.N(gap))
			check(t.lib.enqueue(b.ctx, time.Now().UnixNano()))
			delays[i] = must(strconv.ParseFloat(worker.read(), 64)) / 1e6
		}
		worker.stop()
		t.expectDone(len(delays))
		delays = slices.Sorted(slices.Values(delays[warmUp:]))
		t.record("latency", delays[n/2])
		t.record("latency-p99", delays[n*99/100])
	}, riverTuned, riverDefault, ours)
}

func longTransaction(b *bench) {
	n := b.size(100_000)
	b.each(func(t *trial) {
		t.fillQuickly(n)
		t.record("shorttx", t.drain(n, 100, noop))
	}, riverTuned, ours)
	b.each(func(t *trial) {
		t.fillQuickly(n)
		defer t.holdSnapshot()()
		t.record("longtx", t.drain(n, 100, noop))
	}, riverTuned, ours)
}

func complete(b *bench) {
	b.each(func(t *trial) {
		n := b.size(15_000)
		t.exec(`create table ledger (n bigint)`)
		t.fillQuickly(n)
		t.record("complete", t.drain(n, 100, func(ctx context.Context, n int64, complete func(func(pgx.Tx) error) error) error {
			return complete(func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, insertRow, n)
				return err
			})
		}))
		expect("ledger rows", t.count(`select count(*) from ledger`), n)
	}, riverTuned, ours)
}

// bare is the host's own transaction of one row, with no task, from as many goroutines as complete has.
func bare(b *bench) {
	b.each(func(t *trial) {
		t.exec(`create table ledger (n bigint)`)
		t.record("bare", enqueueFor(100, new(atomic.Int64), func(n int64) error {
			return pgx.BeginFunc(b.ctx, t.pool, func(tx pgx.Tx) error {
				_, err := tx.Exec(b.ctx, insertRow, n)
				return err
			})
		}))
	}, ours)
}
