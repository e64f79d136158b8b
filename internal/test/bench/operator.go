package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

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
		fail, ran := counted(failed, func(_ context.Context, i int64, _ func(func(pgx.Tx) error) error) error {
			return sexton.Permanent(fmt.Errorf("order %d: partner: timeout", i))
		})
		stop := t.lib.start(b.ctx, 2000, fail)
		b.await(ran)
		t.stored()
		stop()

		began := time.Now()
		retried := must(t.sexton().producer.RetryAll(b.ctx, sexton.Filter{Error: "partner: timeout"}))
		t.record("retry-all", perSecond(retried, time.Since(began)))
		expect("tasks retried", retried, failed)
	}, ours)
}
