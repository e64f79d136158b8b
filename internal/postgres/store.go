package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sexton/sexton/store"
)

// Config is a checked sexton.PostgresConfig, with its defaults.
type Config struct {
	Schema               Schema
	DisableNotify        bool
	ListenPool, ReadPool *pgxpool.Pool
}

// Store is what sexton.PostgresStore embeds, so each of its exported methods is public API.
type Store struct {
	store.Base
	pool    *pgxpool.Pool
	cfg     Config
	schema  Schema
	channel string // empty if notifications are off
	sender  string

	claimState

	mu      sync.Mutex
	link    *Link // set while there are openers
	openers map[*opener]struct{}
}

// New returns a Store on the host's pool.
func New(pool *pgxpool.Pool, cfg Config) Store {
	channel := string(cfg.Schema)
	if cfg.DisableNotify {
		channel = ""
	}
	return Store{pool: pool, cfg: cfg, schema: cfg.Schema, channel: channel, sender: rand.Text()[:12], openers: map[*opener]struct{}{}}
}

// Open implements [store.Store].
func (s *Store) Open(ctx context.Context, req store.OpenRequest) (io.Closer, error) {
	o := &opener{s: s, req: req}
	if err := s.join(o); err != nil {
		return nil, err
	}
	if err := s.schema.Run(ctx, s.workPool(), Write); err != nil {
		return nil, errors.Join(err, o.Close())
	}
	return o, nil
}

// opener is one Scheduler or Reaper that runs on the store. They all share one link.
type opener struct {
	s   *Store
	req store.OpenRequest
}

func (s *Store) join(opener *opener) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil {
		listener := Listener{Channel: s.channel, Sender: s.sender, Hear: s.hear, Warn: s.warn}
		if s.channel != "" {
			listener.Pool = s.pool
			if s.cfg.ListenPool != nil {
				listener.Pool, listener.Direct = s.cfg.ListenPool, true
			}
		}
		if s.link, err = NewLink(s.pool, listener); err != nil {
			return err
		}
	}
	s.openers[opener] = struct{}{}
	return nil
}

func (o *opener) Close() error {
	var last *Link
	o.s.mu.Lock()
	delete(o.s.openers, o)
	if len(o.s.openers) == 0 {
		last, o.s.link = o.s.link, nil
	}
	o.s.mu.Unlock()
	if last != nil {
		last.Close()
	}
	return nil
}

func (s *Store) leasePool() *pgxpool.Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil {
		return s.pool
	}
	return s.link.Lease
}

func (s *Store) workPool() *pgxpool.Pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link == nil {
		return s.pool
	}
	return s.link.Work
}

// write runs one transaction, and passes its hints to this process directly and to others by NOTIFY.
func (s *Store) write(ctx context.Context, pool *pgxpool.Pool, statements ...Statement) error {
	return s.writeAs(ctx, pool, Write, statements...)
}

func (s *Store) writeAs(ctx context.Context, pool *pgxpool.Pool, mode Mode, statements ...Statement) error {
	var hints string
	announce := SQL(`select sexton.announce($1, $2)`, s.channel, s.sender).Into(&hints)
	if err := s.schema.Run(ctx, pool, mode, append(statements, announce)...); err != nil {
		return err
	}
	if hints != "" {
		s.hear(hints)
	}
	return nil
}

func (s *Store) hear(hints string) {
	wake, revoke := false, false
	for hint := range strings.SplitSeq(strings.TrimSuffix(hints, "\n"), "\n") {
		switch hint {
		case HintRevoke:
			revoke = true
		case HintPoll:
			s.news.Add(1)
			wake = true
		default:
			s.lanes.Hear(hint)
			wake = true
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for opener := range s.openers {
		if wake && opener.req.Wake != nil {
			opener.req.Wake()
		}
		if revoke && opener.req.Revoke != nil {
			opener.req.Revoke()
		}
	}
}

func (s *Store) warn(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for opener := range s.openers {
		if opener.req.Warn != nil {
			opener.req.Warn(err)
		}
	}
}
