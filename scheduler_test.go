package sexton_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

func TestAnHourOfRetriesPassesInABubble(t *testing.T) {
	withErrands(t, func(r errandRig) {
		r.worker(r.store, sexton.Config{}, func(context.Context, *errandTask) error { return errors.New("not yet") })
		task := r.ended(r.add("", sexton.MaxAttempts(14)))
		require.Equal(r, []any{sexton.Failed, 14, "not yet"}, []any{task.State, task.Failures, task.LastError})
		require.Greater(r, task.EndedAt.Sub(task.CreatedAt), time.Hour)

		events, err := r.desk.History(r.Context(), task.ID)
		require.NoError(r, err)
		for i := range 13 {
			full, waited := min(time.Second<<i, time.Hour), events[2*i+3].At.Sub(events[2*i+2].At)
			require.InDelta(r, full*7/8, waited, float64(full/8+time.Millisecond), "the wait after failure %d", i+1)
		}
	})
}

func TestWhatAHandlerReturnsDecidesWhatComesNext(t *testing.T) {
	withErrands(t, func(r errandRig) {
		r.worker(r.store, sexton.Config{PollInterval: time.Hour}, func(ctx context.Context, t *errandTask) error {
			switch t.Args {
			case "error":
				return errors.New("again")
			case "permanent":
				return fmt.Errorf("wrapped: %w", sexton.Permanent(errors.New("never")))
			case "snooze":
				if t.Attempt <= 3 {
					return fmt.Errorf("wrapped: %w", sexton.Snooze(time.Minute))
				}
			case "slow":
				<-ctx.Done()
				return sexton.Permanent(ctx.Err()) // a timeout is not the task's own verdict
			case "just in time":
				<-ctx.Done()
			}
			return sexton.Permanent(nil)
		}, sexton.Timeout(5*time.Second), sexton.Backoff(func(attempt int, _ error) time.Duration { return time.Duration(attempt) * 10 * time.Second }))

		for what, want := range map[string]string{
			"error":        "claimed 0s, error 0s, claimed 10s, error 10s, claimed 30s, error 30s",
			"permanent":    "claimed 0s, permanent 0s",
			"snooze":       "claimed 0s, snoozed 0s, claimed 1m0s, snoozed 1m0s, claimed 2m0s, snoozed 2m0s, claimed 3m0s, succeeded 3m0s",
			"slow":         "claimed 0s, timeout 5s, claimed 15s, timeout 20s, claimed 40s, timeout 45s",
			"just in time": "claimed 0s, succeeded 5s",
		} {
			assert.Equal(r, want, r.story(r.add(what, sexton.MaxAttempts(3))), what)
		}
		assert.Equal(r, "claimed 1m30s, succeeded 1m30s", r.story(r.add("", sexton.After(90*time.Second))))
		assert.Equal(r, "claimed 7s, succeeded 7s", r.story(r.add("", sexton.At(time.Now().Add(7*time.Second)))))
	})
}

func TestHigherPriorityRunsFirstAndEqualOnesInOrder(t *testing.T) {
	withErrands(t, func(r errandRig) {
		last := r.add("e", sexton.Priority(-1))
		r.add("c")
		r.add("b", sexton.Priority(1))
		r.add("d")
		r.add("a", sexton.Priority(1000))
		var order string
		r.worker(r.store, sexton.Config{Workers: 1}, func(_ context.Context, t *errandTask) error {
			order += t.Args
			return nil
		})
		r.ended(last)
		require.Equal(r, "abcde", order)
	})
}

func TestQueueThatIsNotServedWaitsForAnotherProcess(t *testing.T) {
	withErrands(t, func(r errandRig) {
		r.worker(r.store, sexton.Config{Queues: map[string]int{"default": 0, "mine": 1}}, errandFor(0))
		left, unknown, mine := r.add(""), r.add("", sexton.Queue("other")), r.add("", sexton.Queue("mine"))
		time.Sleep(time.Minute)
		r.worker(r.store, sexton.Config{Queues: map[string]int{"other": 1}}, errandFor(0))
		require.Equal(r, "claimed 0s, succeeded 0s", r.story(mine))
		require.Equal(r, "claimed 1m0s, succeeded 1m0s", r.story(left))
		require.Equal(r, "claimed 1m0s, succeeded 1m0s", r.story(unknown))
	})
}

