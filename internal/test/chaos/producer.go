//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/internal/steady"
)

const (
	batchSize = 50
	batchGap  = 125 * time.Millisecond
	// mostUnfinished makes producers wait for a slow machine, so that the run ends soon after the last fault.
	mostUnfinished = 2000
)

var (
	// producedKinds has each kind as often as it is to be drawn.
	producedKinds = slices.Concat(slices.Repeat([]string{"ledger"}, 8), slices.Repeat([]string{"plain"}, 8), []string{"ordered", "ordered", "keyed", "global"})
	troubles      = []string{"error", "error", "rollback", "snooze", "panic", "permanent", "always", "cancel", "overtaken"}
)

// The ways to enqueue a batch, which take turns.
const (
	atOnce = iota
	inTransaction
	oneByOne
	rolledBack
)

var ways = []int{atOnce, inTransaction, atOnce, oneByOne, inTransaction, atOnce, inTransaction, atOnce, inTransaction, rolledBack}

type producer struct {
	part
	journal
	pool *pgxpool.Pool
	s    *sexton.Scheduler
}

// batch follows from the seed and its number, so a producer that was killed can offer it again.
type batch struct {
	number, way int
	specs       []sexton.Spec
	notes       []note
	scripts     []script
}

func (p *producer) batch(number int) batch {
	rng := rand.New(rand.NewPCG(p.Seed, uint64(p.Index)<<32|uint64(number)))
	b := batch{number: number, way: ways[number%len(ways)]}
	for i := range batchSize {
		n := note{What: offered, ID: fmt.Sprintf("%s/%d/%d", p.name(), number, i), Batch: number, Kind: producedKinds[rng.IntN(len(producedKinds))]}
		sc := script{Work: time.Duration(rng.IntN(30)) * time.Millisecond, Stubborn: rng.IntN(2) == 0, FollowUp: rng.IntN(50) == 0}
		opts := []sexton.Option{sexton.ID(n.ID), sexton.MaxAttempts(4), sexton.Priority(rng.IntN(2))}
		if rng.IntN(12) == 0 {
			sc.Trouble = troubles[rng.IntN(len(troubles))]
		}
		switch {
		case n.Kind == "ordered" && b.way == oneByOne: // concurrent calls have no order
			n.Kind = "ledger"
		case n.Kind == "ordered":
			n.Key = fmt.Sprint(p.name(), "/", rng.IntN(10))
		case n.Kind == "keyed":
			n.Key = fmt.Sprint("shared/", rng.IntN(2))
		case n.Kind == "ledger" && (sc.Trouble == "cancel" || rng.IntN(10) == 0): // long enough for a fault to find it running
			sc.Work += 300 * time.Millisecond
		case rng.IntN(20) == 0:
			opts = append(opts, sexton.After(300*time.Millisecond))
		}
		if n.Key != "" {
			opts = append(opts, sexton.Key(n.Key))
		}
		payload, _ := json.Marshal(sc)
		n.Payload = string(payload)
		b.specs, b.notes, b.scripts = append(b.specs, sexton.NewKind[script](n.Kind).With(sc, opts...)), append(b.notes, n), append(b.scripts, sc)
	}
	return b
}

// run offers each batch until it is acknowledged, and only then the next. That fixes the order within its keys.
func (p *producer) run(ctx context.Context) error {
	number := 0
	if err := p.read(func(n note) { number = max(number, n.Batch) }); err != nil {
		return err
	}
	for ; steady.Sleep(ctx, time.Until(p.Began.Add(time.Duration(number)*batchGap))); number++ {
		for b := p.batch(number); ctx.Err() == nil; steady.Sleep(ctx, 100*time.Millisecond) {
			err := p.offer(ctx, b)
			if err == nil {
				break
			} else if errors.Is(err, sexton.ErrConflict) || errors.Is(err, sexton.ErrInvalid) {
				return err
			}
			slog.Info("the batch will be offered again", "batch", number, "error", err)
		}
		earlier := p.batch(max(number-1, 0))
		for i, n := range earlier.notes {
			if trouble := earlier.scripts[i].Trouble; trouble == "cancel" || trouble == "permanent" {
				// An ordered task that is retried would rightly run after later ones.
				operate(ctx, p.journal, p.s, n.ID, trouble == "cancel", i%2 == 0 && n.Kind != "ordered")
			}
		}
	}
	return nil
}

func (p *producer) offer(ctx context.Context, b batch) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, unfinished, err := census(ctx, p.s)
	if err != nil || unfinished > mostUnfinished {
		return errors.Join(err, fmt.Errorf("%d tasks are unfinished", unfinished))
	}
	if b.way != rolledBack {
		p.write(b.notes...)
	}
	receipts := make([]sexton.Receipt, batchSize)
	switch b.way {
	case atOnce:
		receipts, err = p.s.EnqueueMany(ctx, b.specs)
	case oneByOne:
		var wg sync.WaitGroup
		errs := make([]error, batchSize)
		for i, spec := range b.specs {
			wg.Go(func() { receipts[i], errs[i] = p.s.Enqueue(ctx, spec) })
		}
		wg.Wait()
		err = errors.Join(errs...)
	default:
		err = pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) (err error) {
			if receipts, err = p.s.WithTx(tx).EnqueueMany(ctx, b.specs); err != nil {
				return err
			} else if b.way == rolledBack {
				return errScripted
			}
			_, err = tx.Exec(ctx, `insert into orders values ($1, 'stuck') on conflict do nothing`, b.number*producers+p.Index)
			return err
		})
	}
	if errors.Is(err, errScripted) {
		return nil
	} else if err != nil {
		return err
	}
	acks := make([]note, batchSize)
	for i, receipt := range receipts {
		if acks[i] = (note{What: added, ID: b.notes[i].ID}); receipt.Duplicate {
			acks[i].What = duplicate
		}
	}
	p.write(acks...)
	return nil
}

// operate acts as an operator, on a task in whatever state it finds it.
func operate(ctx context.Context, j journal, s *sexton.Scheduler, id string, cancel, retry bool) {
	ctx, stop := context.WithTimeout(ctx, callTimeout)
	defer stop()
	try := func(asked, done string, action func(context.Context, string, ...sexton.ChangeOption) (sexton.TaskInfo, error)) {
		j.write(note{What: asked, ID: id})
		if _, err := action(ctx, id); err == nil {
			j.write(note{What: done, ID: id})
		}
	}
	if cancel {
		try(cancelAsked, canceled, s.Cancel)
	}
	if retry {
		try(retryAsked, retried, s.Retry)
	}
}

// census counts the producers' tasks. It paces the run, and is no part of the evidence.
func census(ctx context.Context, s *sexton.Scheduler) (all, unfinished int, err error) {
	stats, err := s.Stats(ctx, sexton.StatsRequest{})
	for _, c := range stats.Counts {
		if slices.Contains(producedKinds, c.Kind) {
			all += int(c.Pending + c.Running + c.Done + c.Failed + c.Canceled)
			unfinished += int(c.Pending + c.Running)
		}
	}
	return all, unfinished, err
}
