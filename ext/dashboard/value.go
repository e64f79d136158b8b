package dashboard

import (
	"encoding/json"
	"strings"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

// The most bytes of a value that go on a page.
const (
	maxShown       = 64 << 10
	maxShownInList = 4 << 10 // of a step's result or a signal
)

// value is a piece of the host's data, fit to be shown.
type value struct {
	Name, Text  string
	Size        int
	Cut, Hidden bool
}

// values returns the task's payload, result and checkpoint, where it has them.
func (d *dashboard) values(t sexton.TaskInfo) []value {
	var values []value
	add := func(name string, raw []byte) {
		if v := d.redact(t, raw, maxShown); len(raw) > 0 {
			v.Name = name
			values = append(values, v)
		}
	}
	add("Payload", t.Payload)
	add("Result", t.Result)
	add("Checkpoint", t.Checkpoint)
	return values
}

// redact returns at most size bytes of what the host lets the reader see of a task's data.
func (d *dashboard) redact(t sexton.TaskInfo, raw []byte, size int) value {
	if len(raw) == 0 {
		return value{}
	}
	kind := t.Kind
	if _, followUp := t.Meta[store.MetaFailedID]; followUp {
		kind = strings.TrimSuffix(kind, store.FailedSuffix)
	}
	if d.cfg.Redact != nil {
		raw = d.cfg.Redact(kind, raw)
	}
	v := value{Size: len(raw), Hidden: len(raw) == 0}
	if json.Valid(raw) {
		raw = indent(raw, size)
	}
	v.Text, v.Cut = strings.ToValidUTF8(string(raw[:min(len(raw), size)]), "\uFFFD"), len(raw) > size
	return v
}

// indent lays out valid JSON without decoding it, so that numbers keep every digit. It stops once it
// has more than most bytes, where json.Indent would turn megabytes of deep nesting into gigabytes.
func indent(src []byte, most int) []byte {
	var (
		out                     []byte
		depth                   int
		quoted, escaped, opened bool
	)
	newline := func() { out = append(append(out, '\n'), strings.Repeat("  ", depth)...) }
	for _, c := range src {
		if len(out) > most {
			break
		}
		if quoted {
			out = append(out, c)
			quoted, escaped = escaped || c != '"', !escaped && c == '\\'
			continue
		}
		if c <= ' ' {
			continue
		}
		closes := c == '}' || c == ']'
		if closes {
			depth--
		}
		if opened != closes { // an empty object or array stays on its line
			newline()
		}
		out = append(out, c)
		quoted, opened = c == '"', c == '{' || c == '['
		switch {
		case opened:
			depth++
		case c == ',':
			newline()
		case c == ':':
			out = append(out, ' ')
		}
	}
	return out
}
