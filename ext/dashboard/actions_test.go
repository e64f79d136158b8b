package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/ext/dashboard"
	"github.com/sexton/sexton/store"
)

func TestCancelRetryDelete(t *testing.T) {
	for _, id := range []string{"plain", "..", "a/../b", " padded ", `"'<b>&amp;`, "a+b%2F#?;", "two\r\nlines", "日本", strings.Repeat("x", 1024)} {
		withSite(t, func(x *site) {
			x.enqueue(sexton.NewKind[int]("k").With(1, sexton.ID(id)))
			page := x.get(x.get("tasks").links("task?id=")[0])
			page = x.act(page.links("cancel?")[0], "a <mistake>")
			x.shows(page, "The task was canceled.", "by on-call a <mistake>")
			page = x.act(page.links("retry?")[0], "")
			events, err := x.s.History(x.Context(), id)
			require.NoError(x, err)
			assert.Equal(x, []any{sexton.ReasonRetried, "on-call"}, []any{events[2].Reason, events[2].Actor})

			page = x.act(page.links("cancel?")[0], "")
			x.shows(x.act(page.links("delete?")[0], ""), "The task was deleted.", "No task matches.")
			x.shows(x.get("task?id="+url.QueryEscape(id)), "deleted", "by on-call")
		})
	}
}

func TestPauseAndResume(t *testing.T) {
	withSite(t, func(x *site) {
		x.enqueue(sexton.NewKind[int]("a/b").With(1, sexton.Queue("q & r"), sexton.ID("a")))
		for _, scope := range []string{"kind", "queue"} {
			page := x.act(x.get("kinds").links("pause?" + scope)[0], "bad deploy")
			x.shows(page, "paused just now by on-call bad deploy")
			x.shows(x.get(""), "by on-call", "bad deploy")
			x.shows(x.get("task?id=a"), "Its "+scope, "by on-call (bad deploy)")
			assert.Empty(x, x.act(page.links("resume?" + scope)[0], "").links("resume?"))
		}
	})
}

// The address of a group used to hold its exact error, and links to that may be kept.
func TestRetryOfAGroupByItsError(t *testing.T) {
	long := strings.Repeat("é", 200)
	for _, c := range []struct{ first, second, other string }{
		{"timeout", "timeout", "timeout after 5s"},
		{"timeout", "timeout", "dial: timeout"},
		{"two\nlines", "two\nlines", "two\nlines\n"},
		{long + "a", long + "b", "x" + long},
	} {
		withSite(t, func(x *site) {
			kind := x.failing("k")
			x.enqueue(kind.With(c.first, sexton.ID("first")), kind.With(c.second, sexton.ID("second")),
				kind.With(c.other, sexton.ID("other error")), x.failing("k2").With(c.first, sexton.ID("other kind")))
			link := fmt.Sprintf("retry-group?kind=k&count=2&until=%d&error=%s", time.Now().UnixMicro(), url.QueryEscape(strings.TrimSuffix(c.first, "a")))
			time.Sleep(time.Second)
			x.enqueue(kind.With(c.first, sexton.ID("unseen")))

			x.shows(x.act(link, "fixed"), "Retried 2 tasks.")
			time.Sleep(time.Second)
			// They have failed again by now, and a second press must not take them for the group that was seen.
			x.refuses(x.send(http.MethodGet, link, ""), 409)
			x.shows(x.follow(x.send(http.MethodPost, link, "")), "Retried 0 tasks.")
			for id, attempts := range map[string]int{"first": 2, "second": 2, "other error": 1, "other kind": 1, "unseen": 1} {
				assert.Equal(x, attempts, x.task(id).Attempt, id)
			}
			x.shows(x.get("task?id=first"), "by on-call fixed")
		})
	}
}

func TestAGroupListsAndRetriesJustItsTasks(t *testing.T) {
	withSite(t, func(x *site) {
		kind := x.failing("k")
		for i := range 30 {
			x.enqueue(kind.With(fmt.Sprintf("order %d: timeout", 1000+i)))
		}
		x.enqueue(kind.With("order 7: timeout, and more", sexton.ID("other")))
		page := x.get("dead-letters")
		require.Len(x, page.links("retry-group"), 2)
		list := x.get(page.links("tasks?kind=k")[0])
		assert.Len(x, list.links("task?id="), 30)
		for _, link := range []string{page.links("retry-group")[0], list.links("retry-all")[0]} {
			x.shows(x.get(link), "Retry 30 failed tasks?", "order #: timeout")
			x.shows(x.act(link, ""), "Retried 30 tasks.")
			time.Sleep(time.Second)
		}
		assert.Equal(x, 1, x.task("other").Attempt)
	})
}

