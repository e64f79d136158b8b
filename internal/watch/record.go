package watch

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/sexton/sexton/store"
)

// Record is the state of a shard's cursor. It is stored as JSON, and its times are the Store's.
type Record struct {
	Watch  string        `json:"watch"`
	Shard  int           `json:"shard"`
	Shards int           `json:"shards"`
	Every  time.Duration `json:"every"`
	Budget int           `json:"budget,omitzero"`
	Since  time.Time     `json:"since"`
	// Began and Ended are those of the last pass that reached the last page.
	Began time.Time `json:"began,omitzero"`
	Ended time.Time `json:"ended,omitzero"`
	Rows  int       `json:"rows"`
	// Tried is the end of the last pass of any sort.
	Tried    time.Time `json:"tried,omitzero"`
	Failures int       `json:"failures,omitzero"` // in a row
	Error    string    `json:"error,omitzero"`
}

// ReadRecord decodes a cursor. One that cannot be read counts as a shard that was never scanned.
func ReadRecord(cursor store.Cursor) Record {
	var r Record
	_ = json.Unmarshal(cursor.State, &r)
	return r
}

// Newest returns, for each watch, the record that has its present settings. Deploys may have disagreed
// on those, so it is that of the shard which was scanned last, of those that a process holds if there are any.
func Newest(board store.Board) map[string]Record {
	newest, held := map[string]Record{}, map[string]bool{}
	for _, cursor := range board.Cursors {
		r := ReadRecord(cursor)
		_, isHeld := slices.BinarySearchFunc(board.Leases, cursor.Name, func(l store.Lease, name string) int { return cmp.Compare(l.Name, name) })
		known := newest[r.Watch]
		later := cmp.Or(r.Tried, r.Since).After(cmp.Or(known.Tried, known.Since))
		if r.Watch != "" && (isHeld && !held[r.Watch] || later && isHeld == held[r.Watch]) {
			newest[r.Watch], held[r.Watch] = r, isHeld
		}
	}
	return newest
}
