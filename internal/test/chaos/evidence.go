//go:build unix

package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// evidence is all that the checker knows. It comes from files and plain SQL, and never through the library.
type evidence struct {
	notes  map[string][]note // by what they say, each process's in the order of its writing
	tasks  map[string]*task
	ledger []entry
	orders map[string]string // ID to status

	calm                  time.Time // when the last fault had cleared up
	faults                map[string]int
	exits                 []string
	wantTasks, wantFaults int
}

// task is a row of sexton.tasks, with its rows of sexton.history.
type task struct {
	ID, Kind, Key, Payload, State    string
	Attempt, MaxAttempts, MaxCrashes int
	Tick                             time.Time
	history                          []event
}

type event struct {
	At                       time.Time
	From, To, Reason, Worker string
	Attempt                  int
}

// entry is a row of the ledger. Subject is the order that it closed, if any.
type entry struct {
	Task    string
	Attempt int
	Subject string
}

func (e *evidence) read(ctx context.Context, pool *pgxpool.Pool, dir string) error {
	e.notes, e.tasks, e.orders = map[string][]note{}, map[string]*task{}, map[string]string{}
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, f := range files {
		if !strings.HasSuffix(f.Name(), journalExtension) {
			continue
		}
		file, err := os.Open(filepath.Join(dir, f.Name()))
		if err != nil {
			return err
		}
		if err := errors.Join(journal{file}.read(func(n note) { e.notes[n.What] = append(e.notes[n.What], n) }), file.Close()); err != nil {
			return err
		}
	}

	return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		each := func(query string, row func(), columns ...any) error {
			rows, _ := tx.Query(ctx, query)
			_, err := pgx.ForEachRow(rows, columns, func() error { row(); return nil })
			return err
		}
		var (
			t          task
			ev         event
			en         entry
			id, status string
		)
		return errors.Join(
			each(`select id, kind, coalesce(key, ''), payload, state, attempt, max_attempts, max_crashes,
					coalesce((meta ->> 'sexton:tick')::timestamptz, 'epoch') from sexton.tasks`,
				func() { e.tasks[t.ID] = new(t) }, &t.ID, &t.Kind, &t.Key, &t.Payload, &t.State, &t.Attempt, &t.MaxAttempts, &t.MaxCrashes, &t.Tick),
			each(`select id, at, coalesce(from_state, ''), to_state, reason, coalesce(worker, ''), attempt from sexton.history order by id, position`,
				func() {
					if t := e.tasks[id]; t != nil {
						t.history = append(t.history, ev)
					}
				}, &id, &ev.At, &ev.From, &ev.To, &ev.Reason, &ev.Worker, &ev.Attempt),
			each(`select task, attempt, subject from ledger`, func() { e.ledger = append(e.ledger, en) }, &en.Task, &en.Attempt, &en.Subject),
			each(`select id::text, status from orders`, func() { e.orders[id] = status }, &id, &status))
	})
}

// noted counts the notes that say one of these things, by task.
func (e *evidence) noted(what ...string) map[string]int {
	counts := map[string]int{}
	for _, what := range what {
		for _, n := range e.notes[what] {
			counts[n.ID]++
		}
	}
	return counts
}

func (t *task) ended() bool { return t.State == "done" || t.State == "failed" || t.State == "canceled" }

func (t *task) events(reason string) (n int) {
	for _, ev := range t.history {
		if ev.Reason == reason {
			n++
		}
	}
	return n
}

// count is how often something happened. A run in which a needed thing never did has proved too little.
type count struct {
	what   string
	n      int
	needed bool
}

func (e *evidence) coverage() []count {
	reasons, kinds, orders, full := map[string]int{}, map[string]int{}, map[string]int{}, map[string]int{}
	for _, t := range e.tasks {
		kinds[t.Kind]++
		for _, ev := range t.history {
			reasons[ev.Reason]++
		}
	}
	for _, status := range e.orders {
		orders[status]++
	}
	stale := len(e.notes[refused])
	for _, n := range e.notes[completed] { // only without a fence
		if t := e.tasks[n.ID]; t != nil && (t.State != "done" || t.Attempt != n.Attempt) {
			stale++
		}
	}
	e.crowding(func(t *task, running, limit int) {
		if running == limit {
			full[t.Kind]++
		}
	})
	return []count{
		{"tasks acknowledged to a producer", len(e.noted(added, duplicate)), true},
		{"enqueues repeated and found to be duplicates", len(e.notes[duplicate]), false},
		{"attempts recovered from a lost worker", reasons["worker_lost"], true},
		{"attempts interrupted and put back", reasons["interrupted"], false},
		{"claims undone after a lost reply", reasons["unseen"], false},
		{"Completes by an attempt that had lost its task", stale, true},
		{"ledger rows", len(e.ledger), true},
		{"attempts that returned an error", reasons["error"], true},
		{"cancels", reasons["canceled"], true},
		{"retries by an operator", reasons["retried"], true},
		{"cron ticks", kinds["tick"], true},
		{"incidents mended", orders["mended"], true},
		{"incidents given up", orders["abandoned"], true},
		{"starts that filled the GlobalLimit", full["global"], true},
		{"starts that filled a KeyLimit above 1", full["keyed"], true},
		{"starts under KeyLimit(1)", full["ordered"], true},
	}
}
