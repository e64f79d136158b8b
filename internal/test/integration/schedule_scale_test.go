package integration

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/test/pgtest"
	"github.com/sexton/sexton/store"
)

func TestThousandSchedulesShareCommitsAndDropNoTick(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	s := newScheduler(t, db.under(t, pgtest.Conditions{RoundTrip: 11 * time.Millisecond}).Store, sexton.Config{})
	for i := range 1000 {
		require.NoError(t, s.AddSchedule(sexton.Schedule{Name: strconv.Itoa(i), Cron: "@every 3s", Missed: sexton.SkipMissed, Task: flowJob.With(0)}))
	}
	start(t, s)
	await(t, "each schedule has fired", func() bool {
		return db.count(t, `select count(distinct split_part(id, ':', 3)) from sexton.task`) == 1000
	})
	require.NoError(t, s.Stop(t.Context()))
	require.Less(t, db.count(t, `select 1000 * count(distinct xmin::text) / count(*) from sexton.task`), 100, "commits for 1,000 ticks")
}

func TestStoredSchedulesFireOnceEachAcrossProcesses(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	const n = 1500
	client := newScheduler(t, db.Store, sexton.Config{})
	var setters sync.WaitGroup
	for setter := range 4 {
		setters.Go(func() {
			for i := setter; i < n; i += 4 {
				name := strconv.Itoa(i)
				assert.NoError(t, client.SetSchedule(t.Context(), sexton.Schedule{Name: name, Cron: "TZ=Asia/Tokyo @every 2s", Task: flowJob.With(i, sexton.Key(name), sexton.Tenant("t"))}))
			}
		})
	}
	setters.Wait()
	require.NoError(t, client.PauseSchedule(t.Context(), "0"))
	var processes []*sexton.Scheduler
	for range 3 {
		processes = append(processes, newScheduler(t, db.under(t, farAway).Store, sexton.Config{PollInterval: 100 * time.Millisecond}))
		start(t, processes[len(processes)-1])
	}
	await(t, "each schedule has fired", func() bool { return db.count(t, `select count(distinct key) from sexton.tasks`) == n-1 })
	for _, s := range processes {
		require.NoError(t, s.Stop(t.Context()))
	}
	require.Zero(t, db.count(t, `select count(*) from sexton.task where key = '0' or tenant is distinct from 't' or key <> convert_from(payload, 'UTF8')`))
	require.Less(t, db.count(t, `select 1000 * count(distinct xmin::text) / count(*) from sexton.task`), 20, "commits for 1,000 ticks")

	_, err := client.Erase(t.Context(), sexton.Filter{Key: "1"})
	require.NoError(t, err)
	page, err := client.Schedules(t.Context(), sexton.ScheduleFilter{Limit: 2})
	require.NoError(t, err)
	require.Equal(t, []any{"0", sexton.SchedulePaused, "10", sexton.Pending}, []any{page[0].Name, page[0].Hold, page[1].Name, page[1].LastTask.State})
}

func TestIdleStoredSchedulesCostOneProbe(t *testing.T) {
	t.Parallel()
	db := oneConnection(t, newUnattendedDatabase(t))
	poll := func() {
		due, err := db.Store.Schedules(context.Background(), store.SchedulesRequest{Due: true, Limit: 1000})
		require.NoError(t, err)
		require.Empty(t, due.Schedules)
	}
	poll() // its plans are made on the empty table
	db.exec(t, `insert into sexton.schedule (version, due, name) select n, now() + interval '1 day', n from generate_series(1, 100000) n`)
	poll()
	require.Less(t, db.workDuring(t, poll).buffers, 20)
}
