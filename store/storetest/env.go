package storetest

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/store"
)

// A rule never counts on a call being fast. What must not happen yet is an hour
// away, and what must happen is soon due and is waited for.
const (
	soon     = 30 * time.Millisecond
	patience = 30 * time.Second
)

// env is one rule's Store, with calls that end the test if they fail. Lists of names are
// written as one string with spaces. A task is of kind k in queue q unless an option says otherwise.
type env struct {
	*require.Assertions
	t      *testing.T
	ctx    context.Context
	st     store.Store
	tokens atomic.Int64
}

func newEnv(t *testing.T, st store.Store) *env {
	return &env{Assertions: require.New(t), t: t, ctx: t.Context(), st: st}
}

// await repeats a check on the test's own goroutine until it holds.
func (e *env) await(what string, holds func() bool) {
	e.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		e.True(time.Now().Before(deadline), "still waiting for %s", what)
	}
}

func (e *env) now() time.Time {
	e.t.Helper()
	return e.board("none").At
}

// outlast waits until the Store's clock has moved on by more than d.
func (e *env) outlast(d time.Duration) {
	e.t.Helper()
	end := e.now().Add(d)
	e.await("the clock", func() bool { return e.now().After(end) })
}

func (e *env) sameTime(want, got time.Time) {
	e.t.Helper()
	e.WithinDuration(want, got, 0)
}

// since checks that a time lies between an earlier reading of the Store's clock and now.
func (e *env) since(from, got time.Time) {
	e.t.Helper()
	e.WithinRange(got, from, e.now())
}

// names joins one string for each item.
func names[T any](items []T, name func(T) string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = name(item)
	}
	return strings.Join(words, " ")
}

func ids(tasks []store.Task) string { return names(tasks, func(t store.Task) string { return t.ID }) }

func numbered(prefix string, n int) string {
	words := make([]string, n)
	for i := range words {
		words[i] = prefix + strconv.Itoa(i)
	}
	return strings.Join(words, " ")
}

type option func(*store.NewTask)

func kind(name string) option          { return func(t *store.NewTask) { t.Kind = name } }
func queue(name string) option         { return func(t *store.NewTask) { t.Queue = name } }
func key(name string) option           { return func(t *store.NewTask) { t.Key = name } }
func tenant(name string) option        { return func(t *store.NewTask) { t.Tenant = name } }
func payload(text string) option       { return func(t *store.NewTask) { t.Payload = []byte(text) } }
func priority(n int) option            { return func(t *store.NewTask) { t.Priority = n } }
func delay(d time.Duration) option     { return func(t *store.NewTask) { t.Delay = d } }
func runAt(at time.Time) option        { return func(t *store.NewTask) { t.RunAt = at } }
func maxAttempts(n int) option         { return func(t *store.NewTask) { t.MaxAttempts = n } }
func maxCrashes(n int) option          { return func(t *store.NewTask) { t.MaxCrashes = n } }
func retention(d time.Duration) option { return func(t *store.NewTask) { t.Retention = d } }
func keepID(d time.Duration) option    { return func(t *store.NewTask) { t.KeepID = d } }
func meta(k, v string) option          { return func(t *store.NewTask) { t.Meta = map[string]string{k: v} } }
func debounced(t *store.NewTask)       { t.Debounce = true }

func tasks(ids string, opts ...option) []store.NewTask {
	var all []store.NewTask
	for id := range strings.FieldsSeq(ids) {
		t := store.NewTask{ID: id, Kind: "k", Queue: "q", Payload: []byte(`{}`), MaxAttempts: 3, MaxCrashes: 5, Retention: time.Hour, KeepID: time.Hour}
		for _, opt := range opts {
			opt(&t)
		}
		all = append(all, t)
	}
	return all
}

func (e *env) enqueue(batches ...[]store.NewTask) []store.Admission {
	e.t.Helper()
	admissions, err := e.st.Enqueue(e.ctx, store.EnqueueRequest{Tasks: slices.Concat(batches...)})
	e.NoError(err)
	return admissions
}

// add enqueues tasks that must be new.
func (e *env) add(ids string, opts ...option) {
	e.t.Helper()
	batch := tasks(ids, opts...)
	e.Equal(slices.Repeat([]store.Admission{store.Added}, len(batch)), e.enqueue(batch))
}

func (e *env) get(id string) store.Task {
	e.t.Helper()
	got, err := e.st.Get(e.ctx, store.GetRequest{ID: id})
	e.NoError(err)
	return got.Task
}

func (e *env) states(ids string) string {
	e.t.Helper()
	return names(strings.Fields(ids), func(id string) string { return string(e.get(id).State) })
}

// absent checks that nothing is known of an ID.
func (e *env) absent(id string) {
	e.t.Helper()
	for _, err := range e.lookUp(id) {
		e.ErrorIs(err, store.ErrNotFound)
		e.NotErrorIs(err, store.ErrPruned)
	}
}

