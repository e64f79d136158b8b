package sexton_test

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// set stores the schedule "tick", from a process that is not started.
func (c *clockTower) set(sc sexton.Schedule) {
	if sc.Name = "tick"; sc.Task.Kind() == "" {
		sc.Task = yardJob.With("")
	}
	c.NoError(c.client.SetSchedule(c.ctx, sc))
}

// work starts a scheduler that declares no schedule.
func (c *clockTower) work() *sexton.Scheduler {
	return c.serve(c.store, func(ctx context.Context, t *yardTask) error {
		c.ticks.add(int(t.Tick().Sub(c.began).Seconds()))
		select {
		case <-time.After(c.takes):
		case <-ctx.Done():
		}
		return nil
	})
}

func (c *clockTower) schedule() sexton.ScheduleStatus {
	found, err := c.client.Schedules(c.ctx, sexton.ScheduleFilter{Name: "tick"})
	c.NoError(err)
	c.Len(found, 1)
	return found[0]
}

func TestStoredScheduleIsSetChangedPausedAndRemoved(t *testing.T) {
	withClock(t, func(c *clockTower) {
		c.work()
		c.work()
		for range 5 {
			c.set(sexton.Schedule{Cron: "@every 10s"}) // as each start of a process might
			c.pass(5 * time.Second)
		}
		c.set(sexton.Schedule{Cron: "@every 20s"})
		c.pass(20 * time.Second)
		c.Equal([]int{10, 20, 40}, c.ticks.all())

		c.NoError(c.client.PauseSchedule(c.ctx, "tick", sexton.By("support"), sexton.Because("unpaid")))
		c.NoError(c.client.PauseSchedule(c.ctx, "tick", sexton.By("another")))
		c.set(sexton.Schedule{Cron: "@every 20s", Task: yardJob.With("changed")})
		c.pass(45 * time.Second)
		c.Equal([]any{sexton.SchedulePaused, "It was paused at 2000-01-01 00:00:45 UTC by support (unpaid)."}, []any{c.schedule().Hold, c.schedule().Why})
		c.NoError(c.client.ResumeSchedule(c.ctx, "tick"))
		c.pass(10 * time.Second)
		sc := c.schedule()
		c.Equal([]any{true, int64(2), 80 * time.Second, sexton.Done}, []any{sc.Stored, sc.Skipped, sc.LastSkipped.Sub(c.began), sc.LastTask.State})
		c.JSONEq(`"changed"`, string(c.get(sc.LastTaskID).Payload))

		c.NoError(c.client.RemoveSchedule(c.ctx, "tick"))
		c.pass(time.Minute)
		c.Equal([]int{10, 20, 40, 100}, c.ticks.all())
		c.ErrorIs(c.client.RemoveSchedule(c.ctx, "tick"), sexton.ErrNotFound)
		c.ErrorIs(c.client.PauseSchedule(c.ctx, "tick"), sexton.ErrNotFound)

		operations, err := c.client.Operations(c.ctx, sexton.OperationsRequest{Name: "tick"})
		c.NoError(err)
		c.Len(operations, 6, "three sets that changed it, a pause, a resume and the removal")
	})
}

func TestStoredScheduleFollowsItsPolicies(t *testing.T) {
	for name, test := range map[string]struct {
		sc      sexton.Schedule
		want    []int
		skipped int64
	}{
		"once":            {sexton.Schedule{}, []int{120, 180, 240}, 1},
		"all":             {sexton.Schedule{Missed: sexton.CatchUpAll}, []int{60, 120, 180, 240}, 0},
		"skip":            {sexton.Schedule{Missed: sexton.SkipMissed}, []int{180, 240}, 2},
		"once no overlap": {sexton.Schedule{NoOverlap: true}, []int{120, 180}, 1},
		"all no overlap":  {sexton.Schedule{NoOverlap: true, Missed: sexton.CatchUpAll}, []int{60, 120}, 0},
		"skip no overlap": {sexton.Schedule{NoOverlap: true, Missed: sexton.SkipMissed}, []int{180}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			withClock(t, func(c *clockTower) {
				test.sc.Cron, c.takes = "* * * * *", 70*time.Second
				c.set(test.sc)
				c.pass(150 * time.Second)
				c.Equal(sexton.ScheduleNoProcess, c.schedule().Hold)
				c.work()
				c.pass(100 * time.Second)
				c.ElementsMatch(test.want, c.ticks.all())
				c.Equal(test.skipped, c.schedule().Skipped)
			})
		})
	}
}

