package postgres

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLaneCacheNeverMovesAFrontPastWhatAQueryMissed(t *testing.T) {
	t.Parallel()
	l, all := lane{"k", "q", -3}, func(lane) bool { return true }
	claim := func(c *laneCache, query *laneQuery) {
		c.endClaim(query, fronts{l: {due: 90, wake: never}}, time.Time{})
	}
	for _, c := range []struct {
		name string
		run  func(*laneCache, *laneQuery)
		want fronts
	}{
		{"a claim moves it forward", claim, fronts{l: {due: 90, wake: never}}},
		{"a claim that failed leaves it", func(c *laneCache, q *laneQuery) { c.endClaim(q, nil, time.Time{}) }, fronts{l: dueAt(50)}},
		{"a hint during a claim", func(c *laneCache, q *laneQuery) {
			c.hear("k\tq\t-3\t70\tt")
			claim(c, q)
		}, fronts{l: {due: 70}}},
		{"a hint of a later task", func(c *laneCache, q *laneQuery) {
			claim(c, q)
			c.hear("k\tq\t-3\t200\tf")
		}, fronts{l: {due: 90, wake: 200}}},
		{"a hint that does not parse", func(c *laneCache, _ *laneQuery) { c.hear("k\tq\tx\t1\tt") }, fronts{l: dueAt(50)}},
		{"a poll during a claim", func(c *laneCache, q *laneQuery) {
			c.endPoll(c.begin(), all, fronts{l: dueAt(10)}, 0, time.Time{})
			claim(c, q)
		}, fronts{l: dueAt(10)}},
		{"a poll forgets an empty lane", func(c *laneCache, q *laneQuery) { c.endPoll(q, all, nil, 0, time.Time{}) }, fronts{}},
		{"unless it did not search it", func(c *laneCache, q *laneQuery) {
			c.endPoll(q, func(lane) bool { return false }, nil, 0, time.Time{})
		}, fronts{l: dueAt(50)}},
		{"or a hint came meanwhile", func(c *laneCache, q *laneQuery) {
			c.hear("k\tq\t-3\t70\tf")
			c.endPoll(q, all, nil, 0, time.Time{})
		}, fronts{l: dueAt(70)}},
		{"or the next polls only rewind", func(c *laneCache, q *laneQuery) {
			c.endPoll(q, all, nil, 80, time.Time{})
			c.rewind(all, 75)
		}, fronts{l: {due: 75}}},
	} {
		var cache laneCache
		cache.hear("k\tq\t-3\t50\tf")
		c.run(&cache, cache.begin())
		require.Equal(t, c.want, cache.fronts, c.name)
	}
}
