package postgres

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/sexton/sexton/store"
)

// HintNotes says that a transaction has left notes for workflows. See sql/functions/workflow_notes.sql.
const HintNotes = "notes"

// noteReader is what a Store remembers of the notes that wake workflows and enqueue undos.
type noteReader struct {
	unread atomic.Bool
	// pauseUntil is when notes are next worth a round trip, after one that found nothing to do. It is nil for now.
	pauseUntil atomic.Pointer[time.Time]
}

// hear takes in a HintNotes.
func (n *noteReader) hear() { n.unread.Store(true) }

// next returns how soon an Exchange is needed for the notes' sake.
func (n *noteReader) next() time.Duration {
	if !n.unread.Load() {
		return store.Forever
	}
	if until := n.pauseUntil.Load(); until != nil {
		return max(0, time.Until(*until))
	}
	return 0
}

// readNotes acts on the notes at the start of an Exchange, if there may be any.
func (s *Store) readNotes(ctx context.Context, n *noteReader, req store.ExchangeRequest) {}
