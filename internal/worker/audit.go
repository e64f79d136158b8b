package worker

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/sexton/sexton/internal/steady"
	"github.com/sexton/sexton/store"
)

// keepAuditing runs after any failed call. That may have been a failover to a standby that lacked the last
// outcomes, whose tasks would then stay running for as long as this worker lives.
func (w *Worker) keepAuditing() {
	job := steady.NewJob(slog.New(slog.DiscardHandler), "audit", max(w.cfg.Lease/2, 5*time.Second)) // the others report an outage
	for w.exchanges.auditNow.wait(w.ctx) && steady.Sleep(w.ctx, w.retryPause()) {
		if job.Try(w.ctx, func(ctx context.Context) error { return w.cfg.Store.Void(ctx, w.auditRequest()) }) != nil {
			w.exchanges.auditNow.send()
		}
	}
}

// auditRequest lists the holds that the worker knows of, up to the first claim that has yet to come back.
func (w *Worker) auditRequest() store.VoidRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	req := store.VoidRequest{Worker: w.lease.workerID, Token: w.exchanges.token, Audit: true}
	known := slices.AppendSeq(slices.Clone(w.exchanges.finished), maps.Keys(w.running))
	for e := range w.exchanges.inFlight {
		req.Token, known = min(req.Token, e.req.Token-1), append(known, e.attempts...)
	}
	for _, a := range known {
		req.Known = append(req.Known, a.Hold)
	}
	return req
}
