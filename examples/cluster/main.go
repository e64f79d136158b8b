// Cluster spreads tenants over several Postgres nodes. Each tenant has a home node, which keeps its tasks,
// and every process runs one Scheduler for each node.
//
//	NODES='postgres://127.0.0.1:5432/a postgres://127.0.0.1:5432/b' go run ./examples/cluster
//
// The nodes are those of one Citus cluster, its coordinator first, or else plain databases. Each gets the schemas "sexton" and "cluster".
// On Citus the ledger is one distributed table. Otherwise each database has its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton"
)

type payment struct {
	Tenant string `json:"tenant"`
	Cents  int64  `json:"cents"`
}

var book = sexton.NewKind[payment]("book")

// bookPayment commits the ledger row with the task's end. On Citus, the row may lie on another node than the task.
func bookPayment(ctx context.Context, t *sexton.Task[payment]) error {
	return t.Complete(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `insert into cluster.ledger values ($1, $2, $3)`, t.Args.Tenant, t.ID, t.Args.Cents)
		return err
	})
}

func main() {
	tenants := flag.Int("tenants", 12, "how many tenants pay")
	payments := flag.Int("payments", 25, "how many payments each makes; a second run repeats their IDs, and so adds none")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, strings.Fields(os.Getenv("NODES")), *tenants, *payments); err != nil {
		log.Print(err)
		defer os.Exit(1)
	}
}

func run(ctx context.Context, urls []string, tenants, payments int) (err error) {
	if len(urls) == 0 {
		return errors.New("set NODES to the URLs of the nodes, with spaces between them")
	}
	c, err := connect(ctx, urls)
	if err != nil {
		return err
	}
	defer func() {
		drain, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		err = errors.Join(err, c.close(drain))
	}()
	for _, n := range c {
		sexton.Register(n.tasks, book, bookPayment, sexton.TenantLimit(4))
		if err := n.tasks.Start(ctx); err != nil {
			return err
		}
	}

	for i := range tenants {
		if err := pay(ctx, c, fmt.Sprint("tenant-", i), payments); err != nil {
			return err
		}
	}
	for i, n := range c {
		done, err := n.tasks.Count(ctx, sexton.Filter{Kind: book.Name(), State: sexton.Done})
		if err != nil {
			return err
		}
		fmt.Printf("node %d has %d done tasks\n", i, done)
	}
	return nil
}

// pay enqueues a tenant's payments at its home, and waits for them. An ID is unique on one node only, so it must always go there.
func pay(ctx context.Context, c cluster, tenant string, payments int) error {
	home, err := c.home(ctx, tenant)
	if err != nil {
		return err
	}
	specs := make([]sexton.Spec, payments)
	for i := range specs {
		specs[i] = book.With(payment{tenant, 100}, sexton.Tenant(tenant), sexton.ID(fmt.Sprint(tenant, "/payment-", i)))
	}
	receipts, err := home.tasks.EnqueueMany(ctx, specs)
	for _, receipt := range receipts {
		if err == nil {
			_, err = home.tasks.Wait(ctx, receipt.ID)
		}
	}
	return err
}
