package main

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton"
)

// lanes works on tasks that are spread over many kinds and priorities.
func lanes(b *bench) {
	spread := func(n, kinds, priorities int) []sexton.Spec {
		specs := make([]sexton.Spec, n)
		for i := range specs {
			specs[i] = sexton.NewKind[args](strconv.Itoa(i%kinds)).With(args{int64(i)}, sexton.Priority(i/kinds%priorities))
		}
		return specs
	}
	for _, shape := range []struct{ kinds, priorities int }{{1, 1}, {200, 10}} {
		b.each(func(t *trial) {
			n := min(b.size(100_000), 100_000)
			must(t.sexton().producer.EnqueueMany(b.ctx, spread(n, shape.kinds, shape.priorities)))
			h, handled := counted(n, noop)
			t.sexton().more = func(s *sexton.Scheduler) {
				for i := range shape.kinds {
					sexton.Register(s, sexton.NewKind[args](strconv.Itoa(i)), func(ctx context.Context, task *sexton.Task[args]) error {
						return h(ctx, task.Args.N, nil)
					})
				}
			}
			began := time.Now()
			defer t.lib.start(b.ctx, 100, noop)()
			b.await(handled)
			t.record("lanes"+strconv.Itoa(shape.kinds*shape.priorities), perSecond(n, t.stored().Sub(began)))
		}, ours)
	}
	b.each(func(t *trial) {
		specs, began := spread(b.size(20_000), 20, 1000), time.Now()
		must(t.sexton().producer.EnqueueMany(b.ctx, specs))
		t.record("enqueue-lanes", time.Since(began).Seconds()*1000)
	}, ours)
}

// oneKey takes 1,000 tasks, one at a time, from the lines of a key on a database that was never analyzed.
func oneKey(b *bench) {
	for _, line := range []int{10_000, 150_000} {
		b.each(func(t *trial) {
			t.sexton().options = func(int) []sexton.Option { return []sexton.Option{sexton.Key("k")} }
			t.sexton().terms = []sexton.HandlerOption{sexton.KeyLimit(1)}
			t.exec(`alter table sexton.ready set (autovacuum_enabled = off)`)
			for i := 0; i < max(b.size(line), 2000); i += 1000 {
				t.lib.enqueueMany(b.ctx, i, 1000)
			}
			reached := make(chan struct{})
			defer t.lib.start(b.ctx, 100, func(_ context.Context, i int64, _ func(func(pgx.Tx) error) error) error {
				if i == 200 || i == 1200 { // by the first, the line has been set aside
					reached <- struct{}{}
				}
				return nil
			})()
			b.await(reached)
			began := time.Now()
			b.await(reached)
			t.record("one-key"+strconv.Itoa(line), perSecond(1000, time.Since(began)))
		}, ours)
	}
}

// limitedUnderSnapshot drains a kind with limits, with and without a long transaction.
func limitedUnderSnapshot(b *bench) {
	n := b.size(100_000)
	for _, name := range []string{"limited-shorttx", "limited-longtx"} {
		b.each(func(t *trial) {
			t.sexton().options = func(i int) []sexton.Option { return []sexton.Option{sexton.Key(strconv.Itoa(i % (n/20 + 1)))} }
			t.sexton().terms = []sexton.HandlerOption{sexton.GlobalLimit(50), sexton.KeyLimit(1), sexton.RateLimit(1_000_000, time.Second, 1000)}
			t.fill(n)
			if name == "limited-longtx" {
				defer t.holdSnapshot()()
			}
			t.record(name, t.drain(n, 100, noop))
		}, ours)
	}
}
