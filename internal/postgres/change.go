package postgres

import (
	"context"

	"github.com/sexton/sexton/store"
)

// Change implements [store.Store].
func (s *Store) Change(ctx context.Context, req store.ChangeRequest) ([]string, error) {
	var changed []string
	err := s.write(ctx, s.pool, SQL(`select sexton.change($1, $2, $3, $4, $5)`,
		string(req.Action), req.IDs, string(req.State), req.Actor, req.Note).Into(&changed))
	return changed, err
}

// Prune implements [store.Store].
func (s *Store) Prune(ctx context.Context, req store.PruneRequest) (more bool, err error) {
	err = s.write(ctx, s.workPool(), SQL(`select sexton.prune($1)`, int32(req.Limit)).Into(&more))
	return more, err
}

// Pause implements [store.Store].
func (s *Store) Pause(ctx context.Context, req store.PauseRequest) error {
	const (
		pause = `
			insert into sexton.pause as p (scope, name, actor, note, at, until)
			select $1, $2, $3, $4, moment, case when $1 = 'snooze' then moment + sexton.micros($5) end from clock_timestamp() moment
			on conflict (scope, name) do update set actor = $3, note = $4, at = excluded.at, until = excluded.until
			where coalesce(p.until <= excluded.until, true)`
		resume = `delete from sexton.pause where name = $2 and (scope = $1 or scope = 'snooze' and $1 = 'kind')`
	)
	if req.Resume {
		return s.write(ctx, s.workPool(), SQL(resume, string(req.Scope), req.Name), SQL(`select sexton.signal($1)`, HintPoll))
	}
	return s.write(ctx, s.workPool(), SQL(pause, string(req.Scope), req.Name, req.Actor, req.Note, req.For.Microseconds()))
}

// Alerts implements [store.Store].
func (s *Store) Alerts(ctx context.Context, req store.AlertsRequest) ([]store.Alert, error) {
	var alerts []store.Alert
	err := s.schema.Run(ctx, s.workPool(), Write,
		SQL(`delete from sexton.alert where id = any ($1)`, req.Delivered),
		Collect(SQL(`select id, type, at, kind, task_id, watch, key, error from sexton.alert order by id limit $1`, req.Limit),
			&alerts, func(a *store.Alert) []any {
				return []any{&a.ID, &a.Type, &a.At, (*Text)(&a.Kind), (*Text)(&a.TaskID),
					(*Text)(&a.Watch), (*Text)(&a.Key), (*Text)(&a.Error)}
			}))
	return alerts, err
}
