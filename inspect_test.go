package sexton_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
)

func TestPagingNeitherRepeatsNorSkipsWhileTasksComeAndGo(t *testing.T) {
	inYard(t, func(y *yard) {
		y.addMany(90, "a", sexton.Key("k"))
		y.addMany(5, "b")
		f := sexton.Filter{State: " Pending", Key: "k", Brief: true}
		want := y.list(f)
		y.Len(want, 90)
		y.Nil(want[0].Payload)

		var got []sexton.TaskInfo
		for f.Limit = 30; len(got) == 0 || f.Cursor != ""; {
			page, err := y.client.List(y.ctx, f)
			y.NoError(err)
			y.Len(page.Tasks, 30)
			got, f.Cursor = append(got, page.Tasks...), page.Next
			y.addMany(1, "a", sexton.Key("k"))
			_, err = y.client.Cancel(y.ctx, got[len(got)-1].ID)
			y.NoError(err)
		}
		y.Equal(want, got)
		_, err := y.client.List(y.ctx, sexton.Filter{Limit: 1001})
		y.ErrorIs(err, sexton.ErrInvalid)
	})
}

func FuzzListCursor(f *testing.F) {
	s, err := sexton.NewScheduler(sexton.NewMemoryStore(), sexton.Config{})
	require.NoError(f, err)
	for range 50 {
		_, err := s.Enqueue(f.Context(), yardJob.With(""))
		require.NoError(f, err)
	}
	for _, cursor := range []string{"", "1", "z", "Z", "0", "-1", "+a", " a", "1y2p0ij32e8e7", "1y2p0ij32e8e8", "\x00", "\xff"} {
		f.Add(cursor)
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		page, err := s.List(t.Context(), sexton.Filter{Cursor: cursor, Limit: 7})
		if err != nil {
			require.ErrorIs(t, err, sexton.ErrInvalid)
			return
		}
		tasks := page.Tasks
		for page.Next != "" {
			page, err = s.List(t.Context(), sexton.Filter{Cursor: page.Next, Limit: 7})
			require.NoError(t, err)
			tasks = append(tasks, page.Tasks...)
		}
		for i, task := range tasks {
			require.EqualValues(t, len(tasks)-i, task.Seq, "every task down to the first, once")
		}
	})
}

func TestWaitReturnsTheTaskWhenItsContextEnds(t *testing.T) {
	inYard(t, func(y *yard) {
		y.add("a")
		ctx, cancel := context.WithTimeout(y.ctx, time.Minute)
		defer cancel()
		task, err := y.client.Wait(ctx, "a")
		y.ErrorIs(err, context.DeadlineExceeded)
		y.Equal(sexton.Pending, task.State)
	})
}

func (y *yard) explains(id string, cause sexton.Cause, words string) sexton.Explanation {
	y.t.Helper()
	y.pass(0)
	e, err := y.client.Explain(y.ctx, id)
	y.NoError(err)
	y.Equal(cause, e.Cause, e.Sentence)
	y.Contains(e.Sentence, words)
	y.NotContains(e.Sentence, "%!")
	y.NotContains(e.Sentence, "\n")
	y.Equal(id, e.Task.ID)
	return e
}

func TestExplainFollowsATaskThroughItsLife(t *testing.T) {
	inYard(t, func(y *yard) {
		y.add("a", sexton.After(time.Minute), sexton.MaxAttempts(2))
		y.Equal(time.Minute, y.explains("a", sexton.CauseScheduled, "2000-01-01 00:01:00 UTC").Until.Sub(y.began))
		y.pass(time.Minute)
		y.explains("a", sexton.CauseNoWorker, `kind "job"`)
		y.NoError(y.client.PauseQueue(y.ctx, "default", sexton.By("support"), sexton.Because("upgrade")))
		y.serve(y.store, func(_ context.Context, t *yardTask) error {
			time.Sleep(5 * time.Second)
			return []error{errors.New("declined\nagain"), sexton.Snooze(time.Minute), errors.New("expired"), sexton.Permanent(errors.New("stolen")), nil}[t.Attempt-1]
		}, sexton.Backoff(func(int, error) time.Duration { return time.Minute }))
		y.explains("a", sexton.CausePaused, "by support (upgrade)")
		y.NoError(y.client.ResumeQueue(y.ctx, "default"))
		y.pass(3 * time.Second)
		y.explains("a", sexton.CauseRunning, "for 3s")
		y.pass(time.Minute)
		y.explains("a", sexton.CauseRetrying, "1 of 2 failures used, after the error: declined.")
		y.pass(time.Minute)
		y.explains("a", sexton.CauseScheduled, "snoozed")
		for _, end := range [][2]string{{"failed", "because of: expired"}, {"failed", "permanent error: stolen"}, {"done", "attempt 5"}} {
			y.pass(2 * time.Minute)
			y.explains("a", sexton.Cause(end[0]), end[1])
			_, _ = y.client.Retry(y.ctx, "a") // refused once it is done
		}
		y.NoError(y.client.Delete(y.ctx, "a"))
		y.explains("a", sexton.CausePruned, "deleted at")

		y.add("b", sexton.Queue("other"))
		y.explains("b", sexton.CauseNoWorker, `queue "other"`)
		_, err := y.client.Cancel(y.ctx, "b", sexton.By("support"))
		y.NoError(err)
		y.explains("b", sexton.CauseCanceled, "by support")
		_, err = y.client.Explain(y.ctx, "c")
		y.ErrorIs(err, sexton.ErrNotFound)
	})
}

