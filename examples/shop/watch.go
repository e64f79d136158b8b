package main

import (
	"context"
	"fmt"
	"time"

	"github.com/sexton/sexton"
)

// stuckAfter would be some minutes in a real shop.
const stuckAfter = time.Second

// addWatch looks after the orders whose payment the gateway never confirmed. It asks the gateway
// three times. Then it gives up with an alert, and cancels the checkout, which undoes it.
func (s *shop) addWatch() error {
	return sexton.AddWatch(s.reaper, sexton.Watch[order]{
		Name:        "stuck-orders",
		Every:       stuckAfter / 2,
		MaxAttempts: 3,
		Backoff:     soon,
		Key:         func(o order) string { return fmt.Sprint("order-", o.ID) },
		Scan:        s.books.stuck,
		Decide: func(ctx context.Context, t *sexton.Task[order]) (sexton.Verdict, error) {
			now, err := s.books.status(ctx, t.Args.ID)
			if now == paying {
				return sexton.Compensate, nil
			}
			return sexton.Resolved, err
		},
		Compensate: func(ctx context.Context, t *sexton.Task[order]) error {
			outcome, err := gatewayInquire(ctx, t.Args)
			if err != nil {
				return err
			}
			return s.books.settle(ctx, t, outcome, func(c checkouts) error {
				return c.Signal(ctx, t.Args.checkoutID(), confirmed.With("on inquiry", sexton.ID("inquiry")))
			})
		},
		GiveUp: func(ctx context.Context, t *sexton.Task[order]) error {
			return s.books.settle(ctx, t, abandoned, func(c checkouts) error {
				_, err := c.Cancel(ctx, t.Args.checkoutID(), sexton.By("stuck-orders"), sexton.Because("the payment was never confirmed"))
				return err
			})
		},
	})
}
