// Package steady holds what keeps a long-running loop going: through outages of the
// Store, through whatever the host's code does, and under a lease.
package steady

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"
)

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// Backoff returns the wait after a number of failures in a row. It doubles from
// first up to most, less up to a quarter at random so that those who failed together part.
func Backoff(failures int, first, most time.Duration) time.Duration {
	d := first
	for ; failures > 1 && d < most; failures-- {
		d *= 2
	}
	d = min(d, most)
	return d - rand.N(d/4+1)
}

// Job is one thing that a loop does with the Store again and again. It bounds each try, and
// logs an outage when it begins, once a minute, and when it ends. Its methods are safe for concurrent use.
type Job struct {
	// Sleep is how Loop waits. It may be replaced before the first use.
	Sleep func(context.Context, time.Duration) bool

	name     string
	log      *slog.Logger
	patience time.Duration

	mu       sync.Mutex
	err      error // of the last try
	failures int
	timeouts int
	loggedAt time.Time
}

// NewJob returns a job whose tries may take as long as patience. That doubles with each
// try that runs out of it, so a silent network is noticed soon and a slow database still gets through.
func NewJob(log *slog.Logger, name string, patience time.Duration) *Job {
	return &Job{Sleep: Sleep, name: name, log: log, patience: patience}
}

// Try calls fn once.
func (j *Job) Try(ctx context.Context, fn func(context.Context) error) error {
	j.mu.Lock()
	patience := j.patience << min(j.timeouts, 4)
	j.mu.Unlock()
	bounded, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := fn(bounded)
	if ctx.Err() == nil {
		j.note(ctx, err, bounded.Err() != nil)
	}
	return err
}

func (j *Job) note(ctx context.Context, err error, timedOut bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.err = err
	if err == nil {
		if j.failures > 0 && !j.loggedAt.IsZero() {
			j.log.InfoContext(ctx, "sexton: working again", "job", j.name, "failures", j.failures)
		}
		j.failures, j.timeouts, j.loggedAt = 0, 0, time.Time{}
		return
	}
	j.failures++
	if timedOut {
		j.timeouts++
	}
	if j.loggedAt.IsZero() || time.Since(j.loggedAt) >= time.Minute {
		j.loggedAt = time.Now()
		j.log.ErrorContext(ctx, "sexton: a call to the store failed, and will be repeated", "job", j.name, "failures", j.failures, "error", err)
	}
}

// Err returns the error of the last try.
func (j *Job) Err() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.err
}

// Pause returns how long to wait after a try that failed.
func (j *Job) Pause(most time.Duration) time.Duration {
	j.mu.Lock()
	defer j.mu.Unlock()
	return Backoff(j.failures, 20*time.Millisecond, most)
}

// Loop repeats fn until ctx ends. Between tries it waits as long as fn says, or after an error up to retry.
func (j *Job) Loop(ctx context.Context, retry time.Duration, fn func(context.Context) (time.Duration, error)) {
	for wait := time.Duration(0); j.Sleep(ctx, wait); {
		err := j.Try(ctx, func(ctx context.Context) (err error) {
			wait, err = fn(ctx)
			return err
		})
		if err != nil {
			wait = j.Pause(retry)
		}
	}
}
