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
		if p.paused != "" {
			return a.report(changed{Action: "resume", Count: 1}, "Resumed the %s %s. %s", p.scope, p.name, p.paused)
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
				{"kind", kind, a.s.PauseKind, a.s.ResumeKind, ""},
				{"queue", queue, a.s.PauseQueue, a.s.ResumeQueue, ""},
				{"schedule", schedule, a.s.PauseSchedule, a.s.ResumeSchedule, ""},
			}, func(p pausable) bool { return p.name == "" })
			if len(named) != 1 {
				return errors.New(verb + " needs one of --kind, --queue and --schedule")
			}
			p := named[0]
			var err error
			if p.paused, err = a.describePause(ctx, p, force); err != nil {
				return err
			}
			return run(ctx, p)
		}),
	}
	c.Flags().StringVar(&kind, "kind", "", "the kind")
	c.Flags().StringVar(&queue, "queue", "", "the queue")
	c.Flags().StringVar(&schedule, "schedule", "", "the stored schedule")
	c.Flags().BoolVar(&force, "force", false, "take a kind or a queue that no task or worker has had yet")
	a.completeFlags(c, "kind", "queue")
	return a.recorded(c)
}

// describePause returns the text for p.paused. A name that nothing has is an error, since it is likely mistyped.
func (a *app) describePause(ctx context.Context, p pausable, force bool) (string, error) {
	if p.scope == "schedule" {
		found, err := a.s.Schedules(ctx, sexton.ScheduleFilter{Name: p.name})
		if len(found) == 0 || found[0].Hold != sexton.SchedulePaused {
			return "", err
		}
		return found[0].Why, nil
	}
	known, badNames := a.knownNames(ctx)
	status, err := a.s.Status(ctx)
	if err := cmp.Or(badNames, err); err != nil {
		return "", err
	} else if !force && !slices.Contains(known[p.scope], p.name) {
		return "", fmt.Errorf("%w: no task or worker has the %s %q: check its spelling, or pass --force", sexton.ErrNotFound, p.scope, p.name)
	}
	for _, pause := range status.Pauses {
		if string(pause.Scope) == p.scope && pause.Name == p.name {
			return strings.TrimSpace("It was paused at "+stamp(pause.At)+" "+signed(pause.Actor, pause.Note)) + ".", nil
		}
	}
	return "", nil
}
