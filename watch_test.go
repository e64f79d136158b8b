package sexton_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sexton/sexton"
)

type orderTask = sexton.Task[int]

// orderBook is a host's table of stuck orders, and a watch on it whose Compensate fails.
type orderBook struct {
	*yard
	watch          sexton.Watch[int]
	calls, givenUp diary[int]
	scans          diary[time.Duration]
	alerts         diary[sexton.Alert]

	mu    sync.Mutex
	stuck map[int]bool
}

func withOrders(t *testing.T, test func(*orderBook)) {
	inYard(t, func(y *yard) {
		b := &orderBook{yard: y, stuck: map[int]bool{}}
		b.watch = sexton.Watch[int]{
			Name: "orders", Key: strconv.Itoa, Scan: b.scan,
			Backoff: func(int, error) time.Duration { return time.Second },
			Decide: func(_ context.Context, t *orderTask) (sexton.Verdict, error) {
				if slices.Contains(b.rows(), t.Args) {
					return sexton.Compensate, nil
				}
				return sexton.Resolved, nil
			},
			GiveUp: func(_ context.Context, t *orderTask) error { b.givenUp.add(t.Args); return nil },
		}
		b.compensate(func(context.Context, int) error { return errors.New("declined") })
		test(b)
	})
}

func (b *orderBook) compensate(fn func(context.Context, int) error) {
	b.watch.Compensate = func(ctx context.Context, t *orderTask) error {
		b.calls.add(t.Args)
		return fn(ctx, t.Args)
	}
}

func (b *orderBook) stick(ids ...int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range ids {
		b.stuck[id] = true
	}
}

func (b *orderBook) mend(_ context.Context, id int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.stuck, id)
	return nil
}

func (b *orderBook) rows() []int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.stuck))
}

func (b *orderBook) scan(_ context.Context, scan sexton.Scan[int]) ([]int, error) {
	if scan.First {
		b.scans.add(b.age())
	}
	rows := slices.DeleteFunc(b.rows(), func(id int) bool { return id <= scan.After || id%scan.Shards != scan.Shard })
	return rows[:min(len(rows), scan.Limit)], nil
}

func (b *orderBook) reaper(st sexton.Store, cfg sexton.ReaperConfig) *sexton.Reaper {
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.OnAlert = func(_ context.Context, alerts []sexton.Alert) error { b.alerts.add(alerts...); return nil }
	r, err := sexton.NewReaper(st, cfg)
	b.NoError(err)
	b.NoError(sexton.AddWatch(r, b.watch))
	b.start(r)
	return r
}

func (b *orderBook) run() *sexton.Reaper { return b.reaper(b.store, sexton.ReaperConfig{}) }

func (b *orderBook) incident(id int) sexton.Incident {
	incidents, err := b.client.Incidents(b.ctx, sexton.IncidentFilter{Watch: "orders", Key: strconv.Itoa(id)})
	b.NoError(err)
	b.Len(incidents, 1)
	return incidents[0]
}

func (b *orderBook) opened() int {
	stats, err := b.client.Stats(b.ctx, sexton.StatsRequest{})
	b.NoError(err)
	return int(stats.Incidents[0].Opened)
}

func (b *orderBook) owners() (owners []string) {
	for _, shard := range b.status().Watches[0].Shards {
		owners = append(owners, shard.Worker[:min(1, len(shard.Worker))])
	}
	return owners
}

func TestStuckRowGetsOneBudgetAndOneAlertAlsoAfterPruning(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.stick(1)
		r := b.run()
		b.pass(5 * time.Minute)
		incident := b.incident(1)
		b.Equal([]any{sexton.IncidentAbandoned, 3}, []any{incident.Status, incident.Calls})
		events, err := b.client.History(b.ctx, incident.TaskID)
		b.NoError(err)
		b.Len(events, 9, "enqueued, three calls, and the giving up")

		b.halt(r)
		b.pass(8 * 24 * time.Hour)
		b.run()
		b.pass(5 * time.Minute)
		b.Empty(b.list(sexton.Filter{}))
		b.Equal([]int{1, 1, 1}, b.calls.all())
		b.Equal([]int{1}, b.givenUp.all())
		b.Len(b.alerts.all(), 1)
		alert := b.alerts.all()[0]
		b.Equal([]any{sexton.AlertIncidentAbandoned, "orders", "1"}, []any{alert.Type, alert.Watch, alert.Key})
		b.Contains(alert.Error, "declined")
	})
}

