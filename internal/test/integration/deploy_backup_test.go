package integration

import (
	"context"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
)

func TestDumpUnderLoadRestoresAndItsRunningTasksAreRecovered(t *testing.T) {
	t.Parallel()
	server := deployServer(t)
	live := deployMigrate(t, server.URL("postgres"))
	run := func(program string, args ...string) {
		output, err := exec.CommandContext(t.Context(), server.Bin(program), args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	slow := sexton.NewKind[string]("slow", sexton.MaxCrashes(100))
	s := newScheduler(t, live.Store, sexton.Config{Lease: time.Hour})
	sexton.Register(s, deployEntry, deployWrite[string])
	sexton.Register(s, slow, func(ctx context.Context, _ *sexton.Task[string]) error { <-ctx.Done(); return ctx.Err() })
	start(t, s)
	enqueue(t, s, slow.With("", sexton.ID("slow")))
	await(t, "the slow task runs", func() bool { return len(reasons(t, s, "slow")) == 2 })

	load := startDeployLoad(t, connect(t, live.URL))
	load.awaitMore(t, 30)
	before, dump := load.count.Load(), filepath.Join(t.TempDir(), "dump")
	run("pg_dump", "--format", "custom", "--file", dump, "--dbname", live.URL)
	load.awaitMore(t, 5)
	load.stop()

	live.exec(t, `create database restored`)
	run("pg_restore", "--exit-on-error", "--dbname", server.URL("restored"), dump)
	restored := connect(t, server.URL("restored"))
	require.NoError(t, restored.Store.Migrate(t.Context()))
	require.Equal(t, 1, restored.count(t, `select count(*) from sexton.tasks where id = 'slow' and state = 'running'`))
	// The long lease kept the task running on a starved machine. This stands for the hour passing.
	restored.exec(t, `update sexton.worker set lease = 1000`)

	heir := newScheduler(t, restored.Store, sexton.Config{Lease: 2 * time.Second})
	sexton.Register(heir, deployEntry, deployWrite[string])
	sexton.Register(heir, slow, deployWrite[string])
	start(t, heir)
	again, err := heir.Enqueue(t.Context(), deployEntry.With("", sexton.ID(load.ids[0])))
	require.NoError(t, err)
	require.True(t, again.Duplicate)
	requireEachEnteredOnce(t, restored, append(load.ids[:before:before], "slow", enqueue(t, heir, deployEntry.With(""))))
	require.Equal(t, []sexton.Reason{"enqueued", "claimed", "worker_lost", "claimed"}, reasons(t, heir, "slow")[:4])
}
