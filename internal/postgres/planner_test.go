package postgres

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/store"
)

// The two clocks in these tests.
const dbNow = 1_000_000

var localNow = time.Unix(100, 0)

var testHandlers = []store.Handler{
	{Kind: "plain"}, {Kind: "other"}, {Kind: "global", GlobalLimit: 1}, {Kind: "keyed", KeyLimit: 1},
	{Kind: "rated", Interval: time.Hour, Burst: 1}, {Kind: "batch", BatchSize: 10, BatchWait: time.Second},
}

// offerOf has room for 10 in queue q, none in queue full, and the handlers of these kinds.
func offerOf(kinds string, change func(*store.ExchangeRequest)) *offer {
	req := store.ExchangeRequest{Queues: map[string]int{"q": 10, "full": 0}}
	for _, h := range testHandlers {
		if strings.Contains(kinds, h.Kind) {
			req.Handlers = append(req.Handlers, h)
		}
	}
	if change != nil {
		change(&req)
	}
	return newOffer(&req)
}

func dueAt(at int64) front { return front{due: at, wake: at} }

// describe names what a plan does, such as "unpark:keyed plain/q/0=", where = marks a tie.
func describe(plan *claimPlan) string {
	var words []string
	for _, kind := range plan.unpark {
		words = append(words, "unpark:"+kind)
	}
	for _, w := range plan.wants {
		word := fmt.Sprintf("%s/%s/%d", w.Kind, w.Queue, w.Rank)
		if w.Tied {
			word += "="
		}
		if w.BatchSize > 0 {
			word += "*"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestPlannerChoosesLanes(t *testing.T) {
	t.Parallel()
	var (
		plain, other  = lane{"plain", "q", 0}, lane{"other", "q", 0}
		global, keyed = lane{"global", "q", 4}, lane{"keyed", "q", 8}
		asleep        = front{wake: never}
		atLimit       = front{wake: never, atLimit: true, limits: laneLimits{global: 1}}
		slowRate      = front{wake: dbNow + 1, limits: laneLimits{burst: 1, interval: time.Hour}}
		allowSuspect  = func(req *store.ExchangeRequest) { req.Suspect = true }
	)
	for _, c := range []struct {
		name, kinds    string
		change         func(*store.ExchangeRequest)
		known          fronts
		paused, polled bool // the limited lanes were just tried in vain; the exchange is a poll
		want           string
	}{
		{name: "nothing is known", kinds: "plain"},
		{name: "a lane is due", kinds: "plain", known: fronts{plain: dueAt(dbNow)}, want: "plain/q/0"},
		{name: "a lane is due later", kinds: "plain", known: fronts{plain: dueAt(dbNow + 1)}},
		{name: "no handler, no queue, or no room", kinds: "plain", known: fronts{other: {}, {"plain", "r", 0}: {}, {"plain", "full", 0}: {}}},
		{name: "a kind has no room", kinds: "plain other", known: fronts{plain: {}, other: {}}, want: "other/q/0",
			change: func(req *store.ExchangeRequest) { req.Kinds = map[string]int{"plain": 0, "other": 1} }},
		{name: "by rank, then by front", kinds: "plain other", known: fronts{plain: dueAt(2), other: dueAt(1), {"plain", "q", 4}: dueAt(3), {"plain", "q", -4}: {}},
			want: "plain/q/4 other/q/0= plain/q/0= plain/q/-4"},
		{name: "no room for a suspect", kinds: "plain", known: fronts{{"plain", "q", 2}: {}, {"plain", "q", -2}: {}}},
		{name: "a suspect is never batched", kinds: "batch", change: allowSuspect, known: fronts{{"batch", "q", 2}: {}, {"batch", "q", 1}: {}},
			want: "batch/q/2 batch/q/1*"},
		{name: "its own rate binds a worker", kinds: "rated", known: fronts{{"rated", "q", 0}: slowRate}},
		{name: "another's rate does not", kinds: "plain", known: fronts{plain: slowRate}, want: "plain/q/0"},
		{name: "a slot may have come free", kinds: "global keyed", known: fronts{global: atLimit, keyed: asleep}, want: "unpark:keyed keyed/q/8 global/q/4"},
		{name: "an empty lane waits for no slot", kinds: "global", known: fronts{global: asleep}},
		{name: "without room nothing is unparked", kinds: "keyed", change: func(req *store.ExchangeRequest) { req.Queues["q"] = 0 }},
		{name: "other work goes on alone", kinds: "plain global keyed", paused: true, known: fronts{plain: {}, global: atLimit, keyed: asleep}, want: "plain/q/0"},
		{name: "but not in a poll", kinds: "plain global", paused: true, polled: true, known: fronts{plain: {}, global: atLimit}, want: "global/q/4 plain/q/0"},
		{name: "nor without other work", kinds: "plain global", paused: true, known: fronts{global: atLimit}, want: "global/q/4"},
		{name: "nor if a limited lane is due", kinds: "plain keyed", paused: true, known: fronts{plain: {}, keyed: {}}, want: "unpark:keyed keyed/q/8 plain/q/0"},
	} {
		var p planner
		if c.paused {
			p.skipLimitedUntil = localNow.Add(time.Millisecond)
		}
		require.Equal(t, c.want, describe(p.plan(offerOf(c.kinds, c.change), c.polled, c.known, dbNow, localNow)), c.name)
	}
}

func TestPlannerTriesFewOfManyLanesUnlessThoseHaveNothing(t *testing.T) {
	t.Parallel()
	known := fronts{{"plain", "r", -4000}: {}}
	for priority := range int16(500) {
		known[lane{"plain", "q", 4 * priority}] = front{}
	}
	var p planner
	exchange := func(fills bool) int {
		o := offerOf("plain", func(req *store.ExchangeRequest) { req.Queues["r"] = 1 })
		plan := p.plan(o, false, known, dbNow, localNow)
		require.EqualValues(t, 4*499, plan.wants[0].Rank)
		require.Equal(t, "r", plan.wants[len(plan.wants)-1].Queue, "one queue's lanes crowd out another's")
		report := claimReport{fronts: fronts{}}
		for _, want := range plan.wants {
			if report.fronts[want.lane()] = (front{}); fills {
				o.use(want.lane())
			}
		}
		p.finish(o, plan, &report, known, dbNow, localNow)
		return len(plan.wants) - 1
	}
	require.Equal(t, []int{32, 32, 64, 128, 64, 32}, []int{exchange(true), exchange(false), exchange(false), exchange(true), exchange(true), exchange(true)})
}

func TestPlannerSaysWhenToComeAgain(t *testing.T) {
	t.Parallel()
	plain := lane{"plain", "q", 0}
	wantsPlain := []wantedLane{{Kind: "plain", Queue: "q"}}
	for _, c := range []struct {
		name   string
		plan   claimPlan
		report claimReport
		known  fronts
		want   time.Duration
	}{
		{name: "nothing is known", want: store.Forever},
		{name: "a lane is still due", known: fronts{plain: dueAt(1)}, want: 0},
		{name: "the earliest lane", known: fronts{plain: dueAt(dbNow + 7), {"plain", "q", 4}: dueAt(dbNow + 9)}, want: 7 * time.Microsecond},
		{name: "a far wake does not overflow", known: fronts{plain: dueAt(never - 1)}, want: 24 * time.Hour},
		{name: "no room for it", known: fronts{{"plain", "full", 0}: {}}, want: store.Forever},
		{name: "the worker may not claim", plan: claimPlan{wants: wantsPlain}, known: fronts{plain: {}}, want: store.Forever},
		{name: "the notes were read", plan: claimPlan{unpark: []string{"keyed"}}, report: claimReport{unparkedAt: localNow}, want: store.Forever},
		{name: "a gate was shut", plan: claimPlan{unpark: []string{"keyed"}}, want: gateRetry},
		{name: "more is to be released", plan: claimPlan{release: make([]heldUnder, 1)}, report: claimReport{released: []bool{false}}, want: gateRetry},
		{name: "limited lanes were left out", plan: claimPlan{skipsLimited: true}, want: limitedPause},
	} {
		require.Equal(t, c.want, new(planner).finish(offerOf("plain", nil), &c.plan, &c.report, c.known, dbNow, localNow), c.name)
	}
}

func TestPlannerSearchesLessWhileSearchingIsCostly(t *testing.T) {
	t.Parallel()
	o, wider := offerOf("plain", nil), offerOf("plain other", nil)
	require.Equal(t, searchLanes, new(planner).pollAction(o, false, 0, localNow), "the first exchange")
	for _, c := range []struct {
		name                string
		entries, generation int64
		offer               *offer
		asked               bool
		after               time.Duration
		want                pollAction
	}{
		{name: "nothing has happened", offer: o, want: trustCache},
		{name: "a poll", offer: o, asked: true, want: searchLanes},
		{name: "a hint that names no lane", offer: o, generation: 1, want: searchLanes},
		{name: "a poll soon after a costly one", entries: costlySearch + 1, offer: o, asked: true, after: 19 * time.Second, want: rewindLanes},
		{name: "and later", entries: costlySearch + 1, offer: o, asked: true, after: 20 * time.Second, want: searchLanes},
		{name: "a new kind", entries: costlySearch + 1, offer: wider, want: searchLanes},
	} {
		var p planner
		p.searched(o, search{began: localNow, from: localNow, to: localNow.Add(time.Second), entries: c.entries})
		require.Equal(t, c.want, p.pollAction(c.offer, c.asked, c.generation, localNow.Add(c.after)), c.name)
	}
}

func TestOnlyLooserLimitsReleaseTasks(t *testing.T) {
	t.Parallel()
	old := heldUnder{KeyLimit: 2, TenantLimit: 2, TenantPace: 2, TenantBurst: 2, BatchSize: 2, BatchWait: 2}
	for name, c := range map[string]struct {
		set    func(h *store.Handler, n int)
		looser []int
	}{
		"KeyLimit":       {func(h *store.Handler, n int) { h.KeyLimit = n }, []int{0, 3}},
		"TenantLimit":    {func(h *store.Handler, n int) { h.TenantLimit = n }, []int{0, 3}},
		"TenantInterval": {func(h *store.Handler, n int) { h.TenantInterval = time.Duration(n) * time.Microsecond }, []int{0, 1}},
		"TenantBurst":    {func(h *store.Handler, n int) { h.TenantBurst = n }, []int{3}},
		"BatchSize":      {func(h *store.Handler, n int) { h.BatchSize = n }, []int{0, 1}},
		"BatchWait":      {func(h *store.Handler, n int) { h.BatchWait = time.Duration(n) * time.Microsecond }, []int{0, 1}},
	} {
		var looser []int
		for n := range 4 {
			h := store.Handler{KeyLimit: 2, TenantLimit: 2, TenantInterval: 2 * time.Microsecond, TenantBurst: 2, BatchSize: 2, BatchWait: 2 * time.Microsecond}
			if c.set(&h, n); old.stricterThan(&h) {
				looser = append(looser, n)
			}
		}
		require.Equal(t, c.looser, looser, name)
	}
}