func TestCompensateStartsAtMostMaxAttemptsTimesHoweverItEnds(t *testing.T) {
	for name, end := range map[string]func(context.Context, int) error{
		"nil, to no effect": func(context.Context, int) error { return nil },
		"panic":             func(context.Context, int) error { panic("boom") },
		"snooze":            func(context.Context, int) error { return sexton.Snooze(time.Second) },
		"timeout":           func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			withOrders(t, func(b *orderBook) {
				b.stick(1)
				b.compensate(end)
				b.watch.Decide, b.watch.Timeout = nil, time.Second
				b.run()
				b.pass(10 * time.Minute)
				b.Equal([]int{1, 1, 1}, b.calls.all())
				b.Equal([]int{1}, b.givenUp.all())
			})
		})
	}
}

func TestCrashesCountAgainstAnIncidentsBudget(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.stick(1)
		for range 5 {
			process := &mortalStore{Store: b.store}
			b.compensate(func(ctx context.Context, _ int) error { process.dead.Store(true); <-ctx.Done(); return ctx.Err() })
			b.reaper(process, sexton.ReaperConfig{})
			b.pass(20 * time.Second)
		}
		b.Equal([]int{1, 1, 1}, b.calls.all())
		b.Equal([]int{1}, b.givenUp.all())
	})
}

func TestDecideResolvesPostponesOrGivesUp(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.stick(1, 2, 3, 4)
		var looks diary[time.Duration]
		b.watch.Decide = func(_ context.Context, t *orderTask) (sexton.Verdict, error) {
			if t.Args == 2 {
				looks.add(b.age())
			}
			return map[int]sexton.Verdict{1: sexton.Resolved, 2: sexton.Later, 3: sexton.GiveUp}[t.Args], nil
		}
		b.run()
		b.Equal(sexton.IncidentResolved, b.incident(1).Status)
		b.pass(2 * time.Minute)
		b.Empty(b.calls.all())
		b.Equal([]time.Duration{0, time.Minute, 2 * time.Minute}, looks.all())
		b.Zero(b.get(b.incident(2).TaskID).Failures)
		b.Equal([]int{3}, b.givenUp.all())
		b.Equal(sexton.IncidentHalted, b.incident(4).Status)
		b.Contains(b.get(b.incident(4).TaskID).LastError, "no Verdict")
	})
}

func TestDecideHasALastLookBeforeGivingUp(t *testing.T) {
	for calls, last := range map[int]error{3: errors.New("no reply"), 1: sexton.Permanent(errors.New("already paid"))} {
		t.Run(last.Error(), func(t *testing.T) {
			withOrders(t, func(b *orderBook) {
				b.stick(1)
				b.compensate(func(ctx context.Context, id int) error {
					if len(b.calls.all()) == calls {
						_ = b.mend(ctx, id)
					}
					return last
				})
				b.run()
				b.pass(30 * time.Second)
				b.Len(b.calls.all(), calls)
				b.Equal(sexton.IncidentResolved, b.incident(1).Status)
				b.Empty(b.givenUp.all())
				b.Empty(b.alerts.all())
			})
		})
	}
}

func TestPermanentErrorGivesUpAndGiveUpIsRetried(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.stick(1)
		b.compensate(func(context.Context, int) error { return sexton.Permanent(errors.New("card stolen")) })
		b.watch.GiveUp = func(_ context.Context, t *orderTask) error {
			if b.givenUp.add(t.Args); t.Attempt < 3 {
				panic("boom")
			}
			return nil
		}
		b.run()
		b.pass(5 * time.Minute)
		b.Equal([]int{1}, b.calls.all())
		b.Len(b.givenUp.all(), 3)
		b.Len(b.alerts.all(), 1)
		b.Equal(sexton.Done, b.get(b.incident(1).TaskID).State)
	})
}

