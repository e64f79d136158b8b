package main

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton"
)

// tenants drains the same tasks with no tenant, and dealt out among 1, 100 and 100,000.
func tenants(b *bench) {
	for _, count := range []int{0, 1, 100, 100_000} {
		b.each(func(t *trial) {
			if among := b.size(count); count > 0 {
				t.sexton().options = func(i int) []sexton.Option { return []sexton.Option{sexton.Tenant(strconv.Itoa(i % among))} }
			}
			n := b.size(200_000)
			t.fill(n)
			t.record("tenants"+strconv.Itoa(count), t.drain(n, 2000, noop))
		}, ours)
	}
}

// fairness counts the tasks of a big tenant that start before the last of 20 small tenants' has ended.
// The big one has 50,000 over 100 keys, and enqueues first.
func fairness(b *bench) {
	b.each(func(t *trial) {
		const small = 20 * 5
		big := b.size(50_000)
		t.sexton().terms = []sexton.HandlerOption{sexton.KeyLimit(1)}
		t.sexton().options = func(i int) []sexton.Option {
			if i < big {
				return []sexton.Option{sexton.Tenant("big"), sexton.Key("big/" + strconv.Itoa(i%100))}
			}
			name := strconv.Itoa((i - big) / 5)
			return []sexton.Option{sexton.Tenant(name), sexton.Key(name)}
		}
		t.fill(big + small)
		var bigRan, smallRan, passed atomic.Int64
		t.drain(big+small, 50, func(_ context.Context, i int64, _ func(func(pgx.Tx) error) error) error {
			if i < int64(big) {
				bigRan.Add(1)
			} else if smallRan.Add(1) == small {
				passed.Store(bigRan.Load())
			}
			return nil
		})
		t.record("big-before-small", float64(passed.Load()))
	}, ours)
}

// newTenant times a new tenant's task from enqueue to start, while 10 workers spend 10 ms on each task of another's backlog.
func newTenant(b *bench) {
	for _, backlog := range []int{1000, 1_000_000} {
		b.each(func(t *trial) {
			t.sexton().options = func(i int) []sexton.Option {
				if i < 0 {
					return []sexton.Option{sexton.Tenant(strconv.Itoa(i))}
				}
				return []sexton.Option{sexton.Tenant("big")}
			}
			t.fill(max(b.size(backlog), 1000))
			started := make(chan struct{})
			defer t.lib.start(b.ctx, 10, func(_ context.Context, i int64, _ func(func(pgx.Tx) error) error) error {
				if i < 0 {
					started <- struct{}{}
				}
				time.Sleep(10 * time.Millisecond)
				return nil
			})()
			const newcomers = 20
			began := time.Now()
			for i := range int64(newcomers) {
				check(t.lib.enqueue(b.ctx, -1-i))
				b.await(started)
			}
			t.record("new-tenant"+strconv.Itoa(backlog), time.Since(began).Seconds()*1000/newcomers)
		}, ours)
	}
}
