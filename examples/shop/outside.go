package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sexton/sexton"
)

// This file fakes the world outside: customers, a warehouse, a payment gateway and a mail server.

func randomOrder() order {
	return order{Email: fmt.Sprintf("customer-%d@example.com", 1+rand.N(200)), Cents: 499 + 100*rand.Int64N(120)}
}

func warehouseReserve(ctx context.Context, o order) (shelf string, err error) {
	return fmt.Sprint("shelf-", o.ID%7), work(ctx, 10*time.Millisecond)
}

func warehouseRelease(ctx context.Context, _ order) error { return work(ctx, 10*time.Millisecond) }

func warehouseShip(ctx context.Context, o order) (parcel string, err error) {
	return fmt.Sprint("parcel-", o.ID), work(ctx, 10*time.Millisecond)
}

var errDeclined = errors.New("the card was declined")

// gatewayRefund does nothing for an order that was never charged, as an undo must.
func gatewayRefund(ctx context.Context, _ order) error { return work(ctx, 50*time.Millisecond) }

// gatewayCharge fails one call in four. A real gateway takes the key to recognize a charge that it has
// already made. This one gets the same effect from deciding by the order's ID.
func gatewayCharge(ctx context.Context, idempotencyKey string, o order) (status, error) {
	if err := work(ctx, 100*time.Millisecond); err != nil {
		return "", err
	}
	switch {
	case rand.N(4) == 0:
		return "", fmt.Errorf("gateway: 503 Service Unavailable for %s", idempotencyKey)
	case o.ID%10 == 0:
		return paying, nil // and the confirmation never comes
	case o.ID%17 == 0:
		return "", sexton.Permanent(errDeclined)
	}
	return paid, nil
}

// gatewayInquire asks what became of a payment. The gateway has lost track of some.
func gatewayInquire(ctx context.Context, o order) (status, error) {
	if err := work(ctx, 50*time.Millisecond); err != nil {
		return "", err
	}
	if o.ID%30 == 0 {
		return "", errors.New("gateway: the payment is still under review")
	}
	return paid, nil
}

func sendMail(ctx context.Context, to string) error {
	if !strings.Contains(to, "@") {
		return sexton.Permanent(errors.New("mail: 553 the address has no domain")) // no retry would help
	}
	return work(ctx, 30*time.Millisecond)
}

// work takes about d.
func work(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d/2 + rand.N(d)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
