package integration

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
)

var book = sexton.NewKind[int]("book", sexton.MaxAttempts(1))

// bookkeeper hangs in a task's first attempt, and writes a ledger row in any later one.
var bookkeeper = role("bookkeeper", func(ctx context.Context, db database, _ []string) error {
	s, err := sexton.NewScheduler(db.Store, sexton.Config{Lease: 2 * time.Second})
	if err != nil {
		return err
	}
	sexton.Register(s, book, func(ctx context.Context, t *sexton.Task[int]) error {
		fmt.Println("attempt", t.Attempt, "unknown", t.OutcomeUnknown)
		if t.Attempt == 1 {
			select {}
		}
		return t.Complete(ctx, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `insert into ledger values ($1)`, t.Args)
			return err
		})
	})
	return s.Run(ctx)
})

func TestKilledWorkersTaskRunsAgainAtNoCostInAttempts(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	db.exec(t, `create table ledger (amount int)`)
	s := newScheduler(t, db.Store, sexton.Config{})
	id := enqueue(t, s, book.With(42))

	first := spawn(t, bookkeeper, db.URL)
	first.awaitLine(t, "attempt 1 unknown false")
	first.kill()
	spawn(t, bookkeeper, db.URL).awaitLine(t, "attempt 2 unknown true")

	task := ended(t, s, id)
	require.Equal(t, []any{sexton.Done, 0, 1}, []any{task.State, task.Failures, task.Crashes})
	require.Equal(t, []sexton.Reason{"enqueued", "claimed", "worker_lost", "claimed", "succeeded"}, reasons(t, s, id))
	require.Equal(t, 1, db.count(t, `select count(*) from ledger`))
}
