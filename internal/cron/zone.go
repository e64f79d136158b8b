package cron

import (
	"fmt"
	"strings"
	"time"
)

// Zone returns the zone of the schedule's times.
func (s Schedule) Zone() *time.Location { return s.zone }

// ZoneRules tells apart zones that have the same name. It is empty if the name means this zone on every
// host, as Europe/Paris does. Otherwise, as for Local or a time.FixedZone, it lists the zone's offsets.
func (s Schedule) ZoneRules() string {
	own := offsets(s.zone)
	if named, err := time.LoadLocation(s.zone.String()); err == nil && s.zone.String() != "Local" && offsets(named) == own {
		return ""
	}
	return own
}

// offsets lists a zone's offsets from UTC, and their changes, in years that are fixed so that the text is too.
func offsets(zone *time.Location) string {
	var text strings.Builder
	for t := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC).In(zone); !t.IsZero() && t.Year() < 2028; _, t = t.ZoneBounds() {
		_, offset := t.Zone()
		fmt.Fprintf(&text, "%d%+d,", t.Unix(), offset)
	}
	return text.String()
}
