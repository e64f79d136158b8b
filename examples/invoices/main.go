// Invoices is a workflow with fan-in. It bills each customer in a child task, waits for all of them, and sums up.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/sexton/sexton"
)

type invoice struct {
	Month    string `json:"month"`
	Customer int    `json:"customer"`
}

var (
	invoiceRun = sexton.NewKind[string]("invoice-run")
	bill       = sexton.NewKind[invoice]("bill")
)

// runInvoices runs twice: once to spawn the children, and once more when the last of them has ended.
func runInvoices(ctx context.Context, s *sexton.Scheduler, t *sexton.Task[string]) error {
	// The list is a step, so that a customer who signs up meanwhile changes nothing.
	customers, err := sexton.Step(ctx, "customers", listCustomers)
	if err != nil {
		return err
	}
	specs := make([]sexton.Spec, len(customers))
	for i, customer := range customers {
		specs[i] = bill.With(invoice{t.Args, customer})
	}
	bills, err := sexton.Spawn(ctx, "bills", specs...)
	if err != nil {
		return err
	}
	outcome, err := bills.Join(ctx)
	if err != nil {
		return err
	}
	cents, err := sexton.Step(ctx, "total", func(ctx context.Context) (int, error) { return sumResults(ctx, s, t.ID) })
	if err != nil {
		return err
	}
	return t.SetResult(fmt.Sprintf("%s: %d invoices sent for $%d, %d failed", t.Args, outcome.Done, cents/100, outcome.Failed))
}

// sumResults adds up what the children that are done returned.
func sumResults(ctx context.Context, s *sexton.Scheduler, parent string) (sum int, err error) {
	for filter := (sexton.Filter{Parent: parent, State: sexton.Done}); ; {
		page, err := s.List(ctx, filter)
		if err != nil {
			return 0, err
		}
		for _, child := range page.Tasks {
			var cents int
			if err := json.Unmarshal(child.Result, &cents); err != nil {
				return 0, err
			}
			sum += cents
		}
		if filter.Cursor = page.Next; page.Next == "" {
			return sum, nil
		}
	}
}

func listCustomers(context.Context) (customers []int, err error) {
	for customer := range 500 {
		customers = append(customers, customer+1)
	}
	return customers, nil
}

// billCustomer stands for real work: one call in ten fails at first, and one customer in a hundred for good.
func billCustomer(_ context.Context, t *sexton.Task[invoice]) error {
	switch customer := t.Args.Customer; {
	case customer%100 == 0:
		return sexton.Permanent(errors.New("the customer has no address"))
	case customer%10 == 0 && t.Attempt == 1:
		return errors.New("the mail server is busy")
	}
	return t.SetResult(2500)
}

func main() {
	ctx := context.Background()
	s, err := sexton.NewScheduler(sexton.NewMemoryStore(), sexton.Config{Logger: slog.New(slog.DiscardHandler)})
	check(err)
	sexton.Register(s, invoiceRun, func(ctx context.Context, t *sexton.Task[string]) error { return runInvoices(ctx, s, t) })
	sexton.Register(s, bill, billCustomer, sexton.Backoff(func(int, error) time.Duration { return 10 * time.Millisecond }))
	check(s.Start(ctx))

	// The ID keeps a month from being billed twice.
	receipt, err := s.Enqueue(ctx, invoiceRun.With("2026-11", sexton.ID("invoices-2026-11")))
	check(err)
	task, err := s.Wait(ctx, receipt.ID)
	check(err)
	fmt.Println("The run is", task.State, string(task.Result))
	check(s.Stop(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