func TestAbandonedRowsDoNotStarveNewerOnes(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		for id := range 1200 {
			b.stick(id + 1)
		}
		b.watch.MaxAttempts, b.watch.Decide = 1, nil
		b.run()
		b.pass(30 * time.Second)
		b.stick(5000)
		b.pass(time.Minute)
		b.Len(b.calls.all(), 1201)
		b.Equal(1201, b.status().Watches[0].Shards[0].Rows)
	})
}

func TestBadRowsDoNotStopTheRest(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.stick(1, 2, 3, 4, 5)
		b.watch.Key = func(id int) string { return []string{"", "nul\x00", "4", "5"}[id-2] } // 1 panics
		b.compensate(func(ctx context.Context, id int) error {
			if id == 4 {
				panic("boom")
			}
			return b.mend(ctx, id)
		})
		b.run()
		b.Equal([]int{1, 2, 3, 4}, b.rows())
		b.Contains(b.status().Watches[0].Shards[0].Error, "a row was skipped")
	})
}

func TestScanThatKeepsFailingAlertsOnceAndRecovers(t *testing.T) {
	for want, fail := range map[string]func(context.Context, sexton.Scan[int]) ([]int, error){
		"no table": func(context.Context, sexton.Scan[int]) ([]int, error) { return nil, errors.New("no table") },
		"boom":     func(context.Context, sexton.Scan[int]) ([]int, error) { panic("boom") },
		"nil":      func(context.Context, sexton.Scan[int]) ([]int, error) { return nil, (*strconv.NumError)(nil) },
		"deadline": func(ctx context.Context, _ sexton.Scan[int]) ([]int, error) { <-ctx.Done(); return nil, ctx.Err() },
		"Scan.After": func(_ context.Context, scan sexton.Scan[int]) ([]int, error) {
			return make([]int, scan.Limit), nil
		},
	} {
		t.Run(want, func(t *testing.T) {
			withOrders(t, func(b *orderBook) {
				b.watch.Timeout = time.Second
				b.watch.Scan = func(ctx context.Context, scan sexton.Scan[int]) ([]int, error) {
					if b.age() < 330*time.Second {
						return fail(ctx, scan)
					}
					return nil, nil
				}
				b.run()
				b.pass(90 * time.Second)
				b.Empty(b.alerts.all())
				b.pass(6 * time.Minute)
				b.Len(b.alerts.all(), 1)
				b.Equal(sexton.AlertScanFailing, b.alerts.all()[0].Type)
				b.Contains(b.alerts.all()[0].Error, want)
				b.Zero(b.status().Watches[0].Shards[0].Failures)
			})
		})
	}
}

func TestScansWaitEveryFromTheEndOfTheLastAcrossRestarts(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.watch.Scan = func(ctx context.Context, scan sexton.Scan[int]) ([]int, error) {
			defer time.Sleep(90 * time.Second)
			return b.scan(ctx, scan)
		}
		r := b.run()
		b.pass(100 * time.Second)
		b.halt(r)
		b.run()
		b.run()
		b.pass(295 * time.Second)
		b.Equal([]time.Duration{0, 150 * time.Second, 300 * time.Second}, b.scans.all())
	})
}

func TestRowThatRecoversAndSticksAgainIsANewIncident(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.stick(1)
		b.run()
		b.pass(30 * time.Second)
		b.NoError(b.mend(b.ctx, 1))
		b.pass(time.Minute) // one scan misses it
		b.stick(1)
		b.pass(5 * time.Minute)
		b.Len(b.calls.all(), 6)
		b.Equal([]int{1, 1}, b.givenUp.all())
		b.Equal(2, b.opened())
	})
}

func TestQuietKeepsTheBudgetOfARowThatCompensateHides(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.stick(1)
		b.watch.Quiet = 15 * time.Minute
		b.compensate(func(ctx context.Context, id int) error {
			time.AfterFunc(10*time.Minute, func() { b.stick(id) })
			return b.mend(ctx, id)
		})
		b.run()
		b.pass(45 * time.Minute)
		b.Len(b.calls.all(), 3)
		b.Equal([]int{1}, b.givenUp.all())
	})
}

