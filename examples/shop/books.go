package main

import (
	"context"
	"fmt"

	"github.com/sexton/sexton"
)

type order struct {
	ID    int64  `json:"id"`
	Email string `json:"email"`
	Cents int64  `json:"cents"`
}

// checkoutID is the ID of the order's workflow.
func (o order) checkoutID() string { return fmt.Sprint("checkout-", o.ID) }

type status string

// An order that reaches one of the last three gets its one entry in the ledger.
const (
	placed    status = "placed"
	paying    status = "paying" // the gateway has promised to confirm it later
	paid      status = "paid"
	declined  status = "declined"
	abandoned status = "abandoned"
)

// books holds the shop's own data: the orders and the ledger.
type books interface {
	// place gives the order an ID, stores it, and enqueues its first task.
	place(ctx context.Context, o order, first func(order) sexton.Spec) error
	// record is a step of the checkout. It sets the order's status, and books it if that is final.
	record(ctx context.Context, o order, to status) error
	// settle ends a watch's task by booking its order, and tells the checkout in the same commit.
	settle(ctx context.Context, t *sexton.Task[order], to status, tell func(checkouts) error) error
	status(ctx context.Context, id int64) (status, error)
	// stuck returns a page of the orders that have been paying for longer than stuckAfter.
	stuck(ctx context.Context, scan sexton.Scan[order]) ([]order, error)
	summary(ctx context.Context) (summary, error)
}

// checkouts reaches running checkouts: at once as a Scheduler, or in a transaction as a TxEnqueuer.
type checkouts interface {
	Signal(context.Context, string, sexton.Message, ...sexton.ChangeOption) error
	Cancel(context.Context, string, ...sexton.ChangeOption) (sexton.TaskInfo, error)
}

type summary struct {
	Orders, Paying, Paid, Declined, Abandoned int64
	Entries, Cents                            int64 // of the ledger; only paid entries add to Cents
}
