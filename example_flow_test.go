package sexton_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"github.com/sexton/sexton"
)

// runToTheEnd enqueues the specs, runs the scheduler until they have ended, and returns them.
func runToTheEnd(s *sexton.Scheduler, specs ...sexton.Spec) []sexton.TaskInfo {
	ctx := context.Background()
	receipts, err := s.EnqueueMany(ctx, specs)
	if err = errors.Join(err, s.Start(ctx)); err != nil {
		log.Fatal(err)
	}
	tasks := make([]sexton.TaskInfo, len(receipts))
	for i, receipt := range receipts {
		if tasks[i], err = s.Wait(ctx, receipt.ID); err != nil {
			log.Fatal(err)
		}
	}
	_ = s.Stop(ctx)
	return tasks
}

func ExampleGlobalLimit() {
	s, export := inMemory(), sexton.NewKind[string]("export")
	var running atomic.Int32
	sexton.Register(s, export, func(context.Context, *sexton.Task[string]) error {
		defer running.Add(-1)
		fmt.Println("running at once:", running.Add(1))
		return nil
	}, sexton.GlobalLimit(1)) // in all processes together

	runToTheEnd(s, export.With("orders"), export.With("invoices"))
	// Output:
	// running at once: 1
	// running at once: 1
}

func ExampleKeyLimit() {
	s, event := inMemory(), sexton.NewKind[string]("account-event")
	sexton.Register(s, event, func(_ context.Context, t *sexton.Task[string]) error {
		fmt.Println(t.Args, "attempt", t.Attempt)
		if t.Args == "open" && t.Attempt == 1 {
			return errors.New("try again")
		}
		return nil
	}, sexton.KeyLimit(1), sexton.Backoff(func(int, error) time.Duration { return time.Millisecond }))

	runToTheEnd(s, event.With("open", sexton.Key("customer-42")), event.With("deposit", sexton.Key("customer-42")))
	// Output:
	// open attempt 1
	// open attempt 2
	// deposit attempt 1
}

func ExampleRateLimit() {
	s, call := inMemory(), sexton.NewKind[int]("call-api")
	// 50 starts a second, one at a time.
	sexton.Register(s, call, func(context.Context, *sexton.Task[int]) error { return nil }, sexton.RateLimit(50, time.Second, 1))

	tasks := runToTheEnd(s, call.With(1), call.With(2), call.With(3))
	fmt.Println("the third waited 40ms or more:", tasks[2].EndedAt.Sub(tasks[2].CreatedAt) >= 40*time.Millisecond)
	// Output: the third waited 40ms or more: true
}

func ExampleDebounce() {
	s := inMemory()
	index := sexton.NewKind[string]("index", sexton.Debounce(10*time.Millisecond))
	sexton.Register(s, index, func(_ context.Context, t *sexton.Task[string]) error {
		fmt.Println("indexing", t.Args)
		return nil
	})

	page := sexton.Key("page-1")
	tasks := runToTheEnd(s, index.With("draft 1", page), index.With("draft 2", page), index.With("draft 3", page))
	fmt.Println(tasks[0].State, tasks[1].State, tasks[2].State)
	// Output:
	// indexing draft 3
	// canceled canceled done
}

func ExampleScheduler_PauseKind() {
	ctx, s, mail := context.Background(), inMemory(), sexton.NewKind[string]("mail")
	if err := s.PauseKind(ctx, mail.Name(), sexton.By("grace"), sexton.Because("wrong template")); err != nil {
		log.Fatal(err)
	}
	receipt, err := s.Enqueue(ctx, mail.With("customer"))
	if err != nil {
		log.Fatal(err)
	}
	why, err := s.Explain(ctx, receipt.ID)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(why.Cause)
	// Output: paused
}

func ExampleTask_SetResult() {
	s, square := inMemory(), sexton.NewKind[int]("square")
	sexton.Register(s, square, func(_ context.Context, t *sexton.Task[int]) error {
		return t.SetResult(t.Args * t.Args)
	})

	fmt.Println(string(runToTheEnd(s, square.With(12))[0].Result))
	// Output: 144
}

func ExampleTask_SetCheckpoint() {
	s, load := inMemory(), sexton.NewKind[int]("load")
	sexton.Register(s, load, func(ctx context.Context, t *sexton.Task[int]) error {
		var loaded int
		if t.Checkpoint != nil {
			if err := json.Unmarshal(t.Checkpoint, &loaded); err != nil {
				return sexton.Permanent(err)
			}
		}
		for page := loaded + 1; page <= t.Args; page++ {
			if page == 3 && t.Attempt == 1 {
				return errors.New("connection reset")
			}
			fmt.Println("attempt", t.Attempt, "page", page)
			if err := t.SetCheckpoint(ctx, page); err != nil {
				return err
			}
		}
		return nil
	}, sexton.Backoff(func(int, error) time.Duration { return 0 }))

	runToTheEnd(s, load.With(3))
	// Output:
	// attempt 1 page 1
	// attempt 1 page 2
	// attempt 2 page 3
}

func ExampleTenant() {
	s, hook := inMemory(), sexton.NewKind[int]("webhook")
	sexton.Register(s, hook, func(_ context.Context, t *sexton.Task[int]) error {
		fmt.Println(t.Tenant, t.Args)
		return nil
	}, sexton.Concurrency(1))

	big, small := sexton.Tenant("big"), sexton.Tenant("small")
	runToTheEnd(s, hook.With(1, big), hook.With(2, big), hook.With(3, big), hook.With(1, small))
	// Output:
	// big 1
	// small 1
	// big 2
	// big 3
}

func ExampleRegisterBatch() {
	s, activity := inMemory(), sexton.NewKind[string]("activity")
	sexton.RegisterBatch(s, activity, 2, time.Hour, func(_ context.Context, b *sexton.Batch[string]) error {
		fmt.Printf("To %s: %s and %s\n", b.Tasks[0].Key, b.Tasks[0].Args, b.Tasks[1].Args)
		return nil
	})

	customer := sexton.Key("customer-42")
	runToTheEnd(s, activity.With("paid", customer), activity.With("shipped", customer))
	// Output: To customer-42: paid and shipped
}
