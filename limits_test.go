package sexton_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// noting wraps a handler to note each start, as "name@age".
func (y *yard) noting(starts *diary[string], fn func(context.Context, *yardTask) error) func(context.Context, *yardTask) error {
	return func(ctx context.Context, t *yardTask) error {
		starts.add(t.Args + "@" + y.age().String())
		return fn(ctx, t)
	}
}

func TestKeyKeepsItsOrderThroughARetryAndMovesOnAfterAFailure(t *testing.T) {
	inYard(t, func(y *yard) {
		var starts diary[string]
		for range 2 {
			y.serve(y.store, y.noting(&starts, func(_ context.Context, t *yardTask) error {
				if t.Args == "a" {
					return errors.New("declined")
				}
				return nil
			}), sexton.KeyLimit(1), sexton.Backoff(func(int, error) time.Duration { return time.Minute }))
		}
		y.add("a", sexton.Key("k"), sexton.MaxAttempts(2))
		y.add("b", sexton.Key("k"), sexton.After(2*time.Minute))
		y.add("c", sexton.Key("k"), sexton.Priority(9))
		y.add("other", sexton.Key("j"))
		y.add("keyless")
		y.pass(90 * time.Second)
		y.Equal(sexton.Failed, y.get("a").State)
		y.pass(time.Minute)
		y.Equal([]string{"a@0s", "other@0s", "keyless@0s", "a@1m0s", "b@2m0s", "c@2m0s"}, starts.all())
		y.Equal(1, y.get("c").Attempt)
	})
}

// busyStore counts the claims that are made.
type busyStore struct {
	sexton.Store
	exchanges atomic.Int32
}

func (b *busyStore) Exchange(ctx context.Context, req store.ExchangeRequest) (store.ExchangeResult, error) {
	b.exchanges.Add(1)
	return b.Store.Exchange(ctx, req)
}

func TestWaitingTasksSpendNoAttemptAndCauseNoExtraPolls(t *testing.T) {
	for name, limit := range map[string]sexton.HandlerOption{
		"global": sexton.GlobalLimit(1), "key": sexton.KeyLimit(1), "rate": sexton.RateLimit(1, time.Hour, 1),
	} {
		t.Run(name, func(t *testing.T) {
			inYard(t, func(y *yard) {
				st := &busyStore{Store: y.store}
				y.addMany(200, "", sexton.Key("k"))
				y.serve(st, yardHangs, limit)
				y.pass(time.Minute)
				waiting := y.list(sexton.Filter{State: sexton.Pending})
				y.Len(waiting, 199)
				for _, task := range waiting {
					y.Zero(task.Attempt)
				}
				y.Less(st.exchanges.Load(), int32(70))
			})
		})
	}
}

func TestLongLineBehindOneKeyDoesNotDelayAnother(t *testing.T) {
	inYard(t, func(y *yard) {
		y.addMany(10_000, "", sexton.Key("big"))
		y.add("small", sexton.Key("small"))
		y.serve(y.store, yardHangs, sexton.KeyLimit(1))
		y.Equal(sexton.Running, y.get("small").State)
	})
}

func TestEachDeployObeysItsOwnLimit(t *testing.T) {
	inYard(t, func(y *yard) {
		running := func() int { return len(y.list(sexton.Filter{State: sexton.Running})) }
		y.addMany(100, "")
		y.serve(y.store, yardHangs, sexton.GlobalLimit(2))
		y.Equal(2, running())
		larger := y.serve(y.store, yardHangs, sexton.GlobalLimit(5))
		y.Equal(5, running())
		y.halt(larger)
		y.Equal(2, running())
		y.serve(y.store, yardHangs)
		y.Equal(52, running())
	})
}

func TestRateLimitIsSharedAndAllowsABurst(t *testing.T) {
	inYard(t, func(y *yard) {
		var starts diary[string]
		for range 3 {
			y.serve(y.store, y.noting(&starts, yardSucceeds), sexton.RateLimit(4, time.Second, 2))
		}
		y.addMany(4, "")
		y.pass(time.Minute)
		y.addMany(3, "")
		y.pass(time.Second)
		y.Equal([]string{"@0s", "@0s", "@250ms", "@500ms", "@1m0s", "@1m0s", "@1m0.25s"}, starts.all())
	})
}

