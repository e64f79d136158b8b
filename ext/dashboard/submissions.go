package dashboard

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
)

// remembered is how many sent forms a process knows again.
const remembered = 1000

// submissions answers a form that is sent twice, as by a double click, with what it did the first time.
type submissions struct {
	mu     sync.Mutex
	recent []*submission // oldest first
}

type submission struct {
	digest [sha256.Size]byte
	done   chan struct{}
	next   string
	err    error
}

// once calls apply, unless an earlier call with the same parts did. It then waits for that call, and returns its result.
// A call that has failed is forgotten, so that the same form can be tried again.
func (s *submissions) once(apply func() (next string, err error), parts ...string) (string, error) {
	sent := &submission{digest: sha256.Sum256(fmt.Appendf(nil, "%q", parts)), done: make(chan struct{})}
	same := func(other *submission) bool { return other.digest == sent.digest }
	s.mu.Lock()
	if i := slices.IndexFunc(s.recent, same); i >= 0 {
		first := s.recent[i]
		s.mu.Unlock()
		<-first.done
		return first.next, first.err
	}
	s.recent = append(s.recent[max(0, len(s.recent)+1-remembered):], sent)
	s.mu.Unlock()

	defer close(sent.done)
	if sent.next, sent.err = apply(); sent.err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.recent = slices.DeleteFunc(s.recent, same)
	}
	return sent.next, sent.err
}
