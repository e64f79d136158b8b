package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sexton/sexton"
)

// pausable is what pause and resume act on.
type pausable struct {
	scope, name   string
	pause, resume func(context.Context, string, ...sexton.ChangeOption) error
	// paused says when and by whom it was paused. It is empty if it is not.
	paused string
	// snoozed says that a handler holds the kind back with SnoozeKind.
	snoozed bool
}

func (a *app) pauseCommand() *cobra.Command {
	return a.pausableCommand("pause", "Stop starting the tasks of a kind or a queue, or firing a stored schedule", func(ctx context.Context, p pausable) error {
		if p.paused != "" {
			return a.report(changed{Action: "pause"}, "%s That pause stays as it is.", p.paused)
		}
		if err := p.pause(ctx, p.name, a.signature()...); err != nil {
			return err
		}
		return a.report(changed{Action: "pause", Count: 1}, "Paused the %s %s.", p.scope, p.name)
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.pausableCommand("resume", "End a pause, and any snooze of the kind", func(ctx context.Context, p pausable) error {
		if err := p.resume(ctx, p.name, a.signature()...); err != nil {
			return err
		}
		if p.paused != "" || p.snoozed {
			return a.report(changed{Action: "resume", Count: 1}, "Resumed the %s %s. %s", p.scope, p.name, cmp.Or(p.paused, "A handler had snoozed it."))
		}
		return a.report(changed{Action: "resume"}, "Nobody had paused the %s %s.", p.scope, p.name)
	})
}

func (a *app) pausableCommand(verb, short string, run func(context.Context, pausable) error) *cobra.Command {
	var kind, queue, schedule string
	var force bool
	c := &cobra.Command{
		Use:   verb + " {--kind KIND | --queue QUEUE | --schedule NAME}",
		Short: short,
		Args:  takes(0, 0),
		RunE: a.onOneStore(func(ctx context.Context, _ []string) error {
			named := slices.DeleteFunc([]pausable{
				{scope: "kind", name: kind, pause: a.s.PauseKind, resume: a.s.ResumeKind},
				{scope: "queue", name: queue, pause: a.s.PauseQueue, resume: a.s.ResumeQueue},
				{scope: "schedule", name: schedule, pause: a.s.PauseSchedule, resume: a.s.ResumeSchedule},
			}, func(p pausable) bool { return p.name == "" })
			if len(named) != 1 {
				return errors.New(verb + " needs one of --kind, --queue and --schedule")
			}
			if err := a.readPause(ctx, &named[0], force); err != nil {
				return err
			}
			return run(ctx, named[0])
		}),
	}
	c.Flags().StringVar(&kind, "kind", "", "the kind")
	c.Flags().StringVar(&queue, "queue", "", "the queue")
	c.Flags().StringVar(&schedule, "schedule", "", "the stored schedule")
	c.Flags().BoolVar(&force, "force", false, "take a kind or a queue that no task or worker has had yet")
	a.completeFlags(c, "kind", "queue")
	return a.recorded(c)
}

// readPause sets p.paused and p.snoozed. A name that nothing has is an error, since it is likely mistyped.
func (a *app) readPause(ctx context.Context, p *pausable, force bool) error {
	if p.scope == "schedule" {
		found, err := a.s.Schedules(ctx, sexton.ScheduleFilter{Name: p.name})
		if len(found) > 0 && found[0].Hold == sexton.SchedulePaused {
			p.paused = found[0].Why
		}
		return err
	}
	known, badNames := a.knownNames(ctx)
	status, err := a.s.Status(ctx)
	if err := cmp.Or(badNames, err); err != nil {
		return err
	} else if !force && !slices.Contains(known[p.scope], p.name) {
		return fmt.Errorf("%w: no task or worker has the %s %q: check its spelling, or pass --force", sexton.ErrNotFound, p.scope, p.name)
	}
	for _, pause := range status.Pauses {
		switch {
		case pause.Name != p.name:
		case string(pause.Scope) == p.scope:
			p.paused = strings.TrimSpace("It was paused at "+stamp(pause.At)+" "+signed(pause.Actor, pause.Note)) + "."
		case pause.Scope == sexton.ScopeSnooze && p.scope == "kind":
			p.snoozed = true
		}
	}
	return nil
}
