package sexton

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sexton/sexton/internal/watch"
	"github.com/sexton/sexton/store"
)

// WatchStatus is how a watch's scanning goes.
type WatchStatus struct {
	_     struct{}
	Name  string
	Every time.Duration
	// MaxAttempts is the budget that the watch last scanned with. It is 0 if an earlier release did that.
	MaxAttempts int
	// Live says that a live Reaper has the watch. It is false once the watch is removed.
	Live bool
	// ScannedAt is when the shard that has waited longest last finished a scan, or was first seen if it never has.
	ScannedAt time.Time
	Shards    []ShardStatus
}

// ShardStatus is how the scanning of one shard goes.
type ShardStatus struct {
	_ [0]func()
	// Worker has the shard's lease. It is empty if none has.
	Worker string
	// ScannedAt is the end of its last whole scan, or zero, and Rows is how many stuck rows that found.
	ScannedAt time.Time
	Rows      int
	// Failures counts the scans in a row that have failed, and Error is that of the last.
	Failures int
	Error    string
}

// watchStatuses returns Status.Watches.
func (s *Scheduler) watchStatuses(ctx context.Context, fleet store.Fleet) ([]WatchStatus, error) {
	board, err := s.store.Board(ctx, store.BoardRequest{Prefix: watch.Prefix})
	if err != nil {
		return nil, err
	}
	holders := map[string]string{}
	for _, lease := range board.Leases {
		holders[lease.Name] = lease.Holder
	}
	records := make([]watch.Record, len(board.Cursors))
	for i, cursor := range board.Cursors {
		records[i] = watch.ReadRecord(cursor)
	}

	var statuses []WatchStatus
	for name, newest := range watch.Newest(board) {
		status := WatchStatus{Name: name, Every: newest.Every, MaxAttempts: newest.Budget, Live: watch.Live(fleet, name),
			ScannedAt: board.At, Shards: make([]ShardStatus, newest.Shards)}
		for i, r := range records {
			if r.Watch != name || r.Shards != newest.Shards {
				continue
			}
			status.Shards[r.Shard] = ShardStatus{Worker: holders[board.Cursors[i].Name], ScannedAt: r.Ended, Rows: r.Rows, Failures: r.Failures, Error: r.Error}
			if at := cmp.Or(r.Ended, r.Since); at.Before(status.ScannedAt) {
				status.ScannedAt = at
			}
		}
		statuses = append(statuses, status)
	}
	slices.SortFunc(statuses, func(a, b WatchStatus) int { return strings.Compare(a.Name, b.Name) })
	return statuses, nil
}