// slowFirer takes two seconds over each batch of stored schedules.
type slowFirer struct {
	sexton.Store
	batches atomic.Int32
}

func (s *slowFirer) FireSchedules(ctx context.Context, req store.FireSchedulesRequest) (int, error) {
	s.batches.Add(1)
	time.Sleep(2 * time.Second)
	return s.Store.FireSchedules(ctx, req)
}

func TestTickThatWaitsForOtherTicksIsNotMissed(t *testing.T) {
	inYard(t, func(y *yard) {
		const n = 7000
		for i := range n {
			y.NoError(y.client.SetSchedule(y.ctx, sexton.Schedule{Name: strconv.Itoa(i), Cron: "* * * * *", Missed: sexton.SkipMissed, Task: yardJob.With("")}))
		}
		slow := &slowFirer{Store: y.store}
		y.start(y.scheduler(slow, sexton.Config{}))
		y.pass(90 * time.Second)
		stats, err := y.client.Stats(y.ctx, sexton.StatsRequest{})
		y.NoError(err)
		y.EqualValues(n, stats.Counts[0].Pending)
		y.EqualValues(n/1000, slow.batches.Load())
	})
}

func TestUnreadableStoredScheduleIsAProblemAndHoldsUpNoOther(t *testing.T) {
	withClock(t, func(c *clockTower) {
		c.set(sexton.Schedule{Cron: "* * * * *", Zone: time.FixedZone("office", 3600)})
		found, err := c.store.Schedules(c.ctx, store.SchedulesRequest{Limit: 1})
		c.NoError(err)
		bad := found.Schedules[0]
		bad.Name, bad.Version, bad.Definition = "mars", 0, []byte(`{"cron": "* * * * *", "zone": "Mars/Olympus"}`)
		c.NoError(c.store.ChangeSchedule(c.ctx, store.ChangeScheduleRequest{Action: store.ActionSet, Schedule: bad}))
		c.work()
		c.pass(2 * time.Minute)
		c.Equal([]int{60, 120}, c.ticks.all())
		all, err := c.client.Schedules(c.ctx, sexton.ScheduleFilter{})
		c.NoError(err)
		c.Equal(sexton.ScheduleUnreadable, all[0].Hold)
		c.Contains(all[0].Why, "Mars/Olympus")
		c.pass(time.Hour)
		c.onlyProblem(sexton.CauseScheduleOrphaned, 0, "such as mars", "Mars/Olympus")
		c.NoError(c.client.PauseSchedule(c.ctx, "mars"))
		c.Empty(c.overview().Problems)
	})
}

func TestSchedulesOfBothSortsArePagedTogether(t *testing.T) {
	inYard(t, func(y *yard) {
		s := y.scheduler(y.store, sexton.Config{})
		for i, name := range strings.Fields("e d c b a") {
			if sc := (sexton.Schedule{Name: name, Cron: "@daily", Task: yardJob.With("")}); i%2 == 0 {
				y.NoError(s.SetSchedule(y.ctx, sc))
			} else {
				y.NoError(s.AddSchedule(sc))
				y.ErrorIs(s.SetSchedule(y.ctx, sc), sexton.ErrInvalid)
			}
		}
		y.start(s)
		var pages []string
		for f := (sexton.ScheduleFilter{Limit: 2}); len(pages) < 4; {
			page, err := y.client.Schedules(y.ctx, f)
			y.NoError(err)
			names := ""
			for _, sc := range page {
				names, f.After = names+sc.Name, sc.Name
			}
			pages = append(pages, names)
		}
		y.Equal([]string{"ab", "cd", "e", ""}, pages)
	})
}

func TestBadStoredScheduleIsRefused(t *testing.T) {
	inYard(t, func(y *yard) {
		for want, sc := range map[string]sexton.Schedule{
			"load the zone by its name": {Name: "a", Cron: "@daily", Zone: time.Local, Task: yardJob.With("")},
			"payload":                   {Name: "a", Cron: "@daily", Task: yardJob.With(strings.Repeat("x", 64<<10))},
			"Name is empty":             {Cron: "@daily", Task: yardJob.With("")},
			"use @every":                {Name: "a", Cron: "*/90 * * * *", Task: yardJob.With("")},
		} {
			err := y.client.SetSchedule(y.ctx, sc)
			y.ErrorIs(err, sexton.ErrInvalid)
			y.ErrorContains(err, want)
		}
	})
}