// No poll falls in this test, so a wake-up or a slot that is lost shows as a task that waits for one.
func TestRoomIsNeitherExceededNorLostOverASlowAndFailingStore(t *testing.T) {
	withErrands(t, func(r errandRig) {
		st := &shakyStore{Store: r.store, onExchange: func(ctx context.Context, req store.ExchangeRequest) (store.ExchangeResult, error) {
			time.Sleep(rand.N(10 * time.Millisecond))
			result, err := r.store.Exchange(ctx, req)
			time.Sleep(rand.N(10 * time.Millisecond))
			if rand.N(10) == 0 {
				return store.ExchangeResult{}, errors.New("the reply was lost")
			}
			return result, err
		}}
		var mu sync.Mutex
		running, peak, runs := map[string]int{}, map[string]int{}, map[string]int{}
		track := func(t *errandTask, change int) {
			mu.Lock()
			defer mu.Unlock()
			runs[t.ID] += max(change, 0)
			for _, room := range []string{t.Queue, t.Kind} {
				running[room] += change
				peak[room] = max(peak[room], running[room])
			}
		}
		handler := func(_ context.Context, t *errandTask) error {
			track(t, +1)
			defer track(t, -1)
			if t.Args == "long" {
				time.Sleep(time.Second)
			}
			time.Sleep(rand.N(20 * time.Millisecond))
			return nil
		}
		narrow := sexton.NewKind[string]("narrow")
		s := r.scheduler(st, sexton.Config{Workers: 5, Queues: map[string]int{"side": 3}, PollInterval: 24 * time.Hour})
		sexton.Register(s, errand, handler)
		sexton.Register(s, narrow, handler, sexton.Concurrency(2))
		r.start(s)

		for _, what := range []string{"", "", "", "", "long"} {
			var ids []string
			for range 100 {
				kind, queue := []sexton.Kind[string]{errand, narrow}[rand.N(2)], []string{"default", "side"}[rand.N(2)]
				receipt, err := s.Enqueue(r.Context(), kind.With(what, sexton.Queue(queue)))
				require.NoError(r, err)
				ids = append(ids, receipt.ID)
				time.Sleep(rand.N(15 * time.Millisecond))
			}
			for _, id := range ids {
				r.ended(id)
				mu.Lock()
				assert.Equal(r, 1, runs[id])
				mu.Unlock()
			}
			mu.Lock()
			assert.True(r, peak["default"] <= 5 && peak["side"] <= 3 && peak["narrow"] <= 2, peak)
			if what == "long" {
				assert.Equal(r, []int{5, 3, 2}, []int{peak["default"], peak["side"], peak["narrow"]})
			}
			clear(peak)
			mu.Unlock()
		}
	})
}

func TestWhatHappensDuringAnExchangeWaitsForNoPoll(t *testing.T) {
	withErrands(t, func(r errandRig) {
		slow := &shakyStore{Store: r.store, onExchange: func(ctx context.Context, req store.ExchangeRequest) (store.ExchangeResult, error) {
			defer time.Sleep(time.Second)
			return r.store.Exchange(ctx, req)
		}}
		narrow := sexton.NewKind[string]("narrow")
		s := r.scheduler(slow, sexton.Config{Workers: 1, Queues: map[string]int{"side": 1}, PollInterval: time.Hour})
		sexton.Register(s, errand, errandFor(time.Minute))
		sexton.Register(s, narrow, errandFor(0), sexton.Concurrency(1))
		r.start(s)
		first := r.add("") // the first exchange has all the room, and has found nothing

		// The next exchange gets the kind's room, and the one after it the room that the first task leaves in the queue.
		time.Sleep(61500 * time.Millisecond)
		second, err := s.Enqueue(r.Context(), narrow.With(""))
		require.NoError(r, err)
		require.Equal(r, "claimed 1s, succeeded 1m2s", r.story(first))
		require.Equal(r, "claimed 1.5s, succeeded 2.5s", r.story(second.ID))
	})
}

