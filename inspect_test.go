package sexton_test

import (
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
