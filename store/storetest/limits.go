package storetest

import (
	"strings"
	"time"

	"github.com/sexton/sexton/store"
)

func limitRules() []rule {
	return []rule{
		{"GlobalLimit spans workers and queues", func(e *env) {
			limit := store.Handler{Kind: "k", GlobalLimit: 3}
			e.enqueue(tasks("a b"), tasks("c d", queue("r")))
			e.join("one", limit).claims("a b")
			two := e.join("two", limit)
			two.queues["r"] = 100
			two.claims("c")
			two.claims("")
		}},
		{"every way out of running frees a place under GlobalLimit", func(e *env) {
			limit := store.Handler{Kind: "k", GlobalLimit: 1}
			e.add("a b c d e", maxCrashes(1))
			one, two := e.join("one", limit), e.join("two", limit)
			one.claims("a")
			two.claims("")
			one.settle("a", store.ReasonSucceeded)
			two.claims("b")
			e.change(store.Cancel, "b")
			one.claims("c")
			one.leave()
			two.claims("")
			e.recover(10)
			two.claims("d")
			res := two.exchange(two.outcome("d", store.ReasonPermanent))
			e.True(ids(res.Tasks) == "e" || res.Next == 0, "%+v", res)
		}},
		{"GlobalLimit counts the attempts that were claimed under one", func(e *env) {
			e.add("a b c d e f")
			free, one := e.join("free").room(1), e.join("one", store.Handler{Kind: "k", GlobalLimit: 1})
			free.claims("a")
			one.claims("b")
			e.join("three", store.Handler{Kind: "k", GlobalLimit: 3}).claims("c d")
			one.claims("")
			free.claims("e")
		}},
		{"a bucket starts full and is shared by all workers", func(e *env) {
			rate := store.Handler{Kind: "k", Interval: time.Hour, Burst: 3}
			e.add("a b c d")
			one, two := e.join("one", rate).room(2), e.join("two", rate)
			one.claims("a b")
			e.LessOrEqual(two.claims("c").Next, time.Hour)
			one.settle("a", store.ReasonSucceeded)
			e.LessOrEqual(one.claims("").Next, time.Hour)
		}},
		{"a rate binds only the workers that have it", func(e *env) {
			free := e.join("free")
			free.claims("")
			e.add("a b c")
			e.join("slow", store.Handler{Kind: "k", Interval: time.Hour, Burst: 1}).claims("a")
			free.claims("b c")
		}},
		{"a bucket gains a token each Interval", func(e *env) {
			e.add("a b c d e")
			got := e.join("w", store.Handler{Kind: "k", Interval: soon, Burst: 2}).awaits("a b c d e")
			for i, t := range got {
				e.GreaterOrEqual(t.StartedAt.Sub(got[0].StartedAt), time.Duration(i-1)*soon)
			}
		}},
		{"a bucket holds no more than Burst", func(e *env) {
			w := e.join("w", store.Handler{Kind: "k", Interval: soon / 3, Burst: 2})
			e.add("a")
			w.claims("a")
			e.outlast(2 * soon)
			e.add("b c d")
			w.claims("b c")
		}},
	}
}

