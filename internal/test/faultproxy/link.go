package faultproxy

import (
	"bytes"
	"net"
	"slices"
	"sync"
	"sync/atomic"
)

// link is a client's connection and the one made for it to the server.
//
// Both directions number the requests, each of which the server ends with one ReadyForQuery.
// That finds the right reply even when a client sends ahead.
type link struct {
	client, server net.Conn
	silent         atomic.Bool
	doomed         atomic.Int64 // the number of the request whose reply is dropped, or 0
	closed         chan struct{}
	close          func()
}

func newLink(client, server net.Conn) *link {
	l := &link{client: client, server: server, closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() {
		_ = client.Close()
		_ = server.Close()
		close(l.closed)
	})
	return l
}

// run returns when the link is closed.
func (l *link) run(takeDrop func(message []byte) *drop) {
	var wg sync.WaitGroup
	wg.Go(func() {
		l.forwardReplies()
		l.hangUp()
	})
	taken := l.forwardRequests(takeDrop)
	if taken == nil { // otherwise the server gets to finish, even if the client has left
		l.hangUp()
	}
	wg.Wait()
	<-l.closed
	if taken != nil {
		close(taken.done)
	}
}

// hangUp passes on the end of one side to the other, unless the link is silent.
func (l *link) hangUp() {
	if !l.silent.Load() {
		l.close()
	}
}

// forwardRequests returns the drop that one of the requests took, if any.
func (l *link) forwardRequests(takeDrop func([]byte) *drop) (taken *drop) {
	s, known := newStream(l.client, l.server, &l.silent), statements{}
	message, err := s.readStartup()
	for request := int64(1); err == nil; message, err = s.read() {
		if taken == nil {
			if taken = takeDrop(known.spell(message)); taken != nil {
				l.doomed.Store(request)
			}
		}
		if endsRequest(message) {
			request++
		}
		s.write(message)
	}
	return taken
}

// statements holds the texts that a client has parsed, by their names.
type statements map[string][]byte

// spell returns what a message makes the server do: nothing for a Parse, and for a Bind the statement's text and its arguments.
func (known statements) spell(message []byte) []byte {
	switch message[0] {
	case 'P':
		name, text, _ := bytes.Cut(message[5:], []byte{0})
		known[string(name)] = bytes.Clone(text)
		return nil
	case 'B':
		_, rest, _ := bytes.Cut(message[5:], []byte{0})
		name, args, _ := bytes.Cut(rest, []byte{0})
		return slices.Concat(known[string(name)], args)
	}
	return message
}

func (l *link) forwardReplies() {
	s := newStream(l.server, l.client, &l.silent)
	for request := int64(1); ; {
		message, err := s.read()
		if err != nil {
			return
		}
		swallow := l.doomed.Load() == request
		if !swallow {
			s.write(message)
		}
		if endsReply(message) {
			if swallow {
				_ = s.flush() // earlier replies
				return
			}
			request++
		}
	}
}
