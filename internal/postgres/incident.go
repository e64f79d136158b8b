package postgres

import (
	"context"
	"time"

	"github.com/sexton/sexton/store"
)

// OpenIncidents implements [store.Store].
func (s *Store) OpenIncidents(ctx context.Context, req store.OpenIncidentsRequest) (int, error) {
	const open = `
		select picks is not null, cardinality(picks), case when cardinality(picks) > 0 then sexton.enqueue(picks, true, false, ` + taskParams + `) end
		from sexton.open_incidents($16, $17, $1, $2, $18, $19, $20, $21, $22) picks`
	var (
		fenced   bool
		enqueued Int
	)
	err := s.write(ctx, s.workPool(), SQL(open, taskArgs(
		Column(req.Findings, func(f *store.Finding) store.NewTask { return f.Task }),
		req.Watch, Column(req.Findings, func(f *store.Finding) string { return f.Key }),
		int32(req.Budget), req.ReadAt, req.Reopen, req.Fence.Name, req.Fence.Token)...).Into(&fenced, &enqueued, nil))
	return int(enqueued), lostUnless(err, &fenced)
}

const selectIncidents = `select watch, key, status, task_id, payload, calls, budget, opened_at, seen_at, ended_at from sexton.incident `

func incidentColumns(i *store.Incident) []any {
	return []any{&i.Watch, &i.Key, &i.Status, &i.TaskID, &i.Payload, &i.Calls, &i.Budget, &i.OpenedAt, &i.SeenAt, (*Time)(&i.EndedAt)}
}

// StepIncident implements [store.Store].
func (s *Store) StepIncident(ctx context.Context, req store.StepIncidentRequest) (store.Incident, error) {
	var (
		verdict  string
		incident store.Incident
	)
	err := s.schema.Run(ctx, s.workPool(), Write,
		SQL(`select sexton.step_incident($1, $2, $3, $4, $5, $6)`, req.Watch, req.Key, req.Hold.Seq, req.Hold.Token, string(req.Step), req.Error).Into(&verdict),
		SQL(selectIncidents+`where watch = $1 and key = $2`, req.Watch, req.Key).Into(incidentColumns(&incident)...))
	switch {
	case err != nil:
		return store.Incident{}, err
	case verdict == "lost":
		return store.Incident{}, store.ErrLeaseLost
	case verdict == "unknown":
		return store.Incident{}, store.ErrNotFound
	}
	return incident, nil
}

// ReviewIncidents implements [store.Store].
func (s *Store) ReviewIncidents(ctx context.Context, req store.ReviewIncidentsRequest) (store.Review, error) {
	var at time.Time
	err := s.schema.Run(ctx, s.workPool(), Write, SQL(`select sexton.review_incidents($1, $2)`, req.Watch, req.Forget).Into(&at))
	return store.Review{At: at}, err
}

// Incidents implements [store.Store].
func (s *Store) Incidents(ctx context.Context, req store.IncidentsRequest) ([]store.Incident, error) {
	var incidents []store.Incident
	err := s.schema.Run(ctx, s.pool, Browse, Collect(SQL(
		selectIncidents+`where watch = $1 and ($2 = '' or key = $2) and ($3 = '' or status = $3) and key > $4 order by key limit $5`,
		req.Watch, req.Key, string(req.Status), req.After, req.Limit), &incidents, incidentColumns))
	return incidents, err
}