func keyRules() []rule {
	keyLimit := func(n int) store.Handler { return store.Handler{Kind: "k", KeyLimit: n} }
	return []rule{
		{"KeyLimit bounds each key of a kind on all workers", func(e *env) {
			e.enqueue(tasks("x1 x2 x3 x4", key("x")), tasks("y1", key("y")), tasks("f1 f2 f3"), tasks("other", kind("other"), key("x")))
			one, two := e.join("one", keyLimit(2)).room(1), e.join("two", keyLimit(2), store.Handler{Kind: "other", KeyLimit: 1})
			one.claims("x1")
			two.claims("x2 y1 f1 f2 f3 other")
			one.settle("x1", store.ReasonSucceeded)
			two.drains("x3")
		}},
		{"a key without a KeyLimit is free", func(e *env) {
			e.add("a b", key("x"))
			e.join("w").claims("a b")
		}},
		{"KeyLimit 1 keeps the order of Seq across queues, priorities and times", func(e *env) {
			e.enqueue(tasks("later", key("x"), delay(time.Hour)), tasks("elsewhere", key("x"), queue("r")),
				tasks("low", key("x"), priority(-1)), tasks("high", key("x"), priority(1)))
			w := e.join("w", keyLimit(1))
			w.drains("")
			e.change(store.Cancel, "later")
			w.drains("")
			w.queues["r"] = 1
			for _, id := range []string{"elsewhere", "low", "high"} {
				w.drains(id)
				w.settle(id, store.ReasonSucceeded)
			}
		}},
		{"a task that goes back to pending keeps its turn", func(e *env) {
			e.add("a b c", key("x"))
			w := e.join("w", keyLimit(1))
			for _, reason := range []store.Reason{store.ReasonError, store.ReasonSnoozed, store.ReasonInterrupted, store.ReasonPermanent} {
				w.drains("a")
				w.settle("a", reason)
			}
			w.drains("b")
			e.change(store.Retry, "a")
			w.drains("")
			w.settle("b", store.ReasonSucceeded)
			w.drains("a")
		}},
		{"canceling a waiting task passes its turn on", func(e *env) {
			e.add("a b c d", key("x"))
			w := e.join("w", keyLimit(1))
			w.drains("a")
			e.change(store.Cancel, "b")
			w.drains("")
			e.change(store.Cancel, "a")
			e.recover(10)
			e.change(store.Cancel, "c")
			w.drains("d")
		}},
		{"canceling a key's first task strands no task behind one of a higher priority", func(e *env) {
			e.enqueue(tasks("first", key("x"), delay(time.Hour)), tasks("low", key("x")), tasks("high", key("x"), priority(1)))
			w := e.join("w", keyLimit(1))
			w.drains("")
			e.change(store.Cancel, "first")
			w.drains("low")
		}},
		{"a lost worker's key is freed", func(e *env) {
			e.add("a b", key("x"), maxCrashes(1))
			lost, w := e.join("lost", keyLimit(1)), e.join("w", keyLimit(1))
			lost.drains("a")
			lost.leave()
			w.drains("")
			e.recover(10)
			w.drains("b")
		}},
		{"a worker without the limit gets what was set aside after one Recover", func(e *env) {
			e.add("a b", key("x"))
			old := e.join("old", keyLimit(1))
			old.claims("a")
			old.settle("a", store.ReasonSucceeded)
			e.recover(10)
			e.join("new").claims("b")
		}},
		{"a task that was set aside holds up no other lane of its key", func(e *env) {
			e.enqueue(tasks("a b c", key("x")), tasks("d", key("x"), queue("r")))
			w := e.join("w", keyLimit(2))
			w.queues["r"] = 100
			w.drains("a b")
			e.pause(store.PauseRequest{Scope: store.ScopeQueue, Name: "q"})
			w.settle("a", store.ReasonSucceeded)
			w.drains("d")
		}},
		{"a long line behind one key hides no other task", func(e *env) {
			e.add(numbered("x", 300), key("x"))
			e.add("free")
			w := e.join("w", keyLimit(1)).room(2)
			w.awaits("x0 free")
			res := w.exchange(w.outcome("x0", store.ReasonSucceeded))
			e.True(ids(res.Tasks) == "x1" || res.Next == 0, "%+v", res)
		}},
		{"Get says what a keyed task waits for", func(e *env) {
			check := func(id string, running int, first string) {
				e.t.Helper()
				got, err := e.st.Get(e.ctx, store.GetRequest{ID: id})
				e.NoError(err)
				e.Equal([]any{running, first}, []any{got.KeyRunning, got.KeyFirst})
			}
			e.enqueue(tasks("other", key("x"), kind("other")), tasks("a", key("x"), delay(time.Hour)), tasks("b c d", key("x")), tasks("plain", delay(time.Hour)))
			check("a", 0, "a")
			check("d", 0, "a")
			e.join("w", keyLimit(2)).claims("b c")
			check("a", 2, "b")
			check("d", 2, "b")
			check("b", 0, "")
			check("plain", 0, "")
		}},
		{"the latest debounced task supersedes the others of its kind and key", func(e *env) {
			e.enqueue(tasks("a", key("x"), debounced), tasks("b", key("x"), debounced, queue("r"), delay(time.Hour)), tasks("c", key("x"), debounced),
				tasks("plain", key("x")), tasks("y", key("y"), debounced), tasks("other", key("x"), debounced, kind("other")))
			e.Equal("pending pending", e.states("a b"))
			e.join("w").claims("c plain y")
			for id := range strings.FieldsSeq("a b") {
				e.Equal("enqueued superseded", e.reasons(id))
			}
			e.Equal("canceled canceled pending", e.states("a b other"))
		}},
		{"a debounced task gives way to one that is not yet due", func(e *env) {
			e.enqueue(tasks("a", key("x"), debounced), tasks("b", key("x"), debounced, delay(time.Hour)), tasks("c"))
			e.join("w").room(1).claims("c")
			e.Equal("canceled pending", e.states("a b"))
		}},
		{"a running debounced task is not superseded", func(e *env) {
			w := e.join("w", keyLimit(1))
			e.add("a", key("x"), debounced)
			w.claims("a")
			e.add("b c", key("x"), debounced)
			w.drains("")
			e.add("d", key("x"), debounced)
			w.drains("")
			e.Equal(store.Done, w.settle("a", store.ReasonSucceeded))
			w.drains("d")
			e.Equal("canceled canceled", e.states("b c"))
		}},
	}
}
