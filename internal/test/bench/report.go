package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// row compares the median of one series with that of another, or with nothing.
type row struct {
	title, unit  string
	series, base string
	// least or most bounds the ratio, or the figure if there is no base.
	least, most float64
	chart       bool
}

var rows = []row{
	{title: "Drain, 2,000 workers", unit: "/s", series: "drain sexton", base: "drain river", least: 5, chart: true},
	{title: "  against River's defaults", unit: "/s", series: "drain sexton", base: "drain river-default"},
	{title: "Drain, 100 workers", unit: "/s", series: "drain100 sexton", base: "drain100 river", least: 3, chart: true},
	{title: "  against River's defaults", unit: "/s", series: "drain100 sexton", base: "drain100 river-default"},
	{title: "EnqueueMany, 1,000 at a time", unit: "/s", series: "enqueue-many sexton", base: "enqueue-many river", least: 2, chart: true},
	{title: "  against InsertManyFast", unit: "/s", series: "enqueue-many sexton", base: "enqueue-copy river"},
	{title: "Enqueue from 64 goroutines", unit: "/s", series: "enqueue64 sexton", base: "enqueue64 river", least: 10, chart: true},
	{title: "  against River's defaults", unit: "/s", series: "enqueue64 sexton", base: "enqueue64 river-default"},
	{title: "Enqueue from one goroutine", unit: "/s", series: "enqueue1 sexton", base: "enqueue1 river", least: 1, chart: true},
	{title: "  against River's defaults", unit: "/s", series: "enqueue1 sexton", base: "enqueue1 river-default"},
	{title: "One row written in Complete", unit: "/s", series: "complete sexton", base: "complete river", least: 1, chart: true},
	{title: "Drain under a long transaction", unit: "/s", series: "longtx sexton", base: "longtx river", chart: true},
	{title: "Enqueue to start, median", unit: " ms", series: "latency sexton", base: "latency river", most: 1},
	{title: "  against River's defaults", unit: " ms", series: "latency sexton", base: "latency river-default"},
	{title: "  99th percentile against our median", unit: " ms", series: "latency-p99 sexton", base: "latency sexton", most: 3},
	{title: "WAL per task", unit: " B", series: "wal sexton", base: "wal river", most: 0.5},
	{title: "KeyLimit(1) against River with no limit", unit: "/s", series: "keys sexton", base: "drain river", least: 1},
	{title: "Long transaction against none", unit: "/s", series: "longtx sexton", base: "shorttx sexton", least: 0.8},
	{title: "  the same for River", unit: "/s", series: "longtx river", base: "shorttx river"},
	{title: "4M other tasks against none", unit: "/s", series: "crowded sexton", base: "drain sexton", least: 0.8},
	{title: "8 processes against one", unit: "/s", series: "processes8 sexton", base: "processes1 sexton", least: 0.85},
	{title: "Beside limited kinds against alone", unit: "/s", series: "beside-limits sexton", base: "unlimited sexton", least: 0.95},
	{title: "MemoryStore against Postgres", unit: "/s", series: "memory100000 sexton", base: "drain sexton", least: 5},
	{title: "MemoryStore, 1M tasks against 100,000", unit: "/s", series: "memory1000000 sexton", base: "memory100000 sexton"},
	{title: "Complete against a bare transaction", unit: "/s", series: "complete sexton", base: "bare sexton", least: 0.5},
	{title: "Enqueue from 64 goroutines against asynq", unit: "/s", series: "enqueue64 sexton", base: "enqueue64 asynq", least: 1.25},
	{title: "Drain, 100 workers, against asynq", unit: "/s", series: "drain100 sexton", base: "drain100 asynq"},
	{title: "Steps against DBOS", unit: "/s", series: "steps sexton", base: "steps dbos", least: 20},
	{title: "StepTx with one row against DBOS", unit: "/s", series: "step-tx sexton", base: "step-tx dbos", least: 2},
	{title: "100,000 children against plain tasks", unit: "/s", series: "children sexton", base: "plain sexton", least: 0.5},
	{title: "A workflow of 1,000 steps against 100", unit: " ms", series: "workflow1000 sexton", base: "workflow100 sexton", most: 15},
	{title: "Beside 1M waiting workflows against none", unit: "/s", series: "beside-waiting sexton", base: "none-waiting sexton", least: 0.95},
	{title: "  the Go heap", unit: " MiB", series: "heap-beside-waiting sexton", base: "heap-none-waiting sexton"},
	{title: "  signal to end, against enqueue to end", unit: " ms", series: "signal sexton", base: "new-task sexton"},
	{title: "Batch.Complete against bare transactions", unit: "/s", series: "batch-complete sexton", base: "bare sexton", least: 4},
	{title: "A digest of 10,000 keys against KeyLimit(1)", unit: "/s", series: "digest sexton", base: "digest-keys sexton", least: 1},
	{title: "RetryAll by error, on stale statistics", unit: "/s", series: "retry-all sexton", least: 21000},
	{title: "Delay from a key with 100,000 waiting", unit: " ms", series: "hot-key sexton", most: 1000},
	{title: "Complete on Citus, a plain table", unit: "/s", series: "citus-plain sexton", base: "without-citus sexton"},
	{title: "  a shard on the same node", unit: "/s", series: "citus-own-node sexton", base: "without-citus sexton"},
	{title: "  a shard on another node", unit: "/s", series: "citus-other-node sexton", base: "without-citus sexton"},
	{title: "Longest pause in claims, migrating 5M tasks", unit: " ms", series: "migration-stall sexton", base: "migration-usual-pause sexton"},
	{title: "Stats at 5M tasks", unit: " ms", series: "stats sexton"},
	{title: "Go heap with a backlog of 2M", unit: " MiB", series: "heap-with-backlog sexton"},
	{title: "Idle statements, 200 kinds against 1", unit: "/s", series: "idle-statements200 sexton", base: "idle-statements1 sexton"},
	{title: "Idle transactions, 200 kinds against 1", unit: "/s", series: "idle-trips200 sexton", base: "idle-trips1 sexton"},
	{title: "Idle scans, 100 Reapers against 1", unit: "/s", series: "idle-scans100 sexton", base: "idle-scans1 sexton"},
	{title: "Incidents worked by 100 Reapers", unit: "/s", series: "incidents sexton"},
}

