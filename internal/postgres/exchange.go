package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sexton/sexton/store"
)

// claimState is what a Store remembers between its enqueues and claims.
type claimState struct {
	lanes Lanes
	notes noteReader
	// news counts the hints after which no front can be trusted.
	news  atomic.Int64
	polls sync.Map // worker ID to *workerPoll
	// limitsRest is the end of a limitsRestFor.
	limitsRest atomic.Pointer[time.Time]
	// expectDuplicates counts down the large enqueues that still expect a taken ID, since one was last met.
	expectDuplicates atomic.Int64
}

// Exchange implements [store.Store]. With nothing to settle and no lane due, it makes no round trip.
func (s *Store) Exchange(ctx context.Context, req store.ExchangeRequest) (store.ExchangeResult, error) {
	s.readNotes(ctx, &s.notes, req)
	claim := newClaimPlan(req)
	if err := s.poll(ctx, claim); err != nil {
		return store.ExchangeResult{}, err
	}

	trip := s.lanes.Depart()
	rest := s.limitsRest.Load()
	claim.resting = !req.Poll && rest != nil && time.Now().Before(*rest)
	claim.choose(s.lanes.Look())
	var (
		result   store.ExchangeResult
		clock    time.Time
		unparked = true
	)
	if len(req.Outcomes) > 0 || len(claim.wants) > 0 || len(claim.keyed) > 0 {
		statements := []Statement{SQL(`select pg_advisory_xact_lock_shared(sexton.lock_key('exchange', $1))`, req.Worker)}
		if len(req.Outcomes) > 0 {
			result.States = make([]store.State, len(req.Outcomes))
			statements = append(statements, settleStatements(req.Outcomes, result.States)...)
		}
		if len(claim.keyed) > 0 {
			statements = append(statements, SQL(`select sexton.unpark($1)`, claim.keyed).Into(&unparked))
		}
		if len(claim.wants) > 0 {
			statements = append(statements, claim.statement(), SQL(`select clock_timestamp()`).Into(&clock))
		}
		if err := s.write(ctx, s.workPool(), statements...); err != nil {
			s.lanes.Return(trip, nil, nil, time.Time{})
			s.news.Add(1) // other claims may have passed over rows that this one had locked
			return store.ExchangeResult{}, err
		}
	}
	s.lanes.Return(trip, claim.found, nil, clock)

	result.Tasks, result.Next = claim.tasks, claim.next(s.lanes.Look())
	switch {
	case !unparked:
		result.Next = min(result.Next, 5*time.Millisecond)
	case claim.resting:
		result.Next = min(result.Next, limitsRestFor)
	case claim.hoped && !slices.ContainsFunc(claim.tasks, func(t store.Task) bool { return claim.limited(t.Kind) }):
		s.limitsRest.Store(new(time.Now().Add(limitsRestFor)))
	}
	result.Next = min(result.Next, s.notes.next())
	return result, nil
}

// takeHint takes in one line of hints, other than a HintRevoke.
func (c *claimState) takeHint(hint string) {
	switch hint {
	case HintNotes:
		c.notes.hear()
	case HintPoll:
		c.news.Add(1)
	default:
		c.lanes.Hear(hint)
	}
}

// forgetWorker drops what is remembered of a worker that has ended.
func (c *claimState) forgetWorker(id string) { c.polls.Delete(id) }

// claimPlan is the claiming half of one Exchange.
type claimPlan struct {
	req      store.ExchangeRequest
	handlers map[string]*store.Handler
	keyed    []string // the kinds with a KeyLimit
	// hoped says that a lane is tried only in case a slot under its limit has come free, and resting that such lanes are left out.
	hoped, resting bool

	// room holds the counters that the request allows. rooms names them, counting from 1 as SQL does.
	room  []int32
	rooms map[roomName]int32
	wants []wantedLane

	tasks []store.Task
	found map[Lane]Front
}

// roomName names the room of a queue, of a kind, or with neither, that for suspects.
type roomName struct{ queue, kind string }

