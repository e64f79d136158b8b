package dashboard

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestNumberAndSpan(t *testing.T) {
	for n, want := range map[int64]string{0: "0", 999: "999", -999: "-999", 1000: "1,000", math.MinInt64: "-9,223,372,036,854,775,808"} {
		assert.Equal(t, want, number(n))
	}
	for d, want := range map[time.Duration]string{-1: "0s", 1: "<1ms", 1550 * time.Millisecond: "1.5s", 61 * time.Second: "1m 1s",
		time.Hour + time.Second: "1h", 49 * time.Hour: "2d 1h"} {
		assert.Equal(t, want, span(d))
	}
}

func TestRate(t *testing.T) {
	for interval, want := range map[time.Duration]string{
		time.Minute / 100: "100 a minute", time.Second / 3: "3 a second", time.Second / 5000: "5,000 a second", time.Hour / 1000: "1,000 an hour",
		time.Minute / 7: "7 a minute", 30 * time.Second: "1 every 30s", 700 * time.Millisecond: "1 every 700ms",
	} {
		assert.Equal(t, want, rate(interval))
	}
}

func FuzzIndent(f *testing.F) {
	for _, seed := range []string{`1`, `{"a":[1, 2,{}],"b\\":"\",{","c":[ ],"d":[[]]}`, `18446744073709551615`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		var want bytes.Buffer
		if json.Indent(&want, src, "", "  ") == nil {
			assert.Equal(t, string(bytes.TrimSpace(want.Bytes())), string(indent(src, math.MaxInt)))
		}
	})
}