func TestLargeResultsAreSettledInSeveralExchanges(t *testing.T) {
	withErrands(t, func(r errandRig) {
		st := &shakyStore{Store: r.store, onExchange: func(ctx context.Context, req store.ExchangeRequest) (store.ExchangeResult, error) {
			assert.LessOrEqual(r, len(req.Outcomes), 34)
			return r.store.Exchange(ctx, req)
		}}
		large := make([]byte, 750_000)
		r.worker(st, sexton.Config{}, func(_ context.Context, t *errandTask) error {
			time.Sleep(time.Second)
			return t.SetResult(large)
		})
		var ids []string
		for range 40 {
			ids = append(ids, r.add(""))
		}
		st.down.Store(true)
		time.Sleep(3 * time.Second)
		st.down.Store(false)
		for _, id := range ids {
			require.Len(r, r.ended(id).Result, 1_000_002)
		}
	})
}

func TestMiddlewareWrapsInOrderAndHasTheLastWord(t *testing.T) {
	withErrands(t, func(r errandRig) {
		type pathKey struct{}
		var path string
		s := r.scheduler(r.store, sexton.Config{})
		for _, name := range []string{"outer", "inner"} {
			s.Use(func(ctx context.Context, _ sexton.TaskInfo, next func(context.Context) error) error {
				before, _ := ctx.Value(pathKey{}).(string)
				return fmt.Errorf("%s: %w", name, next(context.WithValue(ctx, pathKey{}, before+name+" ")))
			})
			s.UseEnqueue(func(ctx context.Context, specs []sexton.Spec, next func(context.Context, []sexton.Spec) ([]sexton.Receipt, error)) ([]sexton.Receipt, error) {
				return next(ctx, []sexton.Spec{specs[0].With(sexton.Meta("last", name))})
			})
		}
		sexton.Register(s, errand, func(ctx context.Context, _ *errandTask) error {
			path = ctx.Value(pathKey{}).(string)
			return sexton.Permanent(errors.New("handler"))
		})
		r.start(s)
		receipt, err := s.Enqueue(r.Context(), errand.With(""))
		require.NoError(r, err)
		task := r.ended(receipt.ID)
		require.Equal(r, []string{"outer inner ", "outer: inner: handler", "inner"}, []string{path, task.LastError, task.Meta["last"]})
		require.Panics(r, func() { s.Use(nil) })
		require.Panics(r, func() { sexton.Register(s, errand, errandFor(0)) })
	})
}

func TestLogIsQuietAboutHealthyWorkAndNeverAboutAFailure(t *testing.T) {
	withErrands(t, func(r errandRig) {
		handler := func(_ context.Context, t *errandTask) error {
			if t.Args == "fail" {
				return errors.New("failed")
			} else if t.Attempt == 1 {
				return sexton.Snooze(time.Second)
			}
			return nil
		}
		log := new(errandLog)
		s := r.worker(r.store, sexton.Config{Logger: slog.New(log)}, handler)
		r.ended(r.add(""))
		require.Empty(r, log.take())
		r.ended(r.add("fail", sexton.MaxAttempts(2)))
		require.NoError(r, s.Stop(r.Context()))
		require.Equal(r, []string{"WARN sexton: attempt failed, and the task will run again", "ERROR sexton: task failed"}, log.take())

		log = &errandLog{level: slog.LevelDebug}
		r.desk = r.worker(r.store, sexton.Config{Logger: slog.New(log)}, handler)
		r.ended(r.add(""))
		require.ElementsMatch(r, []string{"DEBUG sexton: task pending", "DEBUG sexton: task running",
			"DEBUG sexton: task pending", "DEBUG sexton: task running", "DEBUG sexton: task done"}, log.take())
	})
}