func TestRetryAllTakesWhatItCounted(t *testing.T) {
	withSite(t, func(x *site) {
		kind := x.failing("k")
		x.enqueue(kind.With("timeout", sexton.ID("seen")), kind.With("dial: timeout"), kind.With("refused", sexton.ID("other")))
		link := x.get("tasks?state=failed&error=timeout").links("retry-all")[0]
		asked := x.open(link)
		x.shows(asked.reply, "Retry 2 failed tasks?", "Error contains timeout")
		time.Sleep(time.Second)
		x.enqueue(kind.With("timeout", sexton.ID("unseen")))
		x.shows(x.follow(x.submit(asked)), "Retried 2 tasks.")
		time.Sleep(time.Second)
		assert.Equal(x, []int{2, 1, 1}, []int{x.task("seen").Attempt, x.task("other").Attempt, x.task("unseen").Attempt})
		// A script that asks nothing gets all that match.
		x.shows(x.follow(x.send(http.MethodPost, link, "")), "Retried 3 tasks.")
	})
}

// slowStore takes a second for each change.
type slowStore struct{ sexton.Store }

func (s slowStore) Change(ctx context.Context, req store.ChangeRequest) ([]string, error) {
	if time.Sleep(time.Second); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return s.Store.Change(ctx, req)
}

func TestADoubleClickIsAnsweredWithWhatTheFirstDid(t *testing.T) {
	for link, want := range map[string]string{
		"retry?id=a": "The task was retried.", "delete?id=a": "The task was deleted.", "retry-all?state=failed": "Retried 2 tasks.", "pause?kind=k": "Paused.",
	} {
		withSite(t, func(x *site) {
			kind := x.failing("k")
			x.enqueue(kind.With("no", sexton.ID("a")), kind.With("no"))
			x.store = slowStore{x.store}
			x.handler = dashboard.New(x.scheduler(), dashboard.Config{Authorize: allow})
			f := x.open(link)

			// The browser drops the first request when the second click comes.
			ctx, drop := context.WithCancel(x.Context())
			first := httptest.NewRequestWithContext(ctx, http.MethodPost, "/"+f.address, strings.NewReader(f.values.Encode()))
			first.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			go x.handler.ServeHTTP(httptest.NewRecorder(), first)
			synctest.Wait()
			drop()
			x.shows(x.follow(x.submit(f)), want)
			time.Sleep(time.Minute) // by now a retried task has failed again
			x.shows(x.follow(x.submit(f)), want)

			operations, err := x.s.Operations(x.Context(), sexton.OperationsRequest{})
			require.NoError(x, err)
			assert.Len(x, operations, 1, link)
		})
	}
}

func TestOnePauseDoesNotReplaceOrLiftAnother(t *testing.T) {
	withSite(t, func(x *site) {
		x.enqueue(sexton.NewKind[int]("k").With(1))
		late := x.open("pause?queue=default")
		require.NoError(x, x.s.PauseQueue(x.Context(), "default", sexton.By("billing"), sexton.Because("audit")))
		x.refuses(x.submit(late, "note", "mine"), 409, "by billing (audit)")
		x.refuses(x.send(http.MethodGet, "pause?queue=default", ""), 409)
		x.shows(x.get("kinds"), "k held by the pause of its queue default")

		resume := x.open("resume?queue=default")
		x.shows(resume.reply, "by billing (audit)")
		require.NoError(x, errors.Join(x.s.ResumeQueue(x.Context(), "default"), x.s.PauseQueue(x.Context(), "default", sexton.By("security"))))
		x.refuses(x.submit(resume), 409, "by security", "not the pause that you saw")
	})
}

func TestDeleteKeepsTheFilterAndIsOnRecord(t *testing.T) {
	withSite(t, func(x *site) {
		x.enqueue(x.failing("k").With("no", sexton.ID("stays")), x.failing("other").With("no"), sexton.NewKind[string]("k", sexton.MaxAttempts(1)).With("no"))
		task := x.get("tasks?state=failed&kind=k").links("task?id=")[0]
		after := x.act(x.get(task).links("delete?")[0], "duplicate")
		assert.Equal(x, []string{"task?id=stays&list=kind%3Dk%26state%3Dfailed"}, after.links("task?id="))
		x.shows(x.get(task), "deleted", "by on-call (duplicate)")
		assert.NotContains(x, x.get(task).text(), "pruned")

		for range 30 {
			x.act("pause?kind=k", "")
			x.act("resume?kind=k", "all clear")
		}
		page := x.get("actions")
		x.shows(page, "resume kind k on-call all clear")
		x.shows(x.get(page.links("before=")[0]), "delete task", "on-call duplicate")
		x.shows(x.get("actions?name=other"), "No action is on record")
	})
}

func TestReschedule(t *testing.T) {
	withSite(t, func(x *site) {
		x.enqueue(x.failing("k").With("ran", sexton.ID("a"), sexton.After(time.Hour)))
		f := x.open(x.get("task?id=a").links("reschedule")[0])
		x.refuses(x.submit(f, "at", "tomorrow"), 400, "2026-03-01T09:00")
		x.shows(x.follow(x.submit(f, "at", "2000-01-03T09:30")), "The task was rescheduled.", "2000-01-03 09:30:00 UTC")
		x.act("reschedule?id=a", "customer called")
		time.Sleep(time.Second)
		x.shows(x.get("task?id=a"), "because of: ran", "by on-call customer called")
		x.refuses(x.send(http.MethodGet, "reschedule?id=a", ""), 409, "which is failed")
	})
}
