package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sexton/sexton"
)

var (
	checkout = sexton.NewKind[order]("checkout", sexton.Retention(time.Hour))
	release  = sexton.NewKind[order]("release", sexton.Retention(time.Hour))
	refund   = sexton.NewKind[order]("refund", sexton.Retention(time.Hour))
	receipt  = sexton.NewKind[order]("receipt", sexton.Retention(time.Hour), sexton.Queue("mail"))
	report   = sexton.NewKind[struct{}]("report")

	confirmed = sexton.NewSignal[string]("confirmed")
)

func (s *shop) addTasks() error {
	sexton.Register(s.tasks, checkout, s.checkout, sexton.Timeout(30*time.Second), sexton.Backoff(soon))
	sexton.Register(s.tasks, release, func(ctx context.Context, t *sexton.Task[order]) error { return warehouseRelease(ctx, t.Args) })
	sexton.Register(s.tasks, refund, func(ctx context.Context, t *sexton.Task[order]) error { return gatewayRefund(ctx, t.Args) })
	sexton.Register(s.tasks, receipt, sendReceipt)
	sexton.Register(s.tasks, report, s.report)

	// However many copies of the shop run, each night has one report.
	return s.tasks.AddSchedule(sexton.Schedule{Name: "nightly-report", Cron: "0 2 * * *", Task: report.With(struct{}{})})
}

func soon(attempt int, _ error) time.Duration { return time.Duration(attempt) * 100 * time.Millisecond }

// place stores an order together with its checkout.
func (s *shop) place(ctx context.Context, o order) error {
	return s.books.place(ctx, o, func(o order) sexton.Spec {
		return checkout.With(o, sexton.ID(o.checkoutID()), sexton.Key(o.Email))
	})
}

// checkout is a workflow. It runs again from the top after each error, wait or crash, and skips the steps that are on record.
// If it fails or is canceled, the payment is refunded and then the stock is released.
func (s *shop) checkout(ctx context.Context, t *sexton.Task[order]) error {
	o := t.Args
	_, err := sexton.Step(ctx, "reserve", func(ctx context.Context) (string, error) { return warehouseReserve(ctx, o) }, sexton.Undo(release.With(o)))
	if err != nil {
		return err
	}
	// A step may run more than once, so the task's ID keeps the gateway from charging twice.
	payment, err := sexton.Step(ctx, "charge", func(ctx context.Context) (status, error) { return gatewayCharge(ctx, t.ID, o) }, sexton.Undo(refund.With(o)))
	if errors.Is(err, errDeclined) {
		return errors.Join(s.books.record(ctx, o, declined), err)
	} else if err != nil {
		return err // tried again after the backoff
	}
	if err := s.books.record(ctx, o, payment); err != nil {
		return err
	}
	if payment == paying {
		// The wait holds no worker. The gateway's webhook would end it; here that never comes, and the watch steps in.
		if _, err := confirmed.Await(ctx, "confirmation", 72*time.Hour); err != nil {
			return err
		}
	}
	if _, err := sexton.Step(ctx, "ship", func(ctx context.Context) (string, error) { return warehouseShip(ctx, o) }); err != nil {
		return err
	}
	_, err = sexton.Spawn(ctx, "receipt", receipt.With(o, sexton.ID(fmt.Sprint("receipt-", o.ID))))
	return err
}

func sendReceipt(ctx context.Context, t *sexton.Task[order]) error {
	return sendMail(ctx, t.Args.Email)
}

func (s *shop) report(ctx context.Context, t *sexton.Task[struct{}]) error {
	sum, err := s.books.summary(ctx)
	if err != nil {
		return err
	}
	return t.SetResult(fmt.Sprintf("%d orders, %d ledger entries, $%d.%02d taken", sum.Orders, sum.Entries, sum.Cents/100, sum.Cents%100))
}