func TestExplainNamesTheLimitThatHoldsATaskBack(t *testing.T) {
	for words, test := range map[string]struct {
		limit   sexton.HandlerOption
		running int
		cause   sexton.Cause
	}{
		"is first in line":  {sexton.KeyLimit(1), 1, sexton.CauseKeyLimit},
		"limit of 2":        {sexton.KeyLimit(2), 2, sexton.CauseKeyLimit},
		"global limit of 3": {sexton.GlobalLimit(3), 3, sexton.CauseGlobalLimit},
		"Concurrency of 1":  {sexton.Concurrency(1), 1, sexton.CauseWorkersFull},
		"all 50":            {sexton.HandlerOption{}, 50, sexton.CauseWorkersFull},
		"every 30s":         {sexton.RateLimit(2, time.Minute, 1), 1, sexton.CauseRateLimit},
	} {
		t.Run(words, func(t *testing.T) {
			inYard(t, func(y *yard) {
				y.serve(y.store, yardHangs, test.limit)
				y.addMany(test.running, "", sexton.Key("k"))
				y.add("a", sexton.Key("k"))
				y.explains("a", test.cause, words)
			})
		})
	}
}

func TestExplainFollowsACrash(t *testing.T) {
	inYard(t, func(y *yard) {
		process := &mortalStore{Store: y.store}
		y.serve(process, yardHangs)
		y.add("fragile", sexton.MaxCrashes(1))
		y.add("first suspect", sexton.MaxCrashes(2))
		y.add("second suspect", sexton.MaxCrashes(2))
		process.dead.Store(true)
		y.add("new")
		y.explains("new", sexton.CauseDue, "has room")
		y.pass(10 * time.Second)
		y.explains("fragile", sexton.CauseWorkerLost, "no Scheduler or Reaper is running")
		y.serve(y.store, yardHangs)
		y.pass(time.Until(y.explains("fragile", sexton.CauseWorkerLost, "recovery is due by").Until))
		y.explains("fragile", sexton.CauseFailed, "crash budget of 1")
		y.explains("second suspect", sexton.CauseSuspect, "1 of 2 crashes")
	})
}

func TestStatusAndStatsShowWorkersPausesCountsAndLag(t *testing.T) {
	inYard(t, func(y *yard) {
		y.serve(y.store, yardHangs, sexton.Concurrency(2))
		process := &mortalStore{Store: y.store}
		y.start(y.scheduler(process, sexton.Config{}))
		y.addMany(5, "")
		y.NoError(y.client.PauseKind(y.ctx, "job", sexton.By("support"), sexton.Because("upgrade")))
		y.Len(y.status().Workers, 2)
		process.dead.Store(true)
		y.pass(10 * time.Second)

		status := y.status()
		y.Len(status.Workers, 1)
		y.Equal(2, status.Workers[0].Load[0].Running)
		y.Equal([]string{"job", "support", "upgrade"}, []string{status.Pauses[0].Name, status.Pauses[0].Actor, status.Pauses[0].Note})
		stats, err := y.client.Stats(y.ctx, sexton.StatsRequest{})
		y.NoError(err)
		count := stats.Counts[0]
		y.Equal([]any{"job", "default", int64(3), int64(2), 10 * time.Second}, []any{count.Kind, count.Queue, count.Pending, count.Running, count.Lag})
		_, err = y.client.Stats(y.ctx, sexton.StatsRequest{Series: 25 * time.Hour})
		y.ErrorIs(err, sexton.ErrInvalid)
	})
}

func TestHealthFollowsTheStartTheStoreAndTheStop(t *testing.T) {
	inYard(t, func(y *yard) {
		y.NoError(y.client.Health(y.ctx), "one that only enqueues needs no Start")
		process := &mortalStore{Store: y.store}
		s := y.serve(process, yardSucceeds)
		y.NoError(s.Health(y.ctx))
		process.dead.Store(true)
		y.ErrorIs(s.Health(y.ctx), errMortal)
		y.pass(time.Minute)
		process.dead.Store(false)
		y.pass(2 * time.Second)
		y.NoError(s.Health(y.ctx))
		y.halt(s)
		y.ErrorContains(s.Health(y.ctx), "not running")
	})
}
