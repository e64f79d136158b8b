package errtext

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPattern(t *testing.T) {
	for text, want := range map[string]string{
		"order 404 not found":                                       "order # not found",
		"no such order: 503":                                        "no such order: #",
		"charge ch_3MtwBwLkdIwHu7ix28a3tqPa: card declined":         "charge #: card declined",
		"user 6ba7b810-9dad-11d1-80b4-00c04fd430c8 is gone":         "user # is gone",
		"user abcdefab-cdef-4bcd-abcd-abcdefabcdef is gone":         "user # is gone",
		"dial tcp 10.0.0.7:5432: connection refused":                "dial tcp #: connection refused",
		"mail to ann.lee+x@example.com bounced.":                    "mail to # bounced.",
		"GET /orders/17/items: status 503":                          "GET /orders/#/items: status 503",
		"order-9: 429 Too Many Requests":                            "#: 429 Too Many Requests",
		"ERROR: duplicate key (id)=(12) (SQLSTATE 23505)":           "ERROR: duplicate key (id)=(#) (SQLSTATE 23505)",
		"partner:\r\n\ttimeout  after 1.5s at 2026-01-02T03:04:05Z": "partner: timeout after # at #",
		" \n": "(no error)",
	} {
		assert.Equal(t, want, Pattern(text))
	}
}

func TestLongErrorsHaveOnePatternWhateverTheLengthOfTheirID(t *testing.T) {
	rest := strings.Repeat("went wrong ", 50)
	assert.Equal(t, Pattern("order 1 "+rest), Pattern("order 123456789012 "+rest))
}

// A search by pattern reads only the errors that hold its fixed part, and groups are made from the starts of errors.
func TestErrorHoldsTheFixedPartOfItsPattern(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{" ", "\n", "\t ", "#", "É", "ß", "a", "Status ", "7", "503", "-", ".", ":", "@", "(no error)", "\u00a0", strings.Repeat("x", 60)}
	for range 5000 {
		var text strings.Builder
		for range random.IntN(20) {
			fmt.Fprint(&text, parts[random.IntN(len(parts))])
		}
		pattern := Pattern(text.String())
		require.NotEmpty(t, pattern)
		require.Contains(t, Fold(text.String()), Fold(FixedPart(pattern)), "%q", text.String())
		require.Equal(t, pattern, Pattern(FirstChars(text.String(), readChars)))
	}
}
