package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/sexton/sexton/store"
)

// selectTask is what taskColumns scans from the view task_state. $1 says whether to leave out the large values.
const selectTask = `id, seq, kind, queue, key, priority, meta, state, attempt, failures, max_attempts, crashes, max_crashes,
	outcome_unknown, last_error, created_at, nullif(run_at, sexton.never()), started_at, worker, ended_at,
	coalesce(progress_done, 0), coalesce(progress_total, 0), progress_note, tenant, parent, waiting,
	case when not $1 then payload end, case when not $1 then result end, case when not $1 then checkpoint end`

func taskColumns(t *store.Task) []any {
	return []any{&t.ID, &t.Seq, &t.Kind, &t.Queue, (*Text)(&t.Key), &t.Priority, &t.Meta, &t.State,
		&t.Attempt, &t.Failures, &t.MaxAttempts, &t.Crashes, &t.MaxCrashes, &t.OutcomeUnknown, (*Text)(&t.LastError),
		&t.CreatedAt, (*Time)(&t.RunAt), (*Time)(&t.StartedAt), (*Text)(&t.Worker), (*Time)(&t.EndedAt),
		&t.Progress.Done, &t.Progress.Total, (*Text)(&t.Progress.Note), (*Text)(&t.Tenant), (*Text)(&t.Parent), &t.Waiting,
		(*[]byte)(&t.Payload), (*[]byte)(&t.Result), (*[]byte)(&t.Checkpoint)}
}

// lookUp runs a statement about one task, unless there is no such task.
func (s *Store) lookUp(ctx context.Context, id string, statement Statement) error {
	var known, pruned bool
	err := s.schema.Run(ctx, s.pool, Lookup, statement,
		SQL(`select true, seq is null from sexton.task where id = $1`, id).Into(&known, &pruned))
	switch {
	case err != nil:
		return err
	case pruned:
		return store.ErrPruned
	case !known:
		return store.ErrNotFound
	}
	return nil
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, req store.GetRequest) (store.GetResult, error) {
	const get = `
		select ` + selectTask + `,
			case when state = 'pending' then (select count(*) from sexton.running r where r.kind = t.kind and r.key = t.key) end,
			case when state = 'pending' then (select id from sexton.task where seq = coalesce(
				(select min(seq + 0) from sexton.running r where r.kind = t.kind and r.key = t.key),
				(select min(f.seq) from unnest('{f,t}'::boolean[]) p, lateral (
					select seq from sexton.ready r where r.kind = t.kind and r.key = t.key and r.parked = p order by seq limit 1) f)))
			end
		from sexton.task_state t where id = $2`
	var got store.GetResult
	err := s.lookUp(ctx, req.ID, SQL(get, false, req.ID).
		Into(append(taskColumns(&got.Task), (*Int)(&got.KeyRunning), (*Text)(&got.KeyFirst))...))
	return got, err
}

// History implements [store.Store].
func (s *Store) History(ctx context.Context, req store.HistoryRequest) ([]store.Event, error) {
	const history = `
		select at, coalesce(from_state, ''), to_state, reason, attempt, worker, error, stack, actor, note
		from sexton.history where id = $1 order by position`
	var events []store.Event
	err := s.lookUp(ctx, req.ID, Collect(SQL(history, req.ID), &events, func(e *store.Event) []any {
		return []any{&e.At, &e.From, &e.To, &e.Reason, &e.Attempt, (*Text)(&e.Worker),
			(*Text)(&e.Error), (*Text)(&e.Stack), (*Text)(&e.Actor), (*Text)(&e.Note)}
	}))
	return events, err
}

// lastEventsIn selects the events that are the last of a task in the state that it is given.
const lastEventsIn = `select seq, at, error from sexton.event e where state = '%s'
	and not exists (select from sexton.event later where later.seq = e.seq and later.step > e.step)`

