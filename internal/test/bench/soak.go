package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton"
)

// soak finds the peak rate of enqueueing, working and pruning at once, and then keeps
// up half of it for ten minutes, with a long transaction open for the middle three.
func soak(b *bench) {
	var peak float64
	b.each(func(t *trial) {
		const probe = 30 * time.Second
		load := t.steadyLoad(0)
		time.Sleep(probe / 3)
		before := load.handled.Load()
		time.Sleep(probe * 2 / 3)
		peak = perSecond(int(load.handled.Load()-before), probe*2/3)
		load.stop()
		t.record("soak-peak", peak)
	}, ours)

	b.each(func(t *trial) {
		const steps = 20
		step, load, release := time.Duration(b.size(30_000))*time.Millisecond, t.steadyLoad(peak/2), func() {}
		fmt.Println("\n| Time | Long transaction | Done/s | Backlog | Worst lag, ms | Tasks kept | Tables, MiB | Go heap, MiB |\n|---|---|--:|--:|--:|--:|--:|--:|")
		began, before, ticks := time.Now(), int64(0), time.NewTicker(step)
		for i := 1; i <= steps; i++ {
			<-ticks.C
			handled, open := load.handled.Load(), ""
			if i > 7 && i <= 13 {
				open = "open"
			}
			count := must(t.sexton().producer.Stats(b.ctx, sexton.StatsRequest{})).Counts[0]
			size := t.count(`select sum(pg_total_relation_size(oid))::bigint from pg_class where relnamespace = 'sexton'::regnamespace and relkind = 'r'`)
			fmt.Printf("| %v | %s | %s | %d | %d | %s | %d | %.1f |\n", time.Since(began).Round(time.Second), open, figure(perSecond(int(handled-before), step)),
				count.Pending, time.Duration(load.worstLag.Swap(0)).Milliseconds(), figure(float64(count.Done)), size>>20, heapMiB())
			before = handled
			switch i {
			case 7:
				release = t.holdSnapshot()
			case 13:
				release()
			}
		}
		load.stop()
	}, ours)
}

type load struct {
	handled, worstLag atomic.Int64
	stop              func()
}

// steadyLoad enqueues at a rate, or with 0 as fast as the worker keeps up, and works the tasks.
// Stopping it waits for the backlog, and checks that each task ran once.
func (t *trial) steadyLoad(rate float64) *load {
	const batch = 500
	l, lib := new(load), t.sexton()
	stopWorker := lib.start(t.ctx, 2000, func(_ context.Context, sent int64, _ func(func(pgx.Tx) error) error) error {
		if lag := time.Now().UnixNano() - sent; lag > l.worstLag.Load() {
			l.worstLag.Store(lag)
		}
		l.handled.Add(1)
		return nil
	})
	producing, cancel := context.WithCancel(t.ctx)
	var producer sync.WaitGroup
	producer.Go(func() {
		specs := make([]sexton.Spec, batch)
		for began := time.Now(); producing.Err() == nil; t.enqueued += batch {
			if rate > 0 {
				time.Sleep(time.Until(began.Add(time.Duration(float64(t.enqueued) / rate * float64(time.Second)))))
			}
			for rate == 0 && int64(t.enqueued)-l.handled.Load() > 10*batch {
				time.Sleep(time.Millisecond)
			}
			for i := range specs {
				specs[i] = benchKind.With(args{time.Now().UnixNano()}, sexton.ID(fmt.Sprintf("order-%010d", t.enqueued+i)), sexton.Retention(5*time.Second), sexton.KeepID(0))
			}
			must(lib.producer.EnqueueMany(t.ctx, specs))
		}
	})
	l.stop = func() {
		cancel()
		producer.Wait()
		for l.handled.Load() < int64(t.enqueued) && t.ctx.Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		stopWorker()
		expect("handler calls", int(l.handled.Load()), t.enqueued)
	}
	return l
}