func TestMemoryStoreRefusesTransactionsAndNeverPretends(t *testing.T) {
	withErrands(t, func(r errandRig) {
		for _, tx := range []*sexton.TxEnqueuer{r.desk.WithTx(struct{ pgx.Tx }{}), r.desk.WithSQLTx(new(sql.Tx)), r.desk.WithTx(nil), r.desk.WithSQLTx(nil)} {
			_, err := tx.Enqueue(r.Context(), errand.With("", sexton.ID("id")))
			require.ErrorIs(r, err, errors.ErrUnsupported)
		}
		_, err := r.desk.Get(r.Context(), "id")
		require.ErrorIs(r, err, sexton.ErrNotFound)

		r.worker(r.store, sexton.Config{}, func(ctx context.Context, t *errandTask) error {
			assert.ErrorIs(r, t.CompleteSQL(ctx, new(sql.DB), nil), errors.ErrUnsupported)
			err := t.Complete(ctx, nil)
			assert.ErrorIs(r, err, errors.ErrUnsupported)
			return err
		})
		require.Equal(r, "claimed 0s, error 0s", r.story(r.add("", sexton.MaxAttempts(1))))
		require.ErrorIs(r, new(errandTask).Complete(r.Context(), nil), errors.ErrUnsupported)
	})
}

func TestBadConfigAndBadRegistrationNameWhatIsWrong(t *testing.T) {
	withErrands(t, func(r errandRig) {
		_, err := sexton.NewScheduler(nil, sexton.Config{})
		require.ErrorContains(r, err, "NewMemoryStore")
		_, err = sexton.NewReaper(r.store, sexton.ReaperConfig{Lease: -1})
		require.ErrorIs(r, err, sexton.ErrInvalid)
		for want, cfg := range map[string]sexton.Config{
			"Name": {Name: "a\nb"}, "Workers": {Workers: -1}, "Lease": {Lease: 30}, "PollInterval": {PollInterval: -1}, "DrainTimeout": {DrainTimeout: -1},
			`Queues["q"]`: {Queues: map[string]int{"q": -1}}, "queue is empty": {Queues: map[string]int{"": 1}},
		} {
			_, err := sexton.NewScheduler(r.store, cfg)
			require.ErrorIs(r, err, sexton.ErrInvalid)
			require.ErrorContains(r, err, want)
		}

		other, fn := sexton.NewKind[string]("other"), errandFor(0)
		for want, register := range map[string]func(*sexton.Scheduler){
			"more than once":  func(s *sexton.Scheduler) { sexton.Register(s, errand, fn) },
			"handler is nil":  func(s *sexton.Scheduler) { sexton.Register(s, other, nil) },
			"made by NewKind": func(s *sexton.Scheduler) { sexton.Register(s, sexton.Kind[string]{}, fn) },
			"kind is empty":   func(s *sexton.Scheduler) { sexton.Register(s, sexton.NewKind[string](""), fn) },
			"Concurrency":     func(s *sexton.Scheduler) { sexton.Register(s, other, fn, sexton.Concurrency(0)) },
			"Timeout":         func(s *sexton.Scheduler) { sexton.Register(s, other, fn, sexton.Timeout(-1)) },
		} {
			s := r.scheduler(r.store, sexton.Config{})
			sexton.Register(s, errand, fn)
			register(s)
			err := s.Start(r.Context())
			require.ErrorIs(r, err, sexton.ErrInvalid)
			require.ErrorContains(r, err, want)
		}
	})
}

func TestKindWhoseFieldsJSONWouldDropIsRefused(t *testing.T) {
	type hidden struct{ id int }
	s := inMemory()
	_, err := s.Enqueue(t.Context(), sexton.NewKind[hidden]("hidden").With(hidden{id: 1}))
	require.ErrorIs(t, err, sexton.ErrInvalid)
	require.ErrorContains(t, err, "no exported field")

	_, err = s.EnqueueMany(t.Context(), []sexton.Spec{
		sexton.NewKind[struct{}]("empty").With(struct{}{}),
		sexton.NewKind[time.Time]("marshals").With(time.Now()),
	})
	require.NoError(t, err)
}

func TestLongAttemptKeepsNoOtherPayloadAlive(t *testing.T) {
	withErrands(t, func(r errandRig) {
		r.add("long")
		r.add(strings.Repeat("x", 100_000))
		var short weak.Pointer[byte]
		r.worker(r.store, sexton.Config{}, func(ctx context.Context, t *errandTask) error {
			if t.Args == "long" {
				return errandFor(time.Minute)(ctx, t)
			}
			short = weak.Make(&t.Payload[0])
			return nil
		})
		runtime.GC()
		require.NotZero(r, short)
		require.Nil(r, short.Value())
		time.Sleep(time.Minute)
	})
}
