package sexton

import (
	"context"
	"errors"
	"time"

	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/internal/worker"
	"github.com/sexton/sexton/store"
)

const (
	alertBatch   = 10_000
	alertTimeout = time.Minute
	// alertsName names the lease on delivery, and the cursor that holds the end of the hook's last Snooze.
	alertsName = "alerts"
)

// keepAlerting delivers alerts whenever this process has the lease for that.
func (s *service) keepAlerting(ctx context.Context, w *worker.Worker) {
	if s.onAlert == nil {
		return
	}
	lease := steady.Lease{Store: s.store, Name: alertsName, Holder: s.name + "/" + newID(), TTL: s.lease}
	for wait := time.Duration(0); w.Rest(ctx, wait); {
		wait = s.lease / 2
		// The heartbeat reports an outage.
		_, _ = lease.Try(ctx, func(ctx context.Context, _ store.Lease) {
			if s.deliverAlerts(ctx, w); ctx.Err() == nil {
				wait = s.poll
			}
		})
	}
}

// deliverAlerts sends the first alert at once. While more keep coming, or the hook keeps
// failing, it waits longer and longer between batches, so that a flood becomes a few messages.
// It returns when ctx ends, or when there are none and the worker rests, so that the lease need not be kept.
func (s *service) deliverAlerts(ctx context.Context, w *worker.Worker) {
	job := steady.NewJob(s.log, "alerts", s.patience())
	exchange := func(ctx context.Context, req store.AlertsRequest) (alerts []Alert, err error) {
		err = job.Try(ctx, func(ctx context.Context) error {
			alerts, err = s.store.Alerts(ctx, req)
			return err
		})
		return alerts, err
	}

	var delivered []int64
	for wait, streak := s.alertSnooze(ctx, 0), 0; steady.Sleep(ctx, wait); {
		alerts, err := exchange(ctx, store.AlertsRequest{Delivered: delivered, Limit: alertBatch})
		if err == nil {
			delivered = nil
		}
		if len(alerts) == 0 {
			if err == nil && w.Resting() {
				return
			}
			wait, streak = s.poll, 0
			continue
		}
		streak++
		wait = steady.Backoff(streak, time.Second, time.Minute)

		ids := make([]int64, len(alerts))
		for i := range alerts {
			ids[i] = alerts[i].ID
		}
		bounded, cancel := context.WithTimeout(ctx, alertTimeout)
		err = steady.Call(bounded, s.lease/4, func() error { return s.onAlert(bounded, alerts) })
		cancel()
		if asked, ok := askedWait(err); ok {
			wait = min(max(asked, wait), time.Hour)
			s.alertSnooze(ctx, wait)
		}
		if err != nil {
			s.log.ErrorContext(ctx, "sexton: OnAlert failed, and will be called again", "alerts", len(alerts), "wait", wait, "error", err)
			continue
		}

		// A Stop must not come between the delivery and its record.
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		if _, err := exchange(brief, store.AlertsRequest{Delivered: ids}); err != nil {
			delivered = ids
		}
		cancel()
	}
}

// askedWait returns the wait that a Snooze or a RetryAfter asks for.
func askedWait(err error) (time.Duration, bool) {
	if snooze, ok := errors.AsType[*worker.SnoozeError](err); ok {
		return snooze.For, true
	}
	if retry, ok := errors.AsType[*worker.RetryError](err); ok {
		return retry.After, true
	}
	return 0, false
}

// alertSnooze stores a snooze for whichever process delivers next, or with 0 returns what is left of
// the stored one. If the Store fails, the worst is that the hook is called early.
func (s *service) alertSnooze(ctx context.Context, d time.Duration) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	board, err := s.store.Board(ctx, store.BoardRequest{Prefix: alertsName})
	if err != nil {
		return d
	}
	cursor := store.Cursor{Name: alertsName}
	if len(board.Cursors) > 0 {
		cursor = board.Cursors[0]
	}
	if d > 0 {
		cursor.State = board.At.Add(d).AppendFormat(nil, time.RFC3339Nano)
		_ = s.store.Advance(ctx, store.AdvanceRequest{Cursor: cursor, Keep: d})
	}
	until, _ := time.Parse(time.RFC3339Nano, string(cursor.State))
	return min(max(until.Sub(board.At), 0), time.Hour)
}
