package coalesce

import (
	"context"
	"errors"
	"time"

	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/store"
)

// Queue gathers single tasks for a Store.
type Queue struct {
	batcher Batcher[store.NewTask, store.Admission]
}

// NewQueue returns a Queue in front of a Store.
func NewQueue(st store.Store) *Queue {
	q := new(Queue)
	q.batcher.Send = func(ctx context.Context, tasks []store.NewTask) ([]store.Admission, error) {
		return st.Enqueue(ctx, store.EnqueueRequest{Tasks: tasks, Independent: true})
	}
	return q
}

// Enqueue returns once the task is committed. If it returns an error, the task may or may not be.
func (q *Queue) Enqueue(ctx context.Context, task *store.NewTask) (store.Admission, error) {
	admission, err := q.batcher.Do(ctx, task, len(task.Payload))
	// Either the Store needs each caller's own context, or someone's open transaction has one of the
	// batch's IDs. To wait for that in the database would use up a connection, so its caller waits here.
	for tries := 0; errors.Is(err, store.ErrBusy); tries++ {
		if tries > 0 && !steady.Sleep(ctx, steady.Backoff(tries, 20*time.Millisecond, time.Second)) {
			return 0, errors.Join(ctx.Err(), errors.New("an open transaction has enqueued the same ID"))
		}
		admission, err = q.batcher.alone(ctx, task)
	}
	return admission, err
}
