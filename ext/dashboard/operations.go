package dashboard

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// namesShown is how many of the things that one action changed are linked.
const namesShown = 5

type operationList struct {
	Request sexton.OperationsRequest
	Rows    []operationRow
	Next    int64
}

type operationRow struct {
	sexton.Operation
	Targets []target
	More    int // names beyond Targets
}

type target struct{ Name, Link string }

func (d *dashboard) operations(ctx context.Context, query url.Values) (page, error) {
	before, err := strconv.ParseInt(cmp.Or(query.Get("before"), "0"), 10, 64)
	if err != nil {
		return page{}, badRequest("The parameter before must be a number.")
	}
	l := operationList{Request: sexton.OperationsRequest{Name: strings.TrimSpace(query.Get("name")), Before: before, Limit: pageSize + 1}}
	operations, err := d.s.Operations(ctx, l.Request)
	if len(operations) > pageSize {
		operations, l.Next = operations[:pageSize], operations[pageSize-1].Seq
	}
	for _, op := range operations {
		row := operationRow{Operation: op, More: max(0, len(op.Names)-namesShown)}
		for _, name := range op.Names[:len(op.Names)-row.More] {
			row.Targets = append(row.Targets, target{name, targetLink(op, name)})
		}
		l.Rows = append(l.Rows, row)
	}
	return page{template: "actions", Title: "Actions", Section: "actions", Now: time.Now(), Data: l}, err
}

func targetLink(op sexton.Operation, name string) string {
	switch op.Scope {
	case store.ScopeTask:
		return link("task", "id", name)
	case store.ScopeIncident:
		return link("incident", "watch", op.Detail, "key", name)
	case store.ScopeSchedule:
		return link("schedules", "name", name)
	}
	return "kinds"
}
