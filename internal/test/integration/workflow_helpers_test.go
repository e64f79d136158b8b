package integration

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
)

var (
	flowKind    = sexton.NewKind[string]("flow")
	partKind    = sexton.NewKind[string]("part")
	undoKind    = sexton.NewKind[string]("undo")
	goAhead     = sexton.NewSignal[string]("go ahead")
	retryAtOnce = sexton.Backoff(func(int, error) time.Duration { return 0 })
)

type flowHandler = func(context.Context, *sexton.Task[string]) error

// flows is a scheduler that runs workflows, their children and their undos, and notes what they do.
type flows struct {
	*sexton.Scheduler
	t     *testing.T
	notes *flowNotes
}

type flowNotes struct {
	mu    sync.Mutex
	lines []string
}

func (n *flowNotes) add(line string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lines = append(n.lines, line)
}

func (n *flowNotes) all() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.lines)
}

// step is a step that notes its name each time that it runs.
func (n *flowNotes) step(ctx context.Context, name string, err error, opts ...sexton.StepOption) error {
	_, err = sexton.Step(ctx, name, func(context.Context) (string, error) {
		n.add(name)
		return name, err
	}, opts...)
	return err
}

func undoing(what string) sexton.StepOption { return sexton.Undo(undoKind.With(what)) }

// startFlows notes the argument of each undo. The handler of the children may be nil.
func startFlows(t *testing.T, st sexton.Store, notes *flowNotes, flow, part flowHandler) flows {
	s := newScheduler(t, st, sexton.Config{Lease: ampleLease, Workers: 200, PollInterval: 100 * time.Millisecond})
	sexton.Register(s, flowKind, flow, retryAtOnce)
	sexton.Register(s, undoKind, func(_ context.Context, undo *sexton.Task[string]) error {
		notes.add(undo.Args)
		if undo.Args == "fail to undo" {
			return sexton.Permanent(context.DeadlineExceeded)
		}
		return nil
	})
	if part != nil {
		sexton.Register(s, partKind, part, retryAtOnce)
	}
	start(t, s)
	return flows{s, t, notes}
}

func (f flows) begin(id string, opts ...sexton.Option) {
	f.t.Helper()
	enqueue(f.t, f.Scheduler, flowKind.With(id, opts...).With(sexton.ID(id)))
}

func (f flows) task(id string) sexton.TaskInfo {
	f.t.Helper()
	task, err := f.Get(f.t.Context(), id)
	require.NoError(f.t, err)
	return task
}

func (f flows) ends(id string, want sexton.State) sexton.TaskInfo {
	f.t.Helper()
	task := ended(f.t, f.Scheduler, id)
	require.Equal(f.t, want, task.State, "%s: %s", id, task.LastError)
	return task
}

// waitsAt returns once the task waits, with that step as its last.
func (f flows) waitsAt(id, step string) {
	f.t.Helper()
	await(f.t, id+" waits at "+step, func() bool {
		steps, err := f.Steps(f.t.Context(), id)
		require.NoError(f.t, err)
		return len(steps) > 0 && steps[len(steps)-1].Name == step && f.task(id).Waiting
	})
}

func (f flows) signal(id, value string) {
	f.t.Helper()
	require.NoError(f.t, f.Signal(f.t.Context(), id, goAhead.With(value)))
}

func (f flows) noted(line string) {
	f.t.Helper()
	await(f.t, line+" is noted", func() bool { return slices.Contains(f.notes.all(), line) })
}

// stopNow interrupts the handlers.
func (f flows) stopNow() {
	ctx, cancel := context.WithCancel(f.t.Context())
	cancel()
	_ = f.Stop(ctx)
}

func awaitGoAhead(ctx context.Context, name string) error {
	_, err := goAhead.Await(ctx, name, sexton.Forever)
	return err
}

func spawnAndJoin(ctx context.Context, specs ...sexton.Spec) (sexton.Outcome, error) {
	children, err := sexton.Spawn(ctx, "parts", specs...)
	if err != nil {
		return sexton.Outcome{}, err
	}
	return children.Join(ctx)
}

func namedPart(id string, opts ...sexton.Option) sexton.Spec {
	return partKind.With(id, opts...).With(sexton.ID(id))
}
