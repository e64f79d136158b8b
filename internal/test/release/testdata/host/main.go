// Host is a program that was written against the first release. A test builds it against that release and against today's code.
//
// It takes a database URL and its own name, and obeys one command for each line of its input. It answers "ok", or exits.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sexton/sexton"
)

var (
	book = sexton.NewKind[int]("book")
	tick = sexton.NewKind[string]("tick", sexton.Meta("from", "cron"), sexton.Priority(3))
)

func main() {
	ctx, name := context.Background(), os.Args[2]
	pool := must(pgxpool.New(ctx, os.Args[1]))
	st := must(sexton.NewPostgresStore(pool, sexton.PostgresConfig{}))
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	s := must(sexton.NewScheduler(st, sexton.Config{Name: name, Workers: 4, Lease: time.Minute, PollInterval: 50 * time.Millisecond, Logger: logger}))
	r := must(sexton.NewReaper(st, sexton.ReaperConfig{Name: name, Lease: time.Minute, Logger: logger}))
	write := func(ctx context.Context, what string) func(pgx.Tx) error {
		return func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `insert into ledger (what, host) values ($1, $2)`, what, name)
			return err
		}
	}

	sexton.Register(s, book, func(ctx context.Context, t *sexton.Task[int]) error {
		if t.Args%10 == 0 && t.Attempt == 1 {
			return errors.New("not yet")
		}
		return t.Complete(ctx, write(ctx, t.ID))
	}, sexton.KeyLimit(1), sexton.Backoff(func(int, error) time.Duration { return 0 }))
	sexton.Register(s, tick, func(ctx context.Context, t *sexton.Task[string]) error { return t.Complete(ctx, write(ctx, t.ID)) })
	check(s.AddSchedule(sexton.Schedule{Name: "ticks", Cron: "@every 1s", Task: tick.With("t", sexton.Key("k"))}))
	check(sexton.AddWatch(r, sexton.Watch[string]{
		Name: "orders", Every: 50 * time.Millisecond, Key: func(id string) string { return id },
		Scan:       sexton.ScanSQL(pool, "id", func(id string) string { return id }, `select id from orders where id not in (select what from ledger)`),
		Compensate: func(ctx context.Context, t *sexton.Task[string]) error { return t.Complete(ctx, write(ctx, t.Args)) },
	}))

	enqueued := 0
	for input := bufio.NewScanner(os.Stdin); input.Scan(); fmt.Println("ok") {
		switch input.Text() {
		case "migrate":
			check(st.Migrate(ctx))
		case "start":
			check(errors.Join(s.Start(ctx), r.Start(ctx)))
		case "enqueue":
			var specs []sexton.Spec
			for range 100 {
				enqueued++
				specs = append(specs, book.With(enqueued, sexton.ID(fmt.Sprint("book-", name, enqueued)), sexton.Key(fmt.Sprint(enqueued%20))))
			}
			must(s.EnqueueMany(ctx, specs))
		case "inspect":
			check(s.Health(ctx))
			must(s.Stats(ctx, sexton.StatsRequest{Series: time.Hour, Failures: true}))
			must(s.Status(ctx))
			must(s.Incidents(ctx, sexton.IncidentFilter{Watch: "orders"}))
			for _, task := range must(s.List(ctx, sexton.Filter{Limit: 20})).Tasks {
				must(s.Explain(ctx, task.ID))
				must(s.History(ctx, task.ID))
			}
		}
	}
	check(errors.Join(s.Stop(ctx), r.Stop(ctx)))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
