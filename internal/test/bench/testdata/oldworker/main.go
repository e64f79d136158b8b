// Oldworker is built against the first release. It enqueues and runs tasks steadily on the database that its argument names.
// For each line of its input it prints, since the last: the tasks started, the longest pause between two starts in
// microseconds, and the errors logged or returned.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sexton/sexton"
)

type meter struct {
	sync.Mutex
	last           time.Time
	pause          time.Duration
	starts, errors int
}

func (m *meter) Write(line []byte) (int, error) {
	m.Lock()
	defer m.Unlock()
	m.errors++
	return os.Stderr.Write(line)
}

func (m *meter) note(starts int) {
	m.Lock()
	defer m.Unlock()
	m.pause, m.last, m.starts = max(m.pause, time.Since(m.last)), time.Now(), m.starts+starts
}

func main() {
	ctx, m := context.Background(), &meter{last: time.Now()}
	logger := slog.New(slog.NewTextHandler(m, &slog.HandlerOptions{Level: slog.LevelWarn}))
	st := must(sexton.NewPostgresStore(must(pgxpool.New(ctx, os.Args[1])), sexton.PostgresConfig{}))
	s, kind := must(sexton.NewScheduler(st, sexton.Config{Logger: logger})), sexton.NewKind[int]("load")
	sexton.Register(s, kind, func(ctx context.Context, t *sexton.Task[int]) error {
		m.note(1)
		if t.Args == 0 {
			return nil
		}
		return t.Complete(ctx, func(pgx.Tx) error { return nil })
	})
	must(0, s.Start(ctx))
	go func() {
		specs := append(slices.Repeat([]sexton.Spec{kind.With(0)}, 24), kind.With(1))
		for range time.Tick(10 * time.Millisecond) {
			if _, err := s.EnqueueMany(ctx, specs); err != nil {
				logger.Error("enqueue", "error", err)
			}
		}
	}()
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		m.note(0)
		m.Lock()
		fmt.Println(m.starts, m.pause.Microseconds(), m.errors)
		m.starts, m.pause, m.errors = 0, 0, 0
		m.Unlock()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