// List implements [store.Store].
func (s *Store) List(ctx context.Context, req store.ListRequest) ([]store.Task, error) {
	// The search starts in the table that holds just the tasks in the wanted state.
	const list = `
		select ` + selectTask + `
		from (
			select seq as wanted from %s
			where seq is not null and ($2 = 0 or seq < $2) and ($3 = '' or kind = $3) and ($4 = '' or queue = $4) and ($5 = '' or key = $5)
			  and %s
			order by seq desc limit $7
		) page, lateral (select * from sexton.task_state where seq = wanted limit 1) t
		order by seq desc`
	source, erred := `sexton.task`, `$6 = ''`
	if req.Error != "" { // behind an OR, this could not be joined
		erred = `seq in (select seq from sexton.event e where error is not null and strpos(error, $6) > 0
			and not exists (select from sexton.event later where later.seq = e.seq and later.step > e.step and later.error is not null))`
	}
	switch req.State {
	case store.Pending:
		source = `sexton.ready`
	case store.Running:
		source = `sexton.running`
	case store.Done:
		source = `(select seq from sexton.event where state = 'done') e join sexton.task using (seq)`
	case store.Failed, store.Canceled:
		source = `(` + fmt.Sprintf(lastEventsIn, req.State) + `) e join sexton.task using (seq)`
	}
	pool := s.cfg.ReadPool
	if req.Fresh {
		pool = s.pool
	}
	var tasks []store.Task
	err := s.schema.Run(ctx, pool, Browse, Collect(
		SQL(fmt.Sprintf(list, source, erred), req.Brief, req.Before, req.Kind, req.Queue, req.Key, req.Error, req.Limit), &tasks, taskColumns))
	return tasks, err
}

// allChanges counts every change of state that ever happened, folded or not.
const allChanges = `(
	select n, kind, queue, was, state, reason from sexton.total
	union all
	select n, kind, queue, was, state, reason from sexton.tally) changes`

// Counting rows would cost more with each task kept. What entered a state less what left it costs the same always.
const selectCounts = `
	with moves as materialized (
		select kind, queue, m.state, sum(m.n)::bigint as n
		from ` + allChanges + `, lateral (values (state, n), (was, -n)) m(state, n)
		where queue <> '' group by 1, 2, 3
	), stored as (
		select kind, queue,
			coalesce(sum(n) filter (where state in ('pending', 'running')), 0)::bigint as live,
			coalesce(sum(n) filter (where state = 'done'), 0)::bigint as done,
			coalesce(sum(n) filter (where state = 'failed'), 0)::bigint as failed,
			coalesce(sum(n) filter (where state = 'canceled'), 0)::bigint as canceled
		from moves group by 1, 2
	), busy as materialized (
		select jsonb_object_agg(kind || e'\t' || queue, n) as counts from (select kind, queue, count(*) as n from sexton.running group by 1, 2) r
	)
	select kind, queue, greatest(0, live - running), running, done, failed, canceled, coalesce(lanes.due, 0), lanes.lag
	from stored s
	cross join lateral (select coalesce((counts ->> (kind || e'\t' || queue))::bigint, 0) as running from busy) r
	cross join lateral (
		select sum((select count(*) from (
				select from sexton.ready where kind = s.kind and queue = s.queue and rank = h.rank and due between h.due and now()
				order by due limit 100000) capped))::bigint as due,
			sexton.unix_micros(now()) - sexton.unix_micros(min(h.due)) as lag
		from sexton.heads(array[s.kind], array[s.queue]) h where s.live > 0 and h.due <= now()) lanes
	order by kind, queue`

