package main

import (
	"context"
	"fmt"
	"log/slog"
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
