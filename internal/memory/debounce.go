package memory

import "github.com/sexton/sexton/store"

// debounceState is kept for a kind and key as long as any debounced task of theirs is stored, in any state.
type debounceState struct {
	tasks   int
	started int64 // the highest Seq among those that have been claimed
}

// countDebounced adds n to the stored debounced tasks of a task's kind and key, if it is one.
func (t *task) countDebounced(n int) {
	if !t.debounce {
		return
	}
	byKey := t.class.kind.debounce
	if byKey[t.key] == nil {
		byKey[t.key] = &debounceState{}
	}
	if byKey[t.key].tasks += n; byKey[t.key].tasks == 0 {
		delete(byKey, t.key)
	}
}

// supersedes is for a task that a claim has reached. If that is debounced, it supersedes all the pending
// debounced tasks of its key but the newest, and the task itself if a newer one has ever started.
// It reports whether the task itself was among them.
func (s *Store) supersedes(t *task) bool {
	if !t.debounce {
		return false
	}
	k := t.class.kind.keys[t.key]
	for k.debounced.due(s.now) {
		older := k.debounced.pop()
		if !k.debounced.due(s.now) {
			k.debounced.push(older, 0, s.now)
			break
		}
		s.move(older, change{reason: store.ReasonSuperseded})
	}
	if t.state == store.Pending && t.seq < t.class.kind.debounce[t.key].started {
		s.move(t, change{reason: store.ReasonSuperseded})
	}
	return t.state != store.Pending
}
