// Package faultproxy stands between Postgres and its clients on loopback,
// and fails on request in the ways that a network does.
package faultproxy

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// Proxy forwards unencrypted Postgres connections. Its methods are safe for concurrent use.
type Proxy struct {
	listener net.Listener
	cancel   context.CancelFunc
	wg       sync.WaitGroup

	mu       sync.Mutex
	target   string
	refuse   bool
	links    map[*link]struct{}
	drops    []*drop
	up, down *wire // toward the server and back; nil unless Slow was called
}

// drop is a DropReply that waits for its marker.
type drop struct {
	marker []byte
	done   chan struct{}
}

// Start listens on a free loopback port and forwards to target, a loopback host:port.
func Start(target string) (*Proxy, error) {
	p := &Proxy{links: map[*link]struct{}{}}
	err := p.Retarget(target)
	if err != nil {
		return nil, err
	}
	if p.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, fmt.Errorf("faultproxy: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	p.cancel = cancel
	p.wg.Go(func() {
		for {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			p.wg.Go(func() { p.serve(ctx, client) })
		}
	})
	return p, nil
}

// Addr returns the host:port for clients to connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close closes the listener and all connections, and waits for the proxy's goroutines. It can be repeated.
func (p *Proxy) Close() {
	p.cancel()
	_ = p.listener.Close()
	p.Cut()
	p.wg.Wait()
}

// Retarget sends new connections to another loopback host:port. Open ones stay where they are.
func (p *Proxy) Retarget(target string) error {
	// No name is looked up, so the address that is checked is the one that is dialed.
	if port, ok := strings.CutPrefix(target, "localhost:"); ok {
		target = "127.0.0.1:" + port
	}
	if addr, err := netip.ParseAddrPort(target); err != nil || !addr.Addr().IsLoopback() {
		return fmt.Errorf("faultproxy: target %q is not a loopback address and port, such as 127.0.0.1:5432", target)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
	return nil
}

// Refuse sets whether new connections are closed at once. Open ones are not affected.
func (p *Proxy) Refuse(refuse bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuse = refuse
}

// Cut closes all open connections, toward both sides.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

// Silence makes the connections that are now open forward nothing more in either direction.
// Neither side sees them close, whatever the other does, until Cut or Close. New connections work.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.silent.Store(true)
	}
}

// DropReply loses the reply to the next request, on any connection, that runs a statement with marker in its text or its arguments.
// The request is forwarded whole and its reply is swallowed up to and including ReadyForQuery, so the
// server has done the work. Then that connection is closed, and so is the returned channel.
// The channel also closes if the connection is cut between the request and the end of its reply.
func (p *Proxy) DropReply(marker string) <-chan struct{} {
	d := &drop{marker: []byte(marker), done: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drops = append(p.drops, d)
	return d.done
}

// takeDrop removes and returns the oldest drop whose marker is in message, if there is one.
func (p *Proxy) takeDrop(message []byte) *drop {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, d := range p.drops {
		if bytes.Contains(message, d.marker) {
			p.drops = slices.Delete(p.drops, i, i+1)
			return d
		}
	}
	return nil
}

func (p *Proxy) serve(ctx context.Context, client net.Conn) {
	defer func() { _ = client.Close() }()
	p.mu.Lock()
	target, refuse, up, down := p.target, p.refuse, p.up, p.down
	p.mu.Unlock()
	if refuse {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}

	l := newLink(up.carry(client, &p.wg), down.carry(server, &p.wg))
	p.mu.Lock()
	p.links[l] = struct{}{}
	p.mu.Unlock()
	if ctx.Err() != nil { // Close may have cut the others already
		l.close()
	}
	l.run(p.takeDrop)
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}
