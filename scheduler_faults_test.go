package sexton_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

func TestTaskMayRunForHoursOnALeaseOfSeconds(t *testing.T) {
	inYard(t, func(y *yard) {
		y.worker(y.store, sexton.Config{}, lasting(2*time.Hour))
		y.Equal("claimed 0s, succeeded 2h0m0s", y.story(y.enqueue("")))
	})
}

func TestCutOffWorkerCancelsItsHandlersInTimeAndThenChangesNothing(t *testing.T) {
	inYard(t, func(y *yard) {
		began, way := time.Now(), &flakyStore{Store: y.store}
		a := y.worker(way, sexton.Config{Name: "a"}, func(ctx context.Context, t *yardTask) error {
			if t.Args == "new" {
				return nil
			}
			<-ctx.Done()
			assert.ErrorIs(y.t, context.Cause(ctx), sexton.ErrLeaseLost)
			assert.Equal(y.t, 10*time.Second, time.Since(began))
			if t.Args == "fail" {
				return sexton.Permanent(errors.New("stale"))
			}
			return nil
		})
		ids := []string{y.enqueue("succeed", sexton.MaxAttempts(1)), y.enqueue("fail", sexton.MaxAttempts(1))}
		way.silent.Store(true)
		y.worker(y.store, sexton.Config{Workers: 2}, lasting(5*time.Minute))
		time.Sleep(20 * time.Second)
		y.ErrorContains(a.Health(y.ctx), "lapsed")

		way.silent.Store(false)
		y.Less(y.ended(y.enqueue("new")).EndedAt.Sub(began), time.Minute)
		y.NoError(a.Health(y.ctx))
		for _, id := range ids {
			y.Equal("claimed 0s, worker_lost 13s, claimed 13s, succeeded 5m13s", y.story(id))
		}
	})
}

func TestOutageForEveryoneLosesNoResultAndLogsLittle(t *testing.T) {
	inYard(t, func(y *yard) {
		way, log := &flakyStore{Store: y.store}, new(logRecorder)
		y.worker(way, sexton.Config{Logger: slog.New(log)}, func(ctx context.Context, t *yardTask) error {
			d, _ := time.ParseDuration(t.Args)
			return lasting(d)(ctx, t)
		})
		quick, slow := y.enqueue("3s", sexton.MaxAttempts(1), sexton.MaxCrashes(1)), y.enqueue("1m", sexton.MaxAttempts(1), sexton.MaxCrashes(1))
		y.start(y.scheduler(way, sexton.Config{}))
		way.down.Store(true)
		time.Sleep(5 * time.Minute)
		way.down.Store(false)
		y.Regexp(`^claimed 0s, succeeded 5m[\d.]+s$`, y.story(quick))
		y.Regexp(`^claimed 0s, interrupted \S+, claimed \S+, succeeded \S+$`, y.story(slow))
		y.Less(len(log.take()), 25)
	})
}

func TestCompleteThatCannotBeginCostsAnAttemptOnlyIfTheStoreIsUp(t *testing.T) {
	inYard(t, func(y *yard) {
		way := &flakyStore{Store: y.store}
		y.worker(way, sexton.Config{}, func(ctx context.Context, t *yardTask) error { return t.Complete(ctx, nil) })
		id := y.enqueue("", sexton.MaxAttempts(1))
		way.down.Store(true)
		time.Sleep(time.Minute)
		way.down.Store(false)
		y.Regexp(`^claimed 0s, interrupted \S+, claimed \S+, error 1m1[2-4]\S+$`, y.story(id))
	})
}

// After a failover that lost the first claim, the Store hands out the same task with the same attempt number.
func TestTaskClaimedTwiceUnderOneAttemptNumberIsSettled(t *testing.T) {
	inYard(t, func(y *yard) {
		id := y.enqueue("")
		var failedOver atomic.Bool
		way := &flakyStore{Store: y.store, onExchange: func(ctx context.Context, req store.ExchangeRequest) (store.ExchangeResult, error) {
			if failedOver.Swap(true) {
				return y.store.Exchange(ctx, req)
			}
			task, err := y.client.Get(ctx, id)
			task.Attempt++
			return store.ExchangeResult{Tasks: []store.Task{task}}, err
		}}
		y.worker(way, sexton.Config{}, lasting(time.Second))
		y.Equal("claimed 0s, succeeded 1s", y.story(id))
	})
}

