package sexton_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// countCalls counts the calls of the memory store, which tells each subscriber after every one.
func (y *yard) countCalls() *atomic.Int64 {
	calls := new(atomic.Int64)
	_, err := y.store.Open(y.ctx, store.OpenRequest{Idle: func(time.Duration) { calls.Add(1) }})
	y.NoError(err)
	return calls
}

func threeDayWait(y *yard) {
	for range 2 {
		s := y.scheduler(y.store, sexton.Config{OnAlert: func(context.Context, []sexton.Alert) error { return nil }})
		sexton.Register(s, yardJob, func(ctx context.Context, _ *yardTask) error { return sexton.Sleep(ctx, "wait", 72*time.Hour) })
		y.start(s)
	}
	y.add("a")
	task, err := y.client.Wait(y.ctx, "a")
	y.NoError(err)
	y.Equal([]any{sexton.Done, 72 * time.Hour}, []any{task.State, task.EndedAt.Sub(task.CreatedAt)})
}

func TestThreeDayWaitMakesFewCalls(t *testing.T) {
	inYard(t, func(y *yard) {
		calls := y.countCalls()
		threeDayWait(y)
		y.t.Log(calls.Load(), "calls")
		y.Less(calls.Load(), int64(3000), "the loops' usual pace would make over a million")
	})
}

func TestUpkeepIsOnTimeAfterALongRest(t *testing.T) {
	inYard(t, func(y *yard) {
		var alerts diary[time.Duration]
		y.start(y.scheduler(y.store, sexton.Config{OnAlert: func(context.Context, []sexton.Alert) error { alerts.add(y.age()); return nil }}))
		process := &mortalStore{Store: y.store}
		y.serve(process, func(ctx context.Context, t *yardTask) error {
			if t.Args == "crash" {
				time.Sleep(time.Millisecond)
				process.dead.Store(true)
				return yardHangs(ctx, t)
			}
			return nil
		})
		y.add("pruned", sexton.Retention(150*time.Minute))
		y.add("crash", sexton.After(310*time.Minute), sexton.MaxCrashes(1))

		y.pass(150*time.Minute + 6*time.Second)
		_, err := y.client.Get(y.ctx, "pruned")
		y.ErrorIs(err, sexton.ErrPruned)
		y.pass(3 * time.Hour)
		y.Equal(sexton.Failed, y.get("crash").State)
		y.Len(alerts.all(), 1)
		y.InDelta(310*time.Minute+13*time.Second, alerts.all()[0], float64(3*time.Second))
	})
}
