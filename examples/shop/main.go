// Shop runs a workflow for each order: it reserves the stock, charges the card through a flaky gateway, books the order once
// in a ledger and ships it, or else undoes what it did. A watch finds the orders that got stuck, and a schedule writes a nightly report.
//
//	go run ./examples/shop                          # a few orders, in memory
//	go run ./examples/shop -listen 127.0.0.1:8080   # stays busy, with the dashboard and /metrics
//
// With DATABASE_URL it runs on Postgres, in the schemas "shop" and "sexton". Start several
// copies to see them share the work, and kill one to see the others finish it.
//
// Read tasks.go first, then books_postgres.go and watch.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sexton/sexton"
)

type shop struct {
	tasks  *sexton.Scheduler
	reaper *sexton.Reaper
	books  books
}

func main() {
	orders := flag.Int("orders", 40, "how many orders to place at the start")
	listen := flag.String("listen", "", "stay busy, and serve the dashboard and /metrics at this address; there is no login, so keep to 127.0.0.1")
	flag.Parse()
	if err := run(*orders, *listen); err != nil {
		log.Fatal(err)
	}
}

func run(orders int, listen string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var (
		pool *pgxpool.Pool
		err  error
	)
	if url := os.Getenv("DATABASE_URL"); url != "" {
		if pool, err = pgxpool.New(ctx, url); err != nil {
			return err
		}
		defer pool.Close()
	}
	s, err := newShop(ctx, pool)
	if err != nil {
		return err
	}
	if listen != "" {
		err = s.serve(ctx, listen, orders)
	} else {
		err = s.demo(ctx, orders)
	}
	if ctx.Err() != nil {
		err = nil // interrupted on purpose
	}

	// Running tasks get a moment to finish. What is left goes back for the next worker.
	drain, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return errors.Join(err, s.reaper.Stop(drain), s.tasks.Stop(drain))
}

// newShop sets the shop up on Postgres, or in memory if pool is nil.
func newShop(ctx context.Context, pool *pgxpool.Pool) (s *shop, err error) {
	var store sexton.Store = sexton.NewMemoryStore()
	if pool != nil {
		if store, err = migrate(ctx, pool); err != nil {
			return nil, err
		}
	}

	// The times are short, so that there is something to see. The defaults suit a real shop.
	const lease, poll = 3 * time.Second, 200 * time.Millisecond
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	s = &shop{}
	if s.tasks, err = sexton.NewScheduler(store, sexton.Config{Workers: 8, Lease: lease, PollInterval: poll, Logger: logger, OnAlert: printAlerts}); err != nil {
		return nil, err
	}
	if s.reaper, err = sexton.NewReaper(store, sexton.ReaperConfig{Lease: lease, PollInterval: poll, Logger: logger}); err != nil {
		return nil, err
	}
	s.books = &memoryBooks{tasks: s.tasks}
	if pool != nil {
		s.books = postgresBooks{pool, s.tasks}
	}
	return s, errors.Join(s.addTasks(), s.addWatch())
}

func (s *shop) start(ctx context.Context) error {
	if err := s.tasks.Start(ctx); err != nil {
		return err
	}
	return s.reaper.Start(ctx)
}

// printAlerts stands where a real shop would use ext/webhook.
func printAlerts(_ context.Context, alerts []sexton.Alert) error {
	for _, a := range alerts {
		about := a.Kind + " " + a.TaskID
		if a.Watch != "" {
			about = a.Watch + " " + a.Key
		}
		fmt.Printf("ALERT %s, %s: %s\n", a.Type, about, a.Error)
	}
	return nil
}