// wantedLane is the SQL type want.
type wantedLane struct {
	Lane        int       `json:"lane"`
	Tied        bool      `json:"tied"`
	Kind        string    `json:"kind"`
	Queue       string    `json:"queue"`
	Rank        int16     `json:"rank"`
	Due         time.Time `json:"due"`
	Seq         int64     `json:"seq"`
	Rooms       []int32   `json:"rooms"`
	GlobalLimit int       `json:"global_limit,omitzero"`
	KeyLimit    int       `json:"key_limit,omitzero"`
	Pace        int64     `json:"pace,omitzero"`
	Burst       int       `json:"burst,omitzero"`
	OnFailed    bool      `json:"on_failed"`
}

func newClaimPlan(req store.ExchangeRequest) *claimPlan {
	c := &claimPlan{req: req, handlers: make(map[string]*store.Handler, len(req.Handlers)), rooms: map[roomName]int32{}}
	add := func(name roomName, n int) {
		c.room = append(c.room, int32(n))
		c.rooms[name] = int32(len(c.room))
	}
	anyRoom := false
	for queue, n := range req.Queues {
		add(roomName{queue: queue}, n)
		anyRoom = anyRoom || n > 0
	}
	for kind, n := range req.Kinds {
		add(roomName{kind: kind}, n)
	}
	if req.Suspect {
		add(roomName{}, 1)
	} else {
		add(roomName{}, 0)
	}
	for i := range req.Handlers {
		h := &req.Handlers[i]
		c.handlers[h.Kind] = h
		if h.KeyLimit > 0 && anyRoom {
			c.keyed = append(c.keyed, h.Kind)
		}
	}
	return c
}

// serves reports whether the worker takes tasks from a lane when it has room.
func (c *claimPlan) serves(lane Lane) bool {
	_, ok := c.req.Queues[lane.Queue]
	return ok && c.handlers[lane.Kind] != nil
}

// roomsFor returns the counters that a task from the lane uses up, or nil if it cannot be claimed.
func (c *claimPlan) roomsFor(lane Lane) []int32 {
	if !c.serves(lane) {
		return nil
	}
	rooms := []int32{c.rooms[roomName{queue: lane.Queue}]}
	if n, ok := c.rooms[roomName{kind: lane.Kind}]; ok {
		rooms = append(rooms, n)
	}
	if lane.Suspect() {
		rooms = append(rooms, c.rooms[roomName{}])
	}
	if slices.ContainsFunc(rooms, func(n int32) bool { return c.room[n-1] <= 0 }) {
		return nil
	}
	return rooms
}

func (c *claimPlan) limits(lane Lane) Limits {
	h := c.handlers[lane.Kind]
	return Limits{Global: h.GlobalLimit, Burst: h.Burst, Interval: h.Interval}
}

func (c *claimPlan) limited(kind string) bool {
	return c.handlers[kind].KeyLimit > 0 || c.handlers[kind].GlobalLimit > 0
}

// limitsRestFor is how long other work goes on alone after the limited lanes were tried in vain.
const limitsRestFor = 50 * time.Millisecond

// choose lists the lanes that are worth a look. No hint tells of a slot under
// a limit that has come free, so such lanes are worth one with each exchange.
func (c *claimPlan) choose(fronts map[Lane]Front, now int64) {
	var hopes []wantedLane
	for lane, front := range fronts {
		rooms := c.roomsFor(lane)
		if rooms == nil {
			continue
		}
		h := c.handlers[lane.Kind]
		want := wantedLane{0, false, lane.Kind, lane.Queue, lane.Rank, time.UnixMicro(front.Due).UTC(), front.Seq, rooms,
			h.GlobalLimit, h.KeyLimit, h.Interval.Microseconds(), h.Burst, h.OnFailed}
		if front.WakeUnder(c.limits(lane)) <= now {
			c.wants = append(c.wants, want)
		} else if c.limited(lane.Kind) {
			hopes = append(hopes, want)
		}
	}
	c.hoped = len(hopes) > 0 || len(c.keyed) > 0
	c.resting = c.resting && c.hoped && len(c.wants) > 0 && !slices.ContainsFunc(c.wants, func(w wantedLane) bool { return c.limited(w.Kind) })
	if c.resting {
		c.keyed = nil
	} else {
		c.wants = append(c.wants, hopes...)
	}

	ranks := map[int16]int{}
	for i := range c.wants {
		ranks[c.wants[i].Rank]++
	}
	slices.SortFunc(c.wants, func(a, b wantedLane) int { return cmp.Compare(b.Rank, a.Rank) })
	for i := range c.wants {
		c.wants[i].Lane, c.wants[i].Tied = i, ranks[c.wants[i].Rank] > 1
	}
}

