package coalesce_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/internal/coalesce"
	"github.com/sexton/sexton/store"
)

const roundTrip = 10 * time.Millisecond

// rig is a Store that treats a task as its ID says, and a Queue in front of it.
type rig struct {
	store.Store
	queue *coalesce.Queue
	began time.Time

	mu        sync.Mutex
	committed []string // the IDs of each call
}

func run(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{began: time.Now()}
		r.queue = coalesce.NewQueue(r)
		test(t, r)
	})
}

func (r *rig) Enqueue(ctx context.Context, req store.EnqueueRequest) ([]store.Admission, error) {
	var ids []string
	var admissions []store.Admission
	for _, task := range req.Tasks {
		ids = append(ids, task.ID)
		admissions = append(admissions, map[string]store.Admission{"duplicate": store.Duplicate, "conflict": store.Conflict}[task.ID])
	}
	takes := roundTrip
	if slices.Contains(ids, "hangs") {
		takes = time.Hour
	}
	select {
	case <-time.After(takes):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if slices.Contains(ids, "blocked") && time.Since(r.began) < time.Minute {
		return nil, store.ErrBusy
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.committed = append(r.committed, strings.Join(ids, " "))
	return admissions, nil
}

type reply struct {
	admission store.Admission
	err       error
	after     time.Duration
}

// call starts an Enqueue whose caller gives up after a time.
func (r *rig) call(id string, patience time.Duration) <-chan reply {
	replied := make(chan reply, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		admission, err := r.queue.Enqueue(ctx, &store.NewTask{ID: id})
		replied <- reply{admission, err, time.Since(r.began)}
	}()
	synctest.Wait()
	return replied
}

func TestLoneCallGoesAtOnceAndThoseBehindItShareOneWithTheirOwnAnswers(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		first, conflict, added, duplicate := r.call("first", time.Hour), r.call("conflict", time.Hour), r.call("added", time.Hour), r.call("duplicate", time.Hour)
		require.Equal(t, reply{after: roundTrip}, <-first)
		require.Equal(t, reply{store.Conflict, nil, 2 * roundTrip}, <-conflict)
		require.Equal(t, reply{store.Added, nil, 2 * roundTrip}, <-added)
		require.Equal(t, reply{store.Duplicate, nil, 2 * roundTrip}, <-duplicate)
		require.Equal(t, []string{"first", "conflict added duplicate"}, r.committed)
	})
}

func TestCallersWhoGiveUpFailNobodyElse(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		quitters := []<-chan reply{r.call("leader", 5*time.Millisecond), r.call("early", time.Millisecond), r.call("midway", 8*time.Millisecond)}
		require.Equal(t, reply{store.Duplicate, nil, 5*time.Millisecond + roundTrip}, <-r.call("duplicate", time.Hour))
		for _, quitter := range quitters {
			require.ErrorIs(t, (<-quitter).err, context.DeadlineExceeded)
		}
		require.Equal(t, []string{"midway duplicate"}, r.committed)
	})
}

func TestBlockedIDKeepsOnlyItsOwnCallerWaiting(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.call("first", time.Hour)
		patient, impatient := r.call("blocked", time.Hour), r.call("blocked", time.Second)
		require.Equal(t, reply{after: 3 * roundTrip}, <-r.call("beside", time.Hour))
		require.ErrorIs(t, (<-impatient).err, context.DeadlineExceeded)
		require.NoError(t, (<-patient).err)
	})
}

func TestCallThatHangsHoldsUpNoLaterOneAndEndsWithItsCallers(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		first, hangs := r.call("first", time.Hour), r.call("hangs", time.Minute)
		<-first
		require.Equal(t, reply{after: 2*roundTrip + 100*time.Millisecond}, <-r.call("later", time.Hour))
		require.ErrorIs(t, (<-hangs).err, context.DeadlineExceeded)
	})
}

func TestManyCallersShareCallsAndEachGetsItsOwnReply(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var (
			mu    sync.Mutex
			sizes []int
		)
		batcher := coalesce.Batcher[int, int]{Send: func(_ context.Context, items []int) ([]int, error) {
			mu.Lock()
			sizes = append(sizes, len(items))
			mu.Unlock()
			time.Sleep(roundTrip + time.Duration(items[0])*time.Microsecond)
			return items, nil
		}}
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				for range 50 {
					time.Sleep(time.Duration(i) * time.Microsecond)
					reply, err := batcher.Do(t.Context(), &i, 0)
					assert.NoError(t, err)
					assert.Equal(t, i, reply)
				}
			})
		}
		callers.Wait()
		require.Less(t, len(sizes), 200*50/24)
	})
}
