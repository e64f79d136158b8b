package dashboard

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/sexton/sexton"
	"github.com/sexton/sexton/store"
)

type watchRow struct {
	sexton.WatchStatus
	Incidents store.IncidentCount
	Problems  []sexton.Problem // with its scans
}

func incidentStatuses() []sexton.IncidentStatus {
	return []sexton.IncidentStatus{sexton.IncidentOpen, sexton.IncidentCompensated, sexton.IncidentResolved, sexton.IncidentAbandoned, sexton.IncidentHalted}
}

// watchRows returns the watches that scan, and those that no longer do but have left incidents.
func watchRows(all sexton.Overview) []watchRow {
	var rows []watchRow
	for _, w := range all.Status.Watches {
		row := watchRow{WatchStatus: w}
		for _, p := range all.Problems {
			if p.Watch == w.Name && (p.Cause == sexton.CauseScanFailing || p.Cause == sexton.CauseWatchSilent) {
				row.Problems = append(row.Problems, p)
			}
		}
		rows = append(rows, row)
	}
	for _, count := range all.Stats.Incidents {
		if i := slices.IndexFunc(rows, func(w watchRow) bool { return w.Name == count.Watch }); i >= 0 {
			rows[i].Incidents = count
		} else if len(count.Current) > 0 {
			rows = append(rows, watchRow{WatchStatus: sexton.WatchStatus{Name: count.Watch}, Incidents: count})
		}
	}
	slices.SortFunc(rows, func(a, b watchRow) int { return strings.Compare(a.Name, b.Name) })
	return rows
}

func (d *dashboard) watches(ctx context.Context, _ url.Values) (page, error) {
	all, err := d.s.Overview(ctx, sexton.StatsRequest{})
	return page{template: "watches", Title: "Watches", Section: "watches", Refresh: refreshEvery, Now: all.Status.At, Data: struct {
		Rows     []watchRow
		Statuses []sexton.IncidentStatus
	}{watchRows(all), incidentStatuses()}}, err
}

// watchIsLive reports whether a running Reaper has the watch.
func watchIsLive(status sexton.Status, name string) bool {
	return slices.ContainsFunc(status.Watches, func(w sexton.WatchStatus) bool { return w.Name == name && w.Live })
}
