package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The most that one call of EnqueueMany takes.
const (
	maxInputBytes = 128 << 20
	maxInputTasks = 100_000
)

// payload is one JSON value of the input, and the line on which it starts.
type payload struct {
	json json.RawMessage
	line int
}

func parseArgument(text string) (value json.RawMessage, err error) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return nil, fmt.Errorf(`%.80q is not JSON (%w): quote it for the shell, as in '{"to": "a@example.com"}'`, text, err)
	}
	return value, nil
}

// readPayloads reads JSON values, each of which ends a line. A value may span lines, as jq prints it.
func readPayloads(r io.Reader) ([]payload, error) {
	rest, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxInputBytes+1))
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	} else if len(rest) > maxInputBytes {
		return nil, errors.New("the input is over 128 MiB: split it")
	}

	var payloads []payload
	decoder := json.NewDecoder(bytes.NewReader(rest))
	line := 1
	skip := func(n int) {
		line += bytes.Count(rest[:n], []byte("\n"))
		rest = rest[n:]
	}
	for {
		skip(len(rest) - len(bytes.TrimLeft(rest, " \t\r\n")))
		if len(rest) == 0 {
			break
		}
		p := payload{line: line}
		if err := decoder.Decode(&p.json); err != nil {
			return nil, fmt.Errorf("line %d is not JSON (%w): %.80q", line, err, firstLine(rest))
		} else if !utf8.Valid(p.json) {
			return nil, fmt.Errorf("line %d is not UTF-8: save the input as UTF-8", line)
		}
		skip(len(p.json))
		// Without this check, the line 2026-01-02 would be five numbers.
		if extra := bytes.TrimSpace(firstLine(rest)); len(extra) > 0 {
			return nil, fmt.Errorf("line %d has %.80q after its JSON value: give each payload a line of its own, with no comma", line, extra)
		}
		if payloads = append(payloads, p); len(payloads) > maxInputTasks {
			return nil, fmt.Errorf("the input has over %d payloads: split it", maxInputTasks)
		}
	}
	if len(payloads) == 1 && payloads[0].json[0] == '[' {
		return nil, errors.New("the input is one array: for a task for each element, pipe it through jq '.[]'; for one task, pass it as an argument")
	}
	return payloads, nil
}

func firstLine(text []byte) []byte {
	if end := bytes.IndexAny(text, "\r\n"); end >= 0 {
		return text[:end]
	}
	return text
}

const timeForms = `now, a delay such as 90m or 3d, or a time with its zone, such as 2026-03-01T09:00+01:00 or "2026-03-01 08:00 UTC"`

// parseTime returns a time, or else the zero time and a delay from now.
func parseTime(text string) (time.Time, time.Duration, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "now") {
		return time.Time{}, 0, nil
	}
	if delay, err := time.ParseDuration(text); err == nil {
		return time.Time{}, delay, nil
	}
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseInt(digits, 10, 16); err == nil {
			return time.Time{}, time.Duration(days) * 24 * time.Hour, nil
		}
	}
	// With its spaces gone and a Z for UTC, each of the usual ways to write a time fits one of these layouts.
	compact := strings.NewReplacer("UTC", "Z", "T", "", " ", "").Replace(strings.ToUpper(text))
	for _, clock := range []string{"15:04:05", "15:04"} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
			if at, err := time.Parse(time.DateOnly+clock+zone, compact); err == nil {
				return at, 0, nil
			}
		}
	}
	return time.Time{}, 0, fmt.Errorf("cannot read %q as a time: use %s", text, timeForms)
}

// asks gives a command the flag that answers confirm's question.
func (a *app) asks(c *cobra.Command) *cobra.Command {
	c.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask before changing many tasks")
	return c
}

// confirm says what is about to happen, and returns an error unless the user agrees.
func (a *app) confirm(ctx context.Context, plan string) error {
	note("%s", plan)
	if a.yes {
		return nil
	}
	fmt.Fprint(os.Stderr, "Go on? [y/N] ")
	answer, _ := interruptible(ctx, func() (string, error) { return bufio.NewReader(os.Stdin).ReadString('\n') })
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer == "y" || answer == "yes" {
		return nil
	}
	return errors.New("nothing was changed: answer y, or pass --yes")
}

// interruptible lets Ctrl-C end the wait for standard input. The read itself goes on until the process exits.
func interruptible[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
