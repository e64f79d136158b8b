//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
)

var secondHand = role("second hand", func(ctx context.Context, db database, _ []string) error {
	s, err := sexton.NewScheduler(db.Store, sexton.Config{Lease: time.Second, PollInterval: 100 * time.Millisecond, Logger: quiet})
	if err != nil {
		return err
	}
	sexton.Register(s, flowJob, func(ctx context.Context, t *flowTask) error {
		return t.Complete(ctx, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `insert into ticks values ($1)`, t.Tick())
			return err
		})
	})
	tick := sexton.Schedule{Name: "tick", Cron: "@every 1s", Missed: sexton.CatchUpAll, Task: flowJob.With(0, sexton.Retention(0))}
	if err := errors.Join(s.AddSchedule(tick), s.Start(ctx)); err != nil {
		return err
	}
	fmt.Println("started")
	select {}
})

func TestEachTickRunsOnceAcrossProcessesWithOneFrozen(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	db.exec(t, `create table ticks (at timestamptz)`)
	awaitTicks := func(n int) {
		n += db.count(t, `select count(*) from ticks`)
		await(t, "ticks run, and leave no gap", func() bool {
			return db.count(t, `select (count(*) >= $1 and count(*) > extract(epoch from max(at) - min(at)))::int from ticks`, n) == 1
		})
	}
	var frozen *process
	for range 3 {
		frozen = spawn(t, secondHand, db.URL)
		frozen.awaitLine(t, "started")
	}
	awaitTicks(1)
	require.NoError(t, frozen.Signal(syscall.SIGSTOP))
	awaitTicks(2)
	require.NoError(t, frozen.Signal(syscall.SIGCONT))
	awaitTicks(2)
	require.Zero(t, db.count(t, `select count(*) - count(distinct at) from ticks`))
}
