// Package memory is the store that keeps tasks in the memory of one process.
// It is also the readable statement of the rules in package store: start with move, in state.go.
package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/sexton/sexton/store"
)

// Store is what sexton.MemoryStore embeds, so each of its exported methods is public API.
type Store struct {
	store.Base

	mu           sync.Mutex
	now          instant // read once for each call, so that the call happens at one instant
	wake, revoke bool    // the hints to send when this call ends
	justEnded    []*task // tasks whose end has yet to reach their relatives: see afterEnds
	subscribers  []*store.OpenRequest

	seq     int64
	byID    map[string]*task // tasks and markers
	bySeq   []*task          // tasks by Seq; removed ones stay in it until they are half of it
	removed int              // how many of bySeq have been removed
	running map[int64]*task
	failed  map[int64]*task
	ended   taskQueue // done and canceled tasks, by the end of their retention
	markers taskQueue // by the end of their KeepID

	// stopping holds the attempts that were canceled while they ran, and whose undos wait for them to stop.
	stopping map[store.Hold]stoppingAttempt

	kinds   map[string]*kindState
	workers map[string]*workerState
	pauses  map[pauseKey]store.Pause
	series  []store.Point

	operations []store.Operation // oldest first

	serial  int64 // the last lease token, alert ID or operation Seq
	leases  map[string]store.Lease
	cursors map[string]cursorState
	alerts  []store.Alert
	watches map[string]*watchState
}

// New returns an empty Store.
func New() Store {
	return Store{
		byID:     map[string]*task{},
		running:  map[int64]*task{},
		failed:   map[int64]*task{},
		stopping: map[store.Hold]stoppingAttempt{},
		kinds:    map[string]*kindState{},
		workers:  map[string]*workerState{},
		pauses:   map[pauseKey]store.Pause{},
		leases:   map[string]store.Lease{},
		cursors:  map[string]cursorState{},
		watches:  map[string]*watchState{},
	}
}

// Complete returns an error that matches [errors.ErrUnsupported].
func (s *Store) Complete(ctx context.Context, _ store.CompleteRequest) error {
	return cmp.Or(ctx.Err(), unsupported("complete a task in a transaction"))
}

func unsupported(what string) error {
	return fmt.Errorf("sexton: a MemoryStore cannot %s; use a PostgresStore: %w", what, errors.ErrUnsupported)
}

// Open implements [store.Store].
func (s *Store) Open(ctx context.Context, req store.OpenRequest) (io.Closer, error) {
	if err := s.lock(ctx); err != nil {
		return nil, err
	}
	defer s.unlock()
	s.subscribers = append(s.subscribers, &req)
	return subscription{s, &req}, nil
}

type subscription struct {
	s   *Store
	req *store.OpenRequest
}

func (c subscription) Close() error {
	c.s.mu.Lock()
	defer c.s.mu.Unlock()
	// A copy, because unlock reads the old slice without the mutex.
	c.s.subscribers = slices.DeleteFunc(slices.Clone(c.s.subscribers), func(r *store.OpenRequest) bool { return r == c.req })
	return nil
}

// lock begins a call, unless its context has ended.
func (s *Store) lock(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	s.now = instant(time.Now().UnixMicro())
	return nil
}

// unlock ends a call. It sends the hints afterwards, so that no subscriber's code runs under the mutex.
func (s *Store) unlock() {
	s.afterEnds()
	wake, revoke, subscribers := s.wake, s.revoke, s.subscribers
	s.wake, s.revoke = false, false
	s.mu.Unlock()
	for _, sub := range subscribers {
		if revoke && sub.Revoke != nil {
			sub.Revoke()
		}
		if wake && sub.Wake != nil {
			sub.Wake()
		}
	}
}
