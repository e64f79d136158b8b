package dashboard

import (
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// kindOrQueue is a kind or a queue, with what holds its tasks back.
type kindOrQueue struct {
	store.Count
	Name    string
	Workers int
	Slots   int // of a queue, on all workers
	// Limits holds each set of limits that some worker has for a kind. Deploys may disagree.
	Limits []limitSet
	Pauses []sexton.Pause
	// PausedQueues holds the paused queues in which a kind has pending tasks.
	PausedQueues []string
}

type limitSet struct {
	Terms   []string
	Workers int
}

// Paused reports whether a person paused it, and not only a handler's snooze.
func (f *kindOrQueue) Paused() bool {
	return slices.ContainsFunc(f.Pauses, func(p sexton.Pause) bool { return p.Scope != store.ScopeSnooze })
}

func (f *kindOrQueue) addLimits(terms []string) {
	i := slices.IndexFunc(f.Limits, func(l limitSet) bool { return slices.Equal(l.Terms, terms) })
	if i < 0 {
		i, f.Limits = len(f.Limits), append(f.Limits, limitSet{Terms: terms})
	}
	f.Limits[i].Workers++
}

type byName map[string]*kindOrQueue

func (all byName) named(name string) *kindOrQueue {
	if all[name] == nil {
		all[name] = &kindOrQueue{Name: name}
	}
	return all[name]
}

func (all byName) sorted() []*kindOrQueue {
	var list []*kindOrQueue
	for _, name := range slices.Sorted(maps.Keys(all)) {
		list = append(list, all[name])
	}
	return list
}

type kindOrQueueTable struct {
	Scope, Heading string
	Rows           []*kindOrQueue
}

func (d *dashboard) kinds(ctx context.Context, _ url.Values) (page, error) {
	all, err := d.s.Overview(ctx, sexton.StatsRequest{})
	if err != nil {
		return page{}, err
	}
	kinds, queues := kindsAndQueues(all)
	return page{template: "kinds", Title: "Kinds and queues", Section: "kinds", Refresh: refreshEvery, Now: all.Status.At,
		Data: []kindOrQueueTable{{"kind", "Kinds", kinds.sorted()}, {"queue", "Queues", queues.sorted()}}}, nil
}

// kindsAndQueues returns each that has had a task, has a worker or a schedule, or is paused.
func kindsAndQueues(all sexton.Overview) (kinds, queues byName) {
	kinds, queues = byName{}, byName{}
	status := all.Status
	for _, c := range countsWithHeld(all.Stats) {
		addCount(&kinds.named(c.Kind).Count, c)
		addCount(&queues.named(c.Queue).Count, c)
	}
	for _, w := range status.Workers {
		for _, h := range w.Kinds {
			kinds.named(h.Kind).Workers++
			kinds.named(h.Kind).addLimits(limits(h))
		}
		for name, slots := range w.Queues {
			if slots > 0 {
				queues.named(name).Workers++
				queues.named(name).Slots += slots
			}
		}
	}
	for _, schedule := range status.Schedules {
		kinds.named(schedule.Kind)
	}
	for _, p := range status.Pauses {
		among := kinds
		if p.Scope == store.ScopeQueue {
			among = queues
		}
		f := among.named(p.Name)
		f.Pauses = append(f.Pauses, p)
	}
	for _, c := range all.Stats.Counts {
		if kind := kinds[c.Kind]; c.Pending > 0 && queues[c.Queue].Paused() {
			kind.PausedQueues = append(kind.PausedQueues, c.Queue)
		}
	}
	return kinds, queues
}

// limits words the limits that a worker has for a kind.
func limits(h store.Handler) []string {
	var terms []string
	if h.GlobalLimit > 0 {
		terms = append(terms, number(h.GlobalLimit)+" at once in all")
	}
	if h.Concurrency > 0 {
		terms = append(terms, number(h.Concurrency)+" per worker")
	}
	if h.KeyLimit == 1 {
		terms = append(terms, "1 per key, in order")
	} else if h.KeyLimit > 1 {
		terms = append(terms, number(h.KeyLimit)+" per key")
	}
	if h.Interval > 0 {
		terms = append(terms, rate(h.Interval)+", burst "+number(h.Burst))
	}
	if h.TenantLimit > 0 {
		terms = append(terms, number(h.TenantLimit)+" per tenant")
	}
	if h.TenantInterval > 0 {
		terms = append(terms, rate(h.TenantInterval)+" per tenant, burst "+number(h.TenantBurst))
	}
	if h.BatchSize > 0 {
		terms = append(terms, "batches of "+number(h.BatchSize)+", wait "+span(h.BatchWait))
	}
	return terms
}