func (c *claimPlan) statement() Statement {
	statement := SQL(`select * from sexton.claim_tasks($1, $2, $3::jsonb, $4)`, c.req.Worker, c.req.Token, toJSON(c.wants), c.room)
	statement.Read = func(rows pgx.Rows) error {
		c.tasks, c.found = nil, map[Lane]Front{}
		var (
			t          store.Task
			n          int32
			meta, past []byte
		)
		_, err := pgx.ForEachRow(rows, []any{
			&n, &t.Seq, (*Time)(&t.RunAt), (*Time)(&t.StartedAt), (*Text)(&t.ID), (*Text)(&t.Key),
			(*[]byte)(&t.Payload), &meta, (*Time)(&t.CreatedAt), (*Int)(&t.MaxAttempts), (*Int)(&t.MaxCrashes),
			&past, (*Text)(&t.Tenant), (*Text)(&t.Parent),
		}, func() error {
			want := &c.wants[n]
			lane := Lane{Kind: want.Kind, Queue: want.Queue, Rank: want.Rank}
			if t.ID == "" {
				front := Front{Due: t.RunAt.UnixMicro(), Seq: t.Seq, Wake: Never, Limits: c.limits(lane)}
				if !t.StartedAt.IsZero() {
					front.Wake = t.StartedAt.UnixMicro()
				}
				c.found[lane] = front
				return nil
			}
			if c.tasks == nil {
				c.tasks = make([]store.Task, 0, min(c.room[want.Rooms[0]-1], 8))
			}
			if room := int(c.room[want.Rooms[0]-1]); len(c.tasks) == cap(c.tasks) && len(c.tasks) < room {
				c.tasks = slices.Grow(c.tasks, min(room-len(c.tasks), 1000)) // more than a few means a backlog
			}
			c.tasks = append(c.tasks, t)
			return c.finish(&c.tasks[len(c.tasks)-1], lane, meta, past)
		})
		return err
	}
	return statement
}

// finish fills in what a claimed task's row leaves out, or holds as JSON because most tasks have none of it.
func (c *claimPlan) finish(t *store.Task, lane Lane, meta, past []byte) error {
	if meta != nil {
		if err := json.Unmarshal(meta, &t.Meta); err != nil {
			return err
		}
	}
	if past != nil {
		earlier := struct {
			*store.Task
			Again int64
			Saved []byte
		}{Task: t}
		if err := json.Unmarshal(past, &earlier); err != nil {
			return err
		}
		t.RunAt, t.Checkpoint = time.UnixMicro(earlier.Again), earlier.Saved
	}
	t.Kind, t.Queue, t.Priority, t.State, t.Worker = lane.Kind, lane.Queue, lane.Priority(), store.Running, c.req.Worker
	t.Attempt++
	return nil
}

// next returns how soon a lane wakes that the worker still has room for.
func (c *claimPlan) next(fronts map[Lane]Front, now int64) time.Duration {
	if len(c.wants) > 0 && len(c.found) == 0 {
		return store.Forever // the worker may not claim at all
	}
	for i := range c.tasks {
		t := &c.tasks[i]
		c.room[c.rooms[roomName{queue: t.Queue}]-1]--
		if n, ok := c.rooms[roomName{kind: t.Kind}]; ok {
			c.room[n-1]--
		}
		if t.Suspect() {
			c.room[c.rooms[roomName{}]-1]--
		}
	}
	wake := int64(Never)
	for lane, front := range fronts {
		if c.roomsFor(lane) != nil {
			wake = min(wake, front.WakeUnder(c.limits(lane)))
		}
	}
	if wake == Never {
		return store.Forever
	}
	return time.Duration(min(max(wake-now, 0), (24*time.Hour).Microseconds())) * time.Microsecond
}
