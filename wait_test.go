package sexton_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// polledStore counts the calls that Wait makes. Unless it has word, it must be polled, as Postgres must.
type polledStore struct {
	sexton.Store
	word        bool
	down        atomic.Bool
	polls, gets atomic.Int64
}

func (p *polledStore) States(ctx context.Context, req store.StatesRequest) (store.StatesResult, error) {
	if p.polls.Add(1); p.down.Load() {
		return store.StatesResult{}, errMortal
	}
	res, err := p.Store.States(ctx, req)
	if !p.word {
		res.Ended = nil
	}
	return res, err
}

func (p *polledStore) Get(ctx context.Context, req store.GetRequest) (store.GetResult, error) {
	if p.gets.Add(1) == 1 {
		return store.GetResult{}, errors.New("a passing error")
	}
	return p.Store.Get(ctx, req)
}

func TestManyWaitsShareOnePollAndOutliveAnOutage(t *testing.T) {
	inYard(t, func(y *yard) {
		const n = 1000
		st := &polledStore{Store: y.store}
		s := y.scheduler(st, sexton.Config{})
		var waits sync.WaitGroup
		for i := range n {
			id := strconv.Itoa(i)
			y.add(id)
			waits.Go(func() {
				task, err := s.Wait(y.ctx, id)
				assert.NoError(y.t, err)
				assert.Equal(y.t, []any{id, sexton.Done, `"` + id + `"`}, []any{task.ID, task.State, string(task.Payload)})
			})
			y.pass(time.Millisecond)
		}
		y.pass(10 * time.Second)
		st.polls.Store(0)
		y.pass(10 * time.Second)
		y.InDelta(20, st.polls.Load(), 20, "two polls in each PollInterval, and not that many for each Wait")
		y.Zero(st.gets.Load())

		st.down.Store(true)
		y.serve(y.store, yardSucceeds)
		y.pass(time.Minute)
		st.down.Store(false)
		waits.Wait()
		y.EqualValues(n+1, st.gets.Load())
	})
}

func TestWaitGivesUpOnAStoreThatStaysDown(t *testing.T) {
	inYard(t, func(y *yard) {
		st := &polledStore{Store: y.store}
		st.down.Store(true)
		y.add("a")
		_, err := y.scheduler(st, sexton.Config{}).Wait(y.ctx, "a")
		y.ErrorIs(err, errMortal)
		y.InDelta(5*time.Minute, y.age(), float64(time.Second))
	})
}

func TestWaitOverIdleDaysMakesNoCallsInMemory(t *testing.T) {
	inYard(t, func(y *yard) {
		st := &polledStore{Store: y.store, word: true}
		y.add("a")
		time.AfterFunc(72*time.Hour, func() { _, _ = y.client.Cancel(y.ctx, "a") })
		task, err := y.scheduler(st, sexton.Config{}).Wait(y.ctx, "a")
		y.NoError(err)
		y.Equal(sexton.Canceled, task.State)
		y.Less(st.polls.Load(), int64(5))
		y.InDelta(72*time.Hour, y.age(), float64(time.Second))
	})
}

func TestWaitEndsForATaskThatIsNotThereOrGoes(t *testing.T) {
	inYard(t, func(y *yard) {
		_, err := y.client.Wait(y.ctx, "none")
		y.ErrorIs(err, sexton.ErrNotFound)
		y.add("a", sexton.Key("k"))
		time.AfterFunc(time.Hour, func() { _, _ = y.client.Erase(y.ctx, sexton.Filter{Key: "k"}) })
		_, err = y.client.Wait(y.ctx, "a")
		y.ErrorIs(err, sexton.ErrPruned)
	})
}

func TestWaitReturnsTheTaskWhenItsContextEnds(t *testing.T) {
	inYard(t, func(y *yard) {
		y.add("a")
		ctx, cancel := context.WithTimeout(y.ctx, time.Minute)
		defer cancel()
		task, err := y.client.Wait(ctx, "a")
		y.ErrorIs(err, context.DeadlineExceeded)
		y.Equal(sexton.Pending, task.State)
		y.JSONEq(`"a"`, string(task.Payload))
	})
}