// Stats implements [store.Store].
func (s *Store) Stats(ctx context.Context, req store.StatsRequest) (store.Stats, error) {
	const (
		totals = `
			select kind, queue, state, reason, sum(n)::bigint from ` + allChanges + `
			where state <> '' group by 1, 2, 3, 4 order by 1, 2, 3, 4`
		incidents = `
			select kind,
				(select coalesce(jsonb_object_agg(status, n), '{}') from (
					select status, count(*) as n from sexton.incident where watch = kind group by 1) statuses),
				coalesce(sum(n) filter (where reason = 'opened'), 0)::bigint, coalesce(sum(n) filter (where reason = 'abandoned'), 0)::bigint
			from ` + allChanges + ` where queue = '' group by kind order by kind`
		series = `
			select at, sum(done)::bigint, sum(failed)::bigint, sum(retried)::bigint, max(lag)
			from (select at, done, failed, retried, lag from sexton.point union all select at, done, failed, retried, lag from sexton.tally_point) p
			where at >= date_bin('10 s', now() - sexton.micros($1), 'epoch') group by at order by at`
		failures = `
			select (select kind from sexton.task where seq = dead.seq),
				left(coalesce(error, (select error from sexton.event where seq = dead.seq and error is not null order by step desc limit 1), ''), 200) collate "C",
				count(*), max(at)
			from (%s order by seq desc limit 20000) dead
			group by 1, 2 order by 3 desc, 1, 2 limit 100`
	)
	var stats store.Stats
	statements := []Statement{
		SQL(`select now()`).Into(&stats.At),
		Collect(SQL(selectCounts), &stats.Counts, func(c *store.Count) []any {
			return []any{&c.Kind, &c.Queue, &c.Pending, &c.Running, &c.Done, &c.Failed, &c.Canceled, &c.Due, (*Duration)(&c.Lag)}
		}),
		Collect(SQL(totals), &stats.Totals, func(t *store.Total) []any { return []any{&t.Kind, &t.Queue, &t.To, &t.Reason, &t.Count} }),
		Collect(SQL(incidents), &stats.Incidents, func(c *store.IncidentCount) []any { return []any{&c.Watch, &c.Current, &c.Opened, &c.Abandoned} }),
	}
	if req.Series > 0 {
		statements = append(statements, Collect(SQL(series, req.Series.Microseconds()), &stats.Series,
			func(p *store.Point) []any {
				return []any{&p.At, &p.Done, &p.Failed, &p.Retried, (*Duration)(&p.Lag)}
			}))
	}
	if req.Failures {
		statements = append(statements, Collect(SQL(fmt.Sprintf(failures, fmt.Sprintf(lastEventsIn, store.Failed))), &stats.Failures,
			func(g *store.FailureGroup) []any { return []any{&g.Kind, &g.Error, &g.Count, &g.LastAt} }))
	}
	err := s.schema.Run(ctx, s.cfg.ReadPool, Lookup, statements...)
	return stats, err
}

// Fleet implements [store.Store].
func (s *Store) Fleet(ctx context.Context, req store.FleetRequest) (store.Fleet, error) {
	const (
		workers = `select id, lease, started_at, seen_at, terms from sexton.worker where $1 = '' or $1 = any (kinds) order by started_at, id`
		pauses  = `select scope, name, actor, note, at, until from sexton.pause where coalesce(until > now(), true) order by scope, name`
		loads   = `select worker, kind, queue, count(*) from sexton.running where $1 group by 1, 2, 3 order by 1, 2, 3`
	)
	type worker struct {
		store.Worker
		terms workerTerms
	}
	type load struct {
		store.Load
		worker string
	}
	var (
		fleet   store.Fleet
		found   []worker
		running []load
	)
	err := s.schema.Run(ctx, s.workPool(), Lookup,
		SQL(`select clock_timestamp()`).Into(&fleet.At),
		Collect(SQL(workers, req.Kind), &found, func(w *worker) []any {
			return []any{&w.ID, (*Duration)(&w.Lease), &w.StartedAt, &w.SeenAt, &w.terms}
		}),
		Collect(SQL(pauses), &fleet.Pauses, func(p *store.Pause) []any {
			return []any{&p.Scope, &p.Name, &p.Actor, &p.Note, &p.At, (*Time)(&p.Until)}
		}),
		Collect(SQL(loads, req.Load), &running, func(l *load) []any { return []any{&l.worker, &l.Kind, &l.Queue, &l.Running} }))
	if err != nil {
		return store.Fleet{}, err
	}
	for _, w := range found {
		w.Queues, w.Kinds, w.Schedules = w.terms.Queues, w.terms.Kinds, w.terms.Schedules
		fleet.Workers = append(fleet.Workers, w.Worker)
	}
	for _, l := range running {
		if i := slices.IndexFunc(fleet.Workers, func(w store.Worker) bool { return w.ID == l.worker }); i >= 0 {
			fleet.Workers[i].Load = append(fleet.Workers[i].Load, l.Load)
		}
	}
	return fleet, nil
}
