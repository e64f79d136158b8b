package storetest

import (
	"fmt"
	"strings"

	"github.com/sexton/sexton/store"
)

// erase calls Erase until nothing is left, and returns how many tasks went.
func (e *env) erase(req store.EraseRequest) (erased int) {
	e.t.Helper()
	for req.Actor = "ann"; ; {
		res, err := e.st.Erase(e.ctx, req)
		e.NoError(err)
		if erased += res.Tasks; res.Next == 0 {
			return erased
		}
		req.Cursor = res.Next
	}
}

func eraseRules() []rule {
	return []rule{
		{"Erase removes a key's tasks in every state and kind, and their IDs stay taken", func(e *env) {
			w := e.inEveryState(key("x"))
			e.enqueue(tasks("other-kind", key("x"), kind("other")), tasks("other-key", key("y")), tasks("tenant", tenant("x")))
			e.Equal(6, e.erase(store.EraseRequest{Key: "x"}))
			for id := range strings.FieldsSeq(everyState) {
				e.marked(id)
			}
			e.Equal("tenant other-key", ids(e.list(store.ListRequest{})))
			e.Equal([]store.Admission{store.Duplicate}, e.enqueue(tasks("pending")))
			e.Empty(w.settle("running", store.ReasonPermanent))
			e.Empty(e.alerts())
			w.gets("other-key tenant")
			count := e.stats().Counts[0]
			e.Equal([]int64{0, 2, 0, 0, 0}, []int64{count.Pending, count.Running, count.Done, count.Failed, count.Canceled})
			e.Zero(e.erase(store.EraseRequest{Key: "x"}))
		}},
		{"Erase removes a tenant's tasks, frees what they held, and is on record without the name", func(e *env) {
			e.enqueue(tasks("a", tenant("secret"), key("x")), tasks("secret-b", tenant("secret"), key("x"), keepID(0)), tasks("c", tenant("other"), key("x")), tasks("d", key("secret"), queue("r")))
			w := e.join("w", store.Handler{Kind: "k", KeyLimit: 1, GlobalLimit: 1})
			w.gets("a")
			e.Equal(2, e.erase(store.EraseRequest{Tenant: "secret"}))
			w.gets("c")
			all := e.operations(store.OperationsRequest{})
			e.Equal("erase:task:a erase:tenant:", operationWords(all))
			e.Equal("ann", all[0].Actor)
			e.NotContains(fmt.Sprint(all), "secret")
		}},
		{"Erase finds a follow-up and an alert after their task was deleted", func(e *env) {
			e.enqueue(tasks("a", key("x")), tasks("b", key("y")))
			w := e.join("w", store.Handler{Kind: "k", OnFailed: true})
			w.claims("a b")
			w.fail("a", store.ReasonPermanent, "secret")
			w.fail("b", store.ReasonPermanent, "boom")
			e.change(store.Delete, "a")
			e.Equal(1, e.erase(store.EraseRequest{Key: "x"}))
			e.Equal("b", e.onlyAlert().TaskID)
			e.Equal("b", names(e.list(store.ListRequest{Kind: "k" + store.FailedSuffix}), func(t store.Task) string { return t.Meta[store.MetaFailedID] }))
		}},
		{"Erase takes children and undos all the way down, and undoes nothing", func(e *env) {
			w := e.start(key("x"))
			w.write("a", undoable("a"))
			w.spawn("a", "b c")
			w.claims("b c")
			w.spawn("b", "d")
			w.settle("b", store.ReasonSucceeded)
			e.change(store.Delete, "b")
			w.write("c", undoable("1"), undoable("2"))
			w.settle("c", store.ReasonPermanent)
			w.gets("d undo-2")
			e.Equal(4, e.erase(store.EraseRequest{Key: "x"}))
			w.report(w.outcome("a", store.ReasonError), w.outcome("undo-2", store.ReasonSucceeded))
			e.recover(10)
			w.gets("")
			e.Empty(e.list(store.ListRequest{}))
			e.Empty(e.alerts())
		}},
		{"a parent that stays sees an erased child as it ended, or as canceled", func(e *env) {
			w := e.start()
			w.spawn("a", "done running", key("x"))
			w.waits("a", joinKids())
			w.claims("done running")
			w.settle("done", store.ReasonSucceeded)
			e.Equal(2, e.erase(store.EraseRequest{Key: "x"}))
			w.gets("a")
			e.Equal(store.ChildCounts{Done: 1, Canceled: 1}, w.write("a", joinKids()).Children)
		}},
	}
}
