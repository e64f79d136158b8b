package pgserver

import (
	"math/rand/v2"
	"net"
	"net/url"
	"strconv"
	"strings"
)

const loopback = "127.0.0.1"

// Ports come from below the range that kernels hand out by themselves,
// so that no unrelated socket is given a server's port while it is down.
const firstPort, lastPort = 15000, 32000

type port int

func (p port) String() string { return strconv.Itoa(int(p)) }

func (p port) addr() string { return net.JoinHostPort(loopback, p.String()) }

func (p port) url(database string) string {
	u := url.URL{Scheme: "postgres", User: url.User(superuser), Host: p.addr(), Path: "/" + database, RawQuery: "sslmode=disable"}
	return u.String()
}

// onFreePort calls listen with random ports until one is not taken. Only the server's
// own bind can tell: a port found free beforehand may be gone by then.
func onFreePort(listen func(port) error) (err error) {
	for range 20 {
		err = listen(port(firstPort + rand.IntN(lastPort-firstPort)))
		if err == nil || !strings.Contains(err.Error(), "Address already in use") {
			break
		}
	}
	return err
}