// median is NaN for a series that was not measured.
func (b *bench) median(series string) float64 {
	sorted := slices.Sorted(slices.Values(b.samples[series]))
	if len(sorted) == 0 {
		return math.NaN()
	}
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func figure(v float64) string {
	if v < 100 && v != math.Trunc(v) {
		return strconv.FormatFloat(v, 'f', 2, 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func (b *bench) printTable() {
	const layout = "%-42s %13s %13s %7s  %s\n"
	fmt.Printf("\n"+layout, "Medians; River is tuned unless stated", "measured", "against", "ratio", "target")
	for _, r := range rows {
		value, base := b.median(r.series), b.median(r.base)
		if math.IsNaN(value) {
			continue
		}
		judged, against, ratio, target := value, "", "", ""
		if r.base != "" {
			if judged = value / base; !math.IsNaN(base) {
				against, ratio = figure(base)+r.unit, fmt.Sprintf("%.2f", judged)
			}
		}
		if r.least > 0 {
			target = fmt.Sprint("at least ", r.least)
		} else if r.most > 0 {
			target = fmt.Sprint("at most ", r.most)
		}
		if judged < r.least || r.most > 0 && judged > r.most {
			target += ": MISSED"
		}
		fmt.Printf(layout, r.title, figure(value)+r.unit, against, ratio, target)
	}
}

// chart draws a pair of bars for each of the chart's rows, on one scale.
func (b *bench) chart() []byte {
	const left, width, pitch = 230, 430, 44
	charted := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !r.chart || math.IsNaN(b.median(r.series)+b.median(r.base)) })
	most := 0.0
	for _, r := range charted {
		most = max(most, b.median(r.series), b.median(r.base))
	}
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 790 %d" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="16" y="26" font-weight="bold">Tasks per second</text>
`, 48+pitch*len(charted))
	for i, r := range charted {
		y := 44 + pitch*i
		fmt.Fprintf(&svg, `<text x="16" y="%d">%s</text>`+"\n", y+20, r.title)
		for j, bar := range []struct{ series, label, color string }{{r.series, "Sexton", "#1f6f5c"}, {r.base, "River", "#a9b0b8"}} {
			length := b.median(bar.series) / most * width
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="15" fill="%s"/><text x="%.0f" y="%d" font-size="12">%s %s</text>`+"\n",
				left, y+17*j, length, bar.color, left+length+6, y+17*j+12, bar.label, figure(b.median(bar.series)))
		}
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
