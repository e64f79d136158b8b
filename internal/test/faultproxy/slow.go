package faultproxy

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// Slow gives the connections that are made from now on a round-trip time, and a
// bandwidth in each direction that they all share. Either may be 0, for none.
func (p *Proxy) Slow(roundTrip time.Duration, bytesPerSecond int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.up = &wire{delay: roundTrip / 2, bytesPerSecond: bytesPerSecond}
	p.down = &wire{delay: roundTrip / 2, bytesPerSecond: bytesPerSecond}
}

// wire is one direction of a slow network.
type wire struct {
	delay          time.Duration
	bytesPerSecond int

	mu     sync.Mutex
	freeAt time.Time
}

// transmit waits until n more bytes have gone onto the wire. Connections take turns, a packet at a time.
func (w *wire) transmit(n int) {
	if w.bytesPerSecond == 0 {
		return
	}
	w.mu.Lock()
	// A sleep always lasts a little too long, so the wire may catch up by that much.
	if earliest := time.Now().Add(-2 * time.Millisecond); w.freeAt.Before(earliest) {
		w.freeAt = earliest
	}
	w.freeAt = w.freeAt.Add(time.Duration(n) * time.Second / time.Duration(w.bytesPerSecond))
	sent := w.freeAt
	w.mu.Unlock()
	time.Sleep(time.Until(sent))
}

// slowConn is a connection whose incoming bytes have crossed a wire.
type slowConn struct {
	net.Conn
	packets chan packet
	current packet
	closed  chan struct{}
	close   func()
}

type packet struct {
	data    []byte
	err     error
	arrives time.Time
}

// carry returns conn as it is seen from the far end of the wire. A nil wire is a fast one.
func (w *wire) carry(conn net.Conn, wg *sync.WaitGroup) net.Conn {
	if w == nil {
		return conn
	}
	c := &slowConn{Conn: conn, packets: make(chan packet, 256), closed: make(chan struct{})}
	c.close = sync.OnceFunc(func() { close(c.closed) })
	wg.Go(func() {
		buffer := make([]byte, 32<<10)
		for err := error(nil); err == nil; {
			var n int
			n, err = conn.Read(buffer)
			w.transmit(n)
			select {
			case c.packets <- packet{bytes.Clone(buffer[:n]), err, time.Now().Add(w.delay)}:
			case <-c.closed:
				return
			}
		}
	})
	return c
}

func (c *slowConn) Read(b []byte) (int, error) {
	for len(c.current.data) == 0 {
		if c.current.err != nil {
			return 0, c.current.err
		}
		select {
		case c.current = <-c.packets:
			time.Sleep(time.Until(c.current.arrives))
		case <-c.closed:
			return 0, net.ErrClosed
		}
	}
	n := copy(b, c.current.data)
	c.current.data = c.current.data[n:]
	return n, nil
}

func (c *slowConn) Close() error {
	c.close()
	return c.Conn.Close()
}