func TestSnoozeKindHoldsTheWholeKindOnEveryWorker(t *testing.T) {
	inYard(t, func(y *yard) {
		var starts diary[string]
		for range 2 {
			y.serve(y.store, y.noting(&starts, func(_ context.Context, t *yardTask) error {
				if t.Args == "a" && t.Attempt == 1 {
					return sexton.SnoozeKind(time.Minute)
				}
				return nil
			}))
		}
		y.add("a", sexton.MaxAttempts(1))
		y.add("b")
		y.Equal(time.Minute, y.explains("b", sexton.CausePaused, "snoozed its whole kind").Until.Sub(y.began))
		y.pass(time.Minute)
		y.ElementsMatch([]string{"a@0s", "a@1m0s", "b@1m0s"}, starts.all())
	})
}

func TestPauseOutlivesRestartsAndLetsRunningTasksFinish(t *testing.T) {
	inYard(t, func(y *yard) {
		s := y.serve(y.store, func(context.Context, *yardTask) error { time.Sleep(time.Second); return nil })
		y.add("a")
		y.NoError(y.client.PauseKind(y.ctx, "job"))
		y.NoError(y.client.PauseQueue(y.ctx, "default"))
		y.add("b")
		y.NoError(s.Stop(y.ctx))
		y.Equal(sexton.Done, y.get("a").State)

		y.serve(y.store, yardSucceeds)
		y.NoError(y.client.ResumeQueue(y.ctx, "default"))
		y.pass(time.Minute)
		y.Zero(y.get("b").Attempt)
		y.NoError(y.client.ResumeKind(y.ctx, "job"))
		y.pass(0)
		y.Equal(sexton.Done, y.get("b").State)
		y.ErrorIs(y.client.PauseKind(y.ctx, ""), sexton.ErrInvalid)
	})
}

func TestDebounceRunsTheLatestAndLosesNoneThatComesDuringARun(t *testing.T) {
	inYard(t, func(y *yard) {
		var starts diary[string]
		y.serve(y.store, y.noting(&starts, func(context.Context, *yardTask) error { time.Sleep(time.Minute); return nil }), sexton.KeyLimit(1))
		for _, name := range []string{"a", "b", "c"} {
			y.add(name, sexton.Key("k"), sexton.Debounce(10*time.Second))
			y.pass(8 * time.Second)
		}
		y.pass(6 * time.Second)
		y.add("d", sexton.Key("k"), sexton.Debounce(10*time.Second))
		y.pass(20 * time.Second)
		y.add("e", sexton.Key("k"), sexton.Debounce(10*time.Second))
		y.pass(3 * time.Minute)
		y.Equal([]string{"c@26s", "e@1m26s"}, starts.all())
		y.explains("a", sexton.CauseCanceled, "superseded")
	})
}

func TestResultProgressAndCheckpointAreFenced(t *testing.T) {
	inYard(t, func(y *yard) {
		var late diary[error]
		process := &mortalStore{Store: y.store}
		y.serve(process, func(_ context.Context, t *yardTask) error {
			err := errors.Join(t.SetProgress(y.ctx, 1, 2, "half"), t.SetCheckpoint(y.ctx, "page 7"), t.SetResult("stale"))
			process.dead.Store(true)
			time.Sleep(30 * time.Second)
			process.dead.Store(false)
			late.add(err, t.SetProgress(y.ctx, 0, 0, "stale"), t.SetCheckpoint(y.ctx, "stale"))
			return nil
		})
		y.add("a")
		y.serve(y.store, func(_ context.Context, t *yardTask) error {
			time.Sleep(time.Minute)
			return t.SetResult(t.Checkpoint)
		})
		task, err := y.client.Wait(y.ctx, "a")
		y.NoError(err)
		y.Equal([]error{nil, sexton.ErrLeaseLost, sexton.ErrLeaseLost}, late.all())
		y.Equal([]string{`"page 7"`, `"page 7"`, "half"}, []string{string(task.Result), string(task.Checkpoint), task.Progress.Note})
	})
}