func TestCancelEndsAHandlerAndFreesItsSlotEvenIfItIsDeaf(t *testing.T) {
	inYard(t, func(y *yard) {
		y.worker(y.store, sexton.Config{Workers: 1}, func(ctx context.Context, t *yardTask) error {
			switch t.Args {
			case "deaf":
				<-y.ctx.Done()
			case "attentive":
				<-ctx.Done()
			}
			return nil
		})
		for what, want := range map[string]string{"attentive": "claimed 0s, succeeded 0s", "deaf": "claimed 2.5s, succeeded 2.5s"} {
			time.Sleep(time.Second + time.Millisecond) // out of the way of the last heartbeat
			id, next := y.enqueue(what), y.enqueue("")
			_, err := y.client.Cancel(y.ctx, id)
			y.NoError(err)
			y.Equal(want, y.story(next))
			y.Equal("claimed 0s, canceled 0s", y.story(id))
		}
	})
}

func TestStopDrainsWhileItKeepsTheLeaseAndClaimsNoMore(t *testing.T) {
	inYard(t, func(y *yard) {
		s := y.worker(y.store, sexton.Config{Workers: 1}, lasting(time.Minute))
		running, waiting := y.enqueue(""), y.enqueue("")
		y.start(y.scheduler(y.store, sexton.Config{})) // would recover it
		y.NoError(s.Stop(y.ctx))
		fleet, err := y.store.Fleet(y.ctx, store.FleetRequest{})
		y.NoError(err)
		y.Len(fleet.Workers, 1)

		time.Sleep(time.Minute)
		y.start(s)
		y.Equal("claimed 0s, succeeded 1m0s", y.story(running))
		y.Equal("claimed 2m0s, succeeded 3m0s", y.story(waiting))
	})
}

func TestStopReturnsAtItsDeadlineWhateverHandlersAndTheStoreDo(t *testing.T) {
	inYard(t, func(y *yard) {
		for _, silent := range []bool{false, true} {
			way, log := &flakyStore{Store: y.store}, new(logRecorder)
			s := y.worker(way, sexton.Config{Logger: slog.New(log)}, func(context.Context, *yardTask) error {
				<-y.ctx.Done()
				return nil
			})
			y.enqueue("")
			way.silent.Store(silent)
			began := time.Now()
			ctx, cancel := context.WithTimeout(y.ctx, 3*time.Second)
			err := s.Stop(ctx)
			cancel()
			y.ErrorIs(err, context.DeadlineExceeded)
			y.ErrorContains(err, map[bool]string{false: "interrupted 1 running", true: "not every outcome was stored"}[silent])
			y.LessOrEqual(time.Since(began), 4500*time.Millisecond)
			y.Contains(log.take(), "ERROR sexton: a handler ignored its canceled context; its slot was freed and its goroutine is leaked")
		}
	})
}

func TestRunInterruptsWhatOutlastsItsDrainTimeout(t *testing.T) {
	inYard(t, func(y *yard) {
		s := y.scheduler(y.store, sexton.Config{DrainTimeout: 5 * time.Second})
		sexton.Register(s, yardJob, lasting(time.Hour))
		id := y.enqueue("", sexton.MaxAttempts(1))
		ctx, cancel := context.WithTimeout(y.ctx, time.Second)
		defer cancel()
		y.NoError(s.Run(ctx))
		y.worker(y.store, sexton.Config{}, lasting(0))
		y.Equal("claimed 0s, interrupted 6s, claimed 6s, succeeded 6s", y.story(id))
	})
}

func TestStopBreaksOffAStartThatHangs(t *testing.T) {
	inYard(t, func(y *yard) {
		way := &flakyStore{Store: y.store}
		way.silent.Store(true)
		s := y.scheduler(way, sexton.Config{})
		started := make(chan error)
		go func() { started <- s.Start(y.ctx) }()
		synctest.Wait()
		y.NoError(s.Stop(y.ctx))
		y.Error(<-started)
		way.silent.Store(false)
		y.start(s)
	})
}