func TestRowReadJustBeforeItWasMendedIsNoNewIncident(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.stick(1)
		b.watch.Decide, b.watch.Shards = nil, 2 // the other shard's scans notice the end of the task meanwhile
		b.compensate(func(ctx context.Context, id int) error { time.Sleep(70 * time.Second); return b.mend(ctx, id) })
		b.watch.Scan = func(ctx context.Context, scan sexton.Scan[int]) ([]int, error) {
			rows, err := b.scan(ctx, scan)
			if len(rows) > 0 && b.age() > 0 {
				time.Sleep(4 * time.Minute)
			}
			return rows, err
		}
		b.run()
		b.pass(10 * time.Minute)
		b.Equal([]int{1}, b.calls.all())
		b.Equal(1, b.opened())
	})
}

func TestReopenGivesAnIncidentItsBudgetAgain(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.stick(1)
		b.run()
		_, err := b.client.Reopen(b.ctx, "orders", "1")
		b.ErrorIs(err, sexton.ErrState)
		_, err = b.client.Reopen(b.ctx, "orders", "2")
		b.ErrorIs(err, sexton.ErrNotFound)
		b.pass(10 * time.Second)
		incident, err := b.client.Reopen(b.ctx, "orders", "1", sexton.By("support"))
		b.NoError(err)
		b.Equal("support", b.get(incident.TaskID).Meta["sexton:reopened:by"])
		b.pass(5 * time.Minute)
		b.Len(b.calls.all(), 6)
		b.Len(b.alerts.all(), 2)
	})
}

func TestCanceledIncidentStaysHaltedUntilItsTaskIsRetried(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.stick(1)
		b.run()
		_, err := b.client.Cancel(b.ctx, b.incident(1).TaskID)
		b.NoError(err)
		b.pass(5 * time.Minute)
		b.Equal(sexton.IncidentHalted, b.incident(1).Status)
		b.Len(b.calls.all(), 1)
		_, err = b.client.Retry(b.ctx, b.incident(1).TaskID)
		b.NoError(err)
		b.pass(time.Minute)
		b.Len(b.calls.all(), 3)
	})
}

func TestPushedCheckMeetsTheScanInOneIncident(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		b.run()
		b.stick(1)
		for _, spec := range []sexton.Spec{
			b.watch.Check(1, sexton.After(59*time.Second)), b.watch.Check(1, sexton.After(90*time.Second)), b.watch.Check(2),
		} {
			_, err := b.client.Enqueue(b.ctx, spec)
			b.NoError(err)
		}
		b.pass(59 * time.Second)
		b.Equal([]int{1}, b.calls.all())
		b.pass(5 * time.Minute)
		b.Equal([]int{1, 1, 1}, b.calls.all())
		b.Equal(1, b.opened())

		b.watch.Decide = nil
		_, err := b.client.Enqueue(b.ctx, b.watch.Check(1))
		b.ErrorIs(err, sexton.ErrInvalid)
	})
}

func TestBadWatchIsRefused(t *testing.T) {
	withOrders(t, func(b *orderBook) {
		r, err := sexton.NewReaper(b.store, sexton.ReaperConfig{})
		b.NoError(err)
		for i, spoil := range []func(*sexton.Watch[int]){
			func(w *sexton.Watch[int]) { w.Name = "" },
			func(w *sexton.Watch[int]) { w.Every = -1 },
			func(w *sexton.Watch[int]) { w.Shards = 257 },
			func(w *sexton.Watch[int]) { w.MaxAttempts = -1 },
			func(w *sexton.Watch[int]) { w.Scan = nil },
		} {
			w := b.watch
			spoil(&w)
			b.ErrorIs(sexton.AddWatch(r, w), sexton.ErrInvalid, "case %d", i)
		}
		b.NoError(sexton.AddWatch(r, b.watch))
		b.ErrorIs(sexton.AddWatch(r, b.watch), sexton.ErrInvalid)
	})
}
