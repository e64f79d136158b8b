package sexton_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sexton/sexton"
)

func ExampleStep() {
	s, export, tries := inMemory(), sexton.NewKind[string]("export"), 0
	sexton.Register(s, export, func(ctx context.Context, t *sexton.Task[string]) error {
		file, err := sexton.Step(ctx, "write", func(context.Context) (string, error) {
			fmt.Println("writing") // once, though the handler runs twice
			return t.Args + ".csv", nil
		})
		if err != nil {
			return err
		}
		_, err = sexton.Step(ctx, "upload", func(context.Context) (bool, error) {
			fmt.Println("uploading", file)
			if tries++; tries == 1 {
				return false, sexton.RetryAfter(0, errors.New("503"))
			}
			return true, nil
		})
		return err
	})

	fmt.Println(runToTheEnd(s, export.With("orders"))[0].State)
	// Output:
	// writing
	// uploading orders.csv
	// uploading orders.csv
	// done
}

func ExampleSignal_Await() {
	ctx, s := context.Background(), inMemory()
	checkout, paid := sexton.NewKind[int]("checkout"), sexton.NewSignal[string]("paid")
	sexton.Register(s, checkout, func(ctx context.Context, t *sexton.Task[int]) error {
		payment, err := paid.Await(ctx, "provider", 72*time.Hour)
		if err == nil {
			fmt.Println("order", t.Args, "was paid with", payment)
		}
		return err
	})

	_, err := s.Enqueue(ctx, checkout.With(42, sexton.ID("order-42")))
	if err := errors.Join(err, s.Signal(ctx, "order-42", paid.With("pay_1"))); err != nil {
		log.Fatal(err)
	}
	runUntilEnded(s, "order-42")
	// Output: order 42 was paid with pay_1
}

func ExampleSpawn() {
	s, run, invoice := inMemory(), sexton.NewKind[string]("invoice-run"), sexton.NewKind[int]("invoice")
	sexton.Register(s, invoice, func(_ context.Context, t *sexton.Task[int]) error {
		if t.Args == 2 {
			return sexton.Permanent(errors.New("no address"))
		}
		return nil
	})
	sexton.Register(s, run, func(ctx context.Context, _ *sexton.Task[string]) error {
		children, err := sexton.Spawn(ctx, "invoices", invoice.With(1), invoice.With(2), invoice.With(3))
		if err != nil {
			return err
		}
		ended, err := children.Join(ctx)
		if err == nil {
			fmt.Println(ended.Done, "sent,", ended.Failed, "failed")
		}
		return err
	})

	runToTheEnd(s, run.With("March"))
	// Output: 2 sent, 1 failed
}
