package postgres

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sexton/sexton/store"
)

// HintNotes says that a transaction has left notes for workflows. See sql/functions/workflow_notes.sql.
const HintNotes = "notes"

// notesRetry is how soon notes are tried again that another process was reading, or that were too many for one call.
const notesRetry = 5 * time.Millisecond

// noteReader is what a Store remembers of the notes that wake workflows and enqueue undos.
type noteReader struct {
	fresh    atomic.Bool // notes were left since the last read began
	leftOver atomic.Bool // the last read did not get to all of them
}

// hear takes in a HintNotes.
func (n *noteReader) hear() { n.fresh.Store(true) }

// next returns how soon an Exchange is needed for the notes' sake.
func (n *noteReader) next() time.Duration {
	switch {
	case n.fresh.Load():
		return 0
	case n.leftOver.Load():
		return notesRetry
	}
	return store.Forever
}

// readNotes acts on the notes at the start of an Exchange, if there may be any, so that it can claim the tasks that they wake.
//
// A failure must not hold up the claim. The notes then stay for the next poll, and Recover reports the error if it lasts.
func (s *Store) readNotes(ctx context.Context, n *noteReader, req store.ExchangeRequest) {
	if fresh, leftOver := n.fresh.Swap(false), n.leftOver.Swap(false); !fresh && !leftOver && !req.Poll {
		return
	}
	// The commit need not wait for the disk. If it is lost, the notes are back, and any claim that builds on it waits for both.
	var again bool
	err := s.write(ctx, s.workPool(), SQL(`select sexton.read_notes(), set_config('synchronous_commit', 'off', true)`).Into(&again, nil))
	if err == nil && again {
		n.leftOver.Store(true)
	}
}
