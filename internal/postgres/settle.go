package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton/store"
)

// settleStatements settles outcomes, and fills states in their order.
func settleStatements(outcomes []store.Outcome, states []store.State) (statements []Statement) {
	var succeeded, others []int
	for i := range outcomes {
		if outcomes[i].Reason == store.ReasonSucceeded {
			succeeded = append(succeeded, i)
		} else {
			others = append(others, i)
		}
	}
	// add makes a statement whose first arguments are the holds, and whose columns are the tasks in each of some states.
	add := func(sql string, order []int, leadsTo []store.State, args func() []any) {
		if len(order) == 0 {
			return
		}
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(outcomes[a].Hold.Seq, outcomes[b].Hold.Seq) })
		seqs := Column(order, func(i *int) int64 { return outcomes[*i].Hold.Seq })
		tokens := Column(order, func(i *int) int64 { return outcomes[*i].Hold.Token })
		statement := SQL(sql, append([]any{seqs, tokens}, args()...)...)
		statement.Read = func(rows pgx.Rows) error {
			led := make([][]int64, len(leadsTo))
			_, err := pgx.ForEachRow(rows, Column(led, func(seqs *[]int64) any { return seqs }), func() error { return nil })
			for _, i := range order {
				states[i] = "" // an earlier try may have rolled back
			}
			for n, state := range leadsTo {
				for _, seq := range led[n] {
					i, _ := slices.BinarySearch(seqs, seq)
					states[order[i]] = state
				}
			}
			return err
		}
		statements = append(statements, statement)
	}

	add(`select sexton.succeed($1, $2, $3)`, succeeded, []store.State{store.Done}, func() []any {
		var results [][]byte
		if slices.ContainsFunc(succeeded, func(i int) bool { return outcomes[i].Result != nil }) {
			results = Column(succeeded, func(i *int) []byte { return outcomes[*i].Result })
		}
		return []any{results}
	})
	add(`select pending, failed from sexton.settle($1, $2, $3, $4, $5, $6, null, null)`, others, []store.State{store.Pending, store.Failed}, func() []any {
		return []any{
			Column(others, func(i *int) string { return string(outcomes[*i].Reason) }),
			Sparse(others, func(i *int) string { return outcomes[*i].Error }),
			Sparse(others, func(i *int) string { return outcomes[*i].Stack }),
			Sparse(others, func(i *int) int64 { return outcomes[*i].Delay.Microseconds() }),
		}
	})
	return statements
}

// Complete implements [store.Store]. The fence comes last, so that the task's row is locked only while the commit is on its way.
func (s *Store) Complete(ctx context.Context, req store.CompleteRequest) error {
	// The worker's ID stands in the text, which lets this share a round trip with BEGIN.
	begin := fmt.Sprintf(`select sexton.begin_complete(%d, decode('%x', 'hex'))`, Format, req.Worker)
	return s.schema.Transact(ctx, s.pool, req.DB, begin, func(tx any) error {
		result, err := req.Write(tx)
		if err != nil {
			return err
		}
		var held bool
		fence := SQL(`select sexton.complete($1::bigint, $2::bigint, $3::bytea)`, req.Hold.Seq, req.Hold.Token, result)
		return lostUnless(s.schema.QueryIn(ctx, tx, fence, &held), &held)
	})
}

// lostUnless returns the error of a call, or ErrLeaseLost if the call left held false.
func lostUnless(err error, held *bool) error {
	if err == nil && !*held {
		return store.ErrLeaseLost
	}
	return err
}

// Report implements [store.Store].
func (s *Store) Report(ctx context.Context, req store.ReportRequest) error {
	const report = `
		insert into sexton.progress as p (seq, done, total, note, checkpoint)
		select seq, $4, $5, $6, $7 from sexton.running where seq = $1 and token = $2 for key share
		on conflict (seq) do update set
			done = case when $3 then $4 else p.done end,
			total = case when $3 then $5 else p.total end,
			note = case when $3 then $6 else p.note end,
			checkpoint = coalesce($7, p.checkpoint)
		returning true`
	var (
		progress store.Progress
		held     bool
	)
	if req.Progress != nil {
		progress = *req.Progress
	}
	return lostUnless(s.write(ctx, s.workPool(), SQL(report, req.Hold.Seq, req.Hold.Token,
		req.Progress != nil, progress.Done, progress.Total, progress.Note, req.Checkpoint).Into(&held)), &held)
}