// marked checks that only a marker is left of a task.
func (e *env) marked(id string) {
	e.t.Helper()
	for _, err := range e.lookUp(id) {
		e.ErrorIs(err, store.ErrPruned)
	}
}

func (e *env) lookUp(id string) (errs [2]error) {
	_, errs[0] = e.st.Get(e.ctx, store.GetRequest{ID: id})
	_, errs[1] = e.st.History(e.ctx, store.HistoryRequest{ID: id})
	return errs
}

// history also checks what holds of every history: each change starts where the last one ended, and no earlier.
func (e *env) history(id string) []store.Event {
	e.t.Helper()
	events, err := e.st.History(e.ctx, store.HistoryRequest{ID: id})
	e.NoError(err)
	var prev store.Event
	for _, ev := range events {
		if ev.Reason == store.ReasonClaimed {
			prev.Attempt++
		}
		e.Equal(prev.To, ev.From, "%s: %+v", id, events)
		e.Equal(prev.Attempt, ev.Attempt, "%s: %+v", id, events)
		e.Equal(ev.From == store.Running || ev.To == store.Running, ev.Worker != "", "%s: %+v", id, events)
		e.False(ev.At.Before(prev.At), "%s: %+v", id, events)
		prev = ev
	}
	return events
}

func (e *env) reasons(id string) string {
	e.t.Helper()
	return names(e.history(id), func(ev store.Event) string { return string(ev.Reason) })
}

func (e *env) last(id string) store.Event {
	e.t.Helper()
	events := e.history(id)
	return events[len(events)-1]
}

func (e *env) list(req store.ListRequest) []store.Task {
	e.t.Helper()
	if req.Fresh = true; req.Limit == 0 {
		req.Limit = 1000
	}
	found, err := e.st.List(e.ctx, req)
	e.NoError(err)
	return found
}

// change returns the IDs that changed, sorted.
func (e *env) change(action store.Action, ids string) string {
	e.t.Helper()
	changed, err := e.st.Change(e.ctx, store.ChangeRequest{Action: action, IDs: strings.Fields(ids), Actor: "ann", Note: "by hand"})
	e.NoError(err)
	slices.Sort(changed)
	return strings.Join(changed, " ")
}

func (e *env) prune(limit int) (more bool) {
	e.t.Helper()
	more, err := e.st.Prune(e.ctx, store.PruneRequest{Limit: limit})
	e.NoError(err)
	return more
}

func (e *env) recover(limit int) []store.Recovered {
	e.t.Helper()
	recovered, err := e.st.Recover(e.ctx, store.RecoverRequest{Limit: limit})
	e.NoError(err)
	return recovered
}

func (e *env) pause(req store.PauseRequest) {
	e.t.Helper()
	e.NoError(e.st.Pause(e.ctx, req))
}

func (e *env) fleet(req store.FleetRequest) store.Fleet {
	e.t.Helper()
	fleet, err := e.st.Fleet(e.ctx, req)
	e.NoError(err)
	return fleet
}

func (e *env) workers() string {
	e.t.Helper()
	return names(e.fleet(store.FleetRequest{}).Workers, func(w store.Worker) string { return w.ID })
}

func (e *env) stats() store.Stats {
	e.t.Helper()
	stats, err := e.st.Stats(e.ctx, store.StatsRequest{Series: time.Hour, Failures: true})
	e.NoError(err)
	return stats
}

func (e *env) board(prefix string) store.Board {
	e.t.Helper()
	board, err := e.st.Board(e.ctx, store.BoardRequest{Prefix: prefix})
	e.NoError(err)
	return board
}

func (e *env) alerts(delivered ...int64) []store.Alert {
	e.t.Helper()
	alerts, err := e.st.Alerts(e.ctx, store.AlertsRequest{Delivered: delivered, Limit: 1000})
	e.NoError(err)
	return alerts
}

// onlyAlert returns the one alert that there is, without its ID and time.
func (e *env) onlyAlert() store.Alert {
	e.t.Helper()
	alerts := e.alerts()
	e.Len(alerts, 1)
	e.NotZero(alerts[0].At)
	alerts[0].ID, alerts[0].At = 0, time.Time{}
	return alerts[0]
}

// inEveryState leaves five tasks, each named for its state, and returns the worker that holds the running one.
func (e *env) inEveryState(opts ...option) *worker {
	e.t.Helper()
	e.add("running done failed canceled", opts...)
	w := e.join("w")
	w.claims("running done failed canceled")
	w.settle("done", store.ReasonSucceeded)
	w.settle("failed", store.ReasonPermanent)
	e.change(store.Cancel, "canceled")
	e.add("pending", opts...)
	return w
}

const everyState = "pending running done failed canceled"
