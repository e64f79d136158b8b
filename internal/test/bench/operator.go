package main

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sexton/sexton"
)

// retryAll retries dead letters by their error. The statistics are from before any task failed.
func retryAll(b *bench) {
	b.each(func(t *trial) {
		done, failed := b.size(300_000), b.size(20_000)
		t.fill(done)
		t.drain(done, 2000, noop)
		t.exec(`analyze`)

		t.lib.enqueueMany(b.ctx, done, failed)
		s := must(sexton.NewScheduler(t.sexton().store, sexton.Config{Workers: 2000, Logger: slog.New(slog.DiscardHandler)}))
		sexton.Register(s, benchKind, func(_ context.Context, task *sexton.Task[args]) error {
			return sexton.Permanent(fmt.Errorf("order %d: partner: timeout", task.Args.N))
		})
		check(s.Start(b.ctx))
		for must(s.Count(b.ctx, sexton.Filter{State: sexton.Failed})) < failed {
			time.Sleep(20 * time.Millisecond)
		}
		check(s.Stop(b.ctx))

		began := time.Now()
		retried := must(s.RetryAll(b.ctx, sexton.Filter{Error: "partner: timeout"}))
		t.record("retry-all", perSecond(retried, time.Since(began)))
		expect("tasks retried", retried, failed)
	}, ours)
}

// besideWaits enqueues from 16 goroutines, alone and then beside 5,000 Waits for tasks that never end.
func besideWaits(b *bench) {
	b.each(func(t *trial) {
		waits, n := b.size(5000), b.size(20_000)
		t.fill(waits)
		next := atomic.Int64{}
		next.Store(int64(waits))
		enqueue := func(series string) {
			var all sync.WaitGroup
			began := time.Now()
			for range 16 {
				all.Go(func() {
					for range n / 16 {
						check(t.lib.enqueue(b.ctx, next.Add(1)))
					}
				})
			}
			all.Wait()
			t.record(series, perSecond(n/16*16, time.Since(began)))
		}
		enqueue("no-waits")

		ctx, cancel := context.WithCancel(b.ctx)
		var waiting sync.WaitGroup
		for i := range waits {
			waiting.Go(func() { _, _ = t.sexton().producer.Wait(ctx, "order-"+strconv.Itoa(i)) })
		}
		enqueue("beside-waits")
		cancel()
		waiting.Wait()
	}, ours)
}
