package faultproxy

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync/atomic"
)

// The codes with which a client asks for encryption, in place of a protocol version.
const sslRequest, gssRequest = 80877103, 80877104

// endsRequest reports whether the server answers a client's message with ReadyForQuery. Those are Query,
// Sync, FunctionCall and the start-up message, which has no type and so begins with its length's high byte.
func endsRequest(message []byte) bool {
	switch message[0] {
	case 'Q', 'S', 'F', 0:
		return true
	}
	return false
}

// endsReply reports whether a server's message is ReadyForQuery.
func endsReply(message []byte) bool { return message[0] == 'Z' }

var errSilent = errors.New("the connection was silenced")

// stream is one direction of a link, cut into the messages of the Postgres protocol.
type stream struct {
	from, to net.Conn
	silent   *atomic.Bool
	in       *bufio.Reader
	message  bytes.Buffer
	out      bytes.Buffer
}

func newStream(from, to net.Conn, silent *atomic.Bool) *stream {
	s := &stream{from: from, to: to, silent: silent}
	s.in = bufio.NewReaderSize(s, 32<<10)
	return s
}

// Read fills s.in. Flushing before each wait sends on together what arrived together, and holds nothing back.
func (s *stream) Read(b []byte) (int, error) {
	if err := s.flush(); err != nil {
		return 0, err
	}
	n, err := s.from.Read(b)
	if s.silent.Load() {
		return 0, errSilent
	}
	return n, err
}

func (s *stream) write(message []byte) { s.out.Write(message) }

func (s *stream) flush() error {
	if s.silent.Load() {
		return errSilent
	}
	_, err := s.out.WriteTo(s.to)
	return err
}

// read returns the next message, which is valid until the next read.
func (s *stream) read() ([]byte, error) { return s.readFrame(1) }

// readStartup returns a client's first message. It declines encryption, which would hide the later ones.
func (s *stream) readStartup() ([]byte, error) {
	for {
		message, err := s.readFrame(0)
		if err != nil || len(message) != 8 {
			return message, err
		}
		if code := binary.BigEndian.Uint32(message[4:]); code != sslRequest && code != gssRequest {
			return message, nil
		}
		if _, err := io.WriteString(s.from, "N"); err != nil {
			return nil, err
		}
	}
}

// readFrame reads typeSize bytes, a length that counts its own four bytes, and the body.
func (s *stream) readFrame(typeSize int) ([]byte, error) {
	header, err := s.in.Peek(typeSize + 4)
	if err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(header[typeSize:]))
	if length < 4 {
		return nil, errors.New("not the Postgres protocol")
	}
	s.message.Reset()
	_, err = io.CopyN(&s.message, s.in, int64(typeSize)+length)
	return s.message.Bytes(), err
}
