package sexton

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sexton/sexton/internal/errtext"
	"github.com/sexton/sexton/store"
)

// DeadLetters is the failed tasks of one kind whose errors differ only in IDs, numbers, addresses and spacing.
// A [Filter] with its Kind, its Pattern and the State Failed selects exactly those.
type DeadLetters struct {
	_    struct{}
	Kind string
	// Pattern is the start of their errors, with a # for each part that may vary. It is one line, and never empty.
	Pattern string
	// Example is the start of the latest one's error, and LastAt is when that failed.
	Example string
	LastAt  time.Time
	Count   int64
}

// DeadLetters groups the 20,000 newest failed tasks, largest group first.
func (s *Scheduler) DeadLetters(ctx context.Context) ([]DeadLetters, error) {
	stats, err := s.Stats(ctx, StatsRequest{Failures: true, AllFailures: s.store.Features().Has(store.FeatureOperations)})
	var groups []DeadLetters
	index := map[[2]string]int{}
	for _, f := range stats.Failures {
		pattern := errtext.Pattern(f.Error)
		i, ok := index[[2]string{f.Kind, pattern}]
		if !ok {
			i = len(groups)
			index[[2]string{f.Kind, pattern}] = i
			groups = append(groups, DeadLetters{Kind: f.Kind, Pattern: pattern})
		}
		g := &groups[i]
		if g.Count += f.Count; f.LastAt.After(g.LastAt) {
			g.Example, g.LastAt = f.Error, f.LastAt
		}
	}
	slices.SortFunc(groups, func(a, b DeadLetters) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Pattern, b.Pattern))
	})
	return groups, err
}
