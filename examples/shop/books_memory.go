package main

import (
	"context"
	"sync"
	"time"

	"github.com/sexton/sexton"
)

// memoryBooks has no transactions and needs none: a crash takes the books and the tasks alike.
type memoryBooks struct {
	tasks *sexton.Scheduler

	mu     sync.Mutex
	orders []orderRow // the order with ID n is at n-1
	ledger []orderRow
}

type orderRow struct {
	order
	status    status
	updatedAt time.Time
}

func (b *memoryBooks) place(ctx context.Context, o order, first func(order) sexton.Spec) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	o.ID = int64(len(b.orders) + 1)
	if _, err := b.tasks.Enqueue(ctx, first(o)); err != nil {
		return err
	}
	b.orders = append(b.orders, orderRow{o, placed, time.Now()})
	return nil
}

func (b *memoryBooks) record(ctx context.Context, o order, to status) error {
	_, err := sexton.Step(ctx, "book", func(context.Context) (status, error) { return b.set(o, to), nil })
	return err
}

func (b *memoryBooks) settle(_ context.Context, t *sexton.Task[order], to status, tell func(checkouts) error) error {
	b.set(t.Args, to)
	return tell(b.tasks)
}

func (b *memoryBooks) set(o order, to status) status {
	b.mu.Lock()
	defer b.mu.Unlock()
	row := &b.orders[o.ID-1]
	// Without a transaction, code that runs again has to notice that itself.
	if row.status == placed || row.status == paying {
		if row.status, row.updatedAt = to, time.Now(); to != paying {
			b.ledger = append(b.ledger, *row)
		}
	}
	return row.status
}

func (b *memoryBooks) status(_ context.Context, id int64) (status, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.orders[id-1].status, nil
}

func (b *memoryBooks) stuck(_ context.Context, scan sexton.Scan[order]) (page []order, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, row := range b.orders[scan.After.ID:] {
		if row.status == paying && time.Since(row.updatedAt) > stuckAfter && len(page) < scan.Limit {
			page = append(page, row.order)
		}
	}
	return page, nil
}

func (b *memoryBooks) summary(context.Context) (summary, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	count := map[status]int64{}
	for _, row := range b.orders {
		count[row.status]++
	}
	s := summary{Orders: int64(len(b.orders)), Paying: count[paying], Paid: count[paid],
		Declined: count[declined], Abandoned: count[abandoned], Entries: int64(len(b.ledger))}
	for _, entry := range b.ledger {
		if entry.status == paid {
			s.Cents += entry.Cents
		}
	}
	return s, nil
}
