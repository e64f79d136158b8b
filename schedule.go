package sexton

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sexton/sexton/internal/cron"
	"github.com/sexton/sexton/internal/limit"
	"github.com/sexton/sexton/store"
)

// Schedule enqueues a task at each tick, once across all processes. It is either declared by
// the processes that fire it, with [Scheduler.AddSchedule], or stored, with [Scheduler.SetSchedule].
type Schedule struct {
	_ struct{}
	// Name is how processes know that they mean the same schedule.
	Name string
	// Cron is five fields ("30 2 * * mon-fri"), six with the seconds first, a descriptor
	// ("@daily"), or an interval of at least a second ("@every 90s"). It may start with TZ=name.
	Cron string
	// Zone is the time zone of the line. The default is UTC.
	Zone *time.Location
	// Task is what each tick enqueues. It may have no ID, At or After. See [Task.Tick].
	Task Spec
	// Missed says what becomes of ticks that passed while no process could fire them.
	Missed Missed
	// NoOverlap holds a tick back while the last one's task is pending or running. It then counts as missed.
	NoOverlap bool
}

// Missed is a policy for ticks that were missed.
type Missed int

// The policies for missed ticks.
const (
	// CatchUpOnce collapses them into one task, for the latest of them.
	CatchUpOnce Missed = iota
	// CatchUpAll enqueues each of them, up to the latest 1,000.
	CatchUpAll
	// SkipMissed drops them. A tick that is under 10 seconds late still fires.
	SkipMissed
)

// schedule is a checked Schedule.
type schedule struct {
	Schedule
	ticks     cron.Schedule
	zoneRules string // see cron.Schedule.ZoneRules
	// definition tells this version of the schedule from those of other deploys.
	definition string
}

func (s *Scheduler) checkSchedule(sc Schedule) (*schedule, error) {
	ticks, err := cron.Parse(sc.Cron, sc.Zone)
	err = errors.Join(err, limit.CheckName("Name", sc.Name), sc.Task.check(), limit.Range("Missed", int(sc.Missed), 0, int(SkipMissed)))
	if t := &sc.Task.task; t.ID != "" || !t.RunAt.IsZero() || t.Delay != 0 || t.Debounce {
		err = errors.Join(err, errors.New("each tick gives the task its ID and its time, so Task may have no ID, At, After or Debounce"))
	}
	if err != nil {
		return nil, invalidSchedule(sc.Name, err)
	}
	if sc.Task.task.Tenant != "" {
		if err := s.needs(store.FeatureTenants, "Tenant"); err != nil {
			return nil, err
		}
	}
	rules := ticks.ZoneRules()
	digest := sha256.Sum256(append(fmt.Append(nil, ticks, taskIdentity(&sc.Task.task), sc.Missed, sc.NoOverlap), rules...))
	return &schedule{sc, ticks, rules, fmt.Sprintf("%s@%x", sc.Name, digest[:8])}, nil
}

func invalidSchedule(name string, err error) error {
	return invalid(fmt.Errorf("schedule %.80q: %w", name, err))
}

// AddSchedule declares a schedule in a scheduler that is not running. The kind's handler may be in another process.
//
// While deploys disagree about a schedule, the one that started last decides. Once no running
// process has a schedule, it stops. For one that is made at run time, see [Scheduler.SetSchedule].
func (s *Scheduler) AddSchedule(sc Schedule) error {
	checked, err := s.checkSchedule(sc)
	if err != nil {
		return err
	}
	err = s.alter("AddSchedule", func() error {
		if s.declares(sc.Name) {
			return invalidSchedule(sc.Name, errors.New("the scheduler already has a schedule of that name"))
		}
		s.schedules = append(s.schedules, checked)
		return nil
	})
	if err == nil {
		s.warnOfDialect(context.Background(), checked)
	}
	return err
}

// declares needs the service's lock.
func (s *Scheduler) declares(name string) bool {
	return slices.ContainsFunc(s.schedules, func(known *schedule) bool { return known.Name == name })
}

func (s *Scheduler) warnOfDialect(ctx context.Context, sc *schedule) {
	if warning := sc.ticks.Warning(); warning != "" {
		s.log.WarnContext(ctx, "sexton: other crons read this line differently", "schedule", sc.Name, "cron", sc.Cron, "readings", warning)
	}
}

// taskIdentity returns the value whose printed form stands for a task in its schedule's definition. Deploys of
// every release must agree on that text, so these fields are fixed, and a later field counts only where it is set.
func taskIdentity(t *store.NewTask) any {
	identity := struct {
		_                       struct{}
		ID, Kind, Queue, Key    string
		Priority                int
		Payload                 []byte
		Meta                    map[string]string
		RunAt                   time.Time
		Delay                   time.Duration
		Debounce                bool
		MaxAttempts, MaxCrashes int
		Retention, KeepID       time.Duration
	}{Kind: t.Kind, Queue: t.Queue, Key: t.Key, Priority: t.Priority, Payload: t.Payload, Meta: t.Meta,
		MaxAttempts: t.MaxAttempts, MaxCrashes: t.MaxCrashes, Retention: t.Retention, KeepID: t.KeepID}
	if t.Tenant != "" {
		return []any{identity, t.Tenant}
	}
	return identity
}
