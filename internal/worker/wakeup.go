package worker

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sexton/sexton/store"
)

// wakeups starts exchanges when the Store says so: by a hint, or by the Next of an earlier exchange.
// What is worth claiming, and when, is the Store's decision alone.
type wakeups struct {
	now   nudge
	hints atomic.Int64 // how many have come
	poll  atomic.Bool  // the next claim is to look afresh

	mu      sync.Mutex
	timer   *time.Timer
	timerAt time.Time // zero if the timer is off
}

// hint is told that the Store may have something new.
func (u *wakeups) hint() {
	u.hints.Add(1)
	u.now.send()
}

// pollNow starts an exchange that does not rely on hints.
func (u *wakeups) pollNow() {
	u.poll.Store(true)
	u.hint()
}

// after starts an exchange in d, unless the timer is set for sooner.
func (u *wakeups) after(d time.Duration) {
	if d == store.Forever {
		return
	}
	if d <= 0 {
		u.now.send()
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if at := time.Now().Add(d); u.timerAt.IsZero() || at.Before(u.timerAt) {
		u.timerAt = at
		u.timer.Reset(d)
	}
}

func (u *wakeups) timerFired() {
	u.mu.Lock()
	u.timerAt = time.Time{}
	u.mu.Unlock()
	u.hint()
}

func (w *Worker) keepPolling() {
	for w.Rest(w.ctx, w.cfg.Poll) {
		w.wakeups.pollNow()
	}
}
