package cron_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWarningNamesBothReadings(t *testing.T) {
	for line, readings := range map[string][2]string{
		"0 0 1-7 * */7":   {`"1-7" and also on every Sunday`, "Debian's cron only on days that are both"},
		"0 0 */2 * mon":   {`"*/2" and also on every Monday`, "Debian"},
		"0 0 * * 1/2":     {"is Sunday, Monday, Wednesday, Friday here", "and Monday, Wednesday, Friday in crons"},
		"0 0 9 ? * 2-6":   {"is Tuesday, Wednesday, Thursday, Friday, Saturday here", "and Monday, Tuesday, Wednesday, Thursday, Friday in Quartz"},
		"0 15 10 ? * 6#3": {"is Saturday here", "and Friday in Quartz"},
	} {
		for _, reading := range readings {
			assert.Contains(t, parse(t, line, nil).Warning(), reading, line)
		}
	}
	for _, line := range []string{"@daily", "@every 1h", "0 0 * * */2", "0 0 */2 * *", "0 0 6 * fri", "0 0 * * 0/2", "0 9 * * 2-6",
		"0 0 9 * * 2-6", "0 0 9 ? * mon-fri", "0 0 9 ? * 0-4", "0 0 9 ? * *", "0 0 9 ? * */2", "0 0 9 ? * fri#3", "0 0 9 1 * ?"} {
		assert.Empty(t, parse(t, line, nil).Warning(), line)
	}
}

func TestZoneRulesTellApartZonesOfOneName(t *testing.T) {
	rules := func(zone *time.Location) string { return parse(t, "@daily", zone).ZoneRules() }
	for _, zone := range []*time.Location{nil, time.UTC, time.FixedZone("UTC", 0), loadZone(t, "Europe/Paris")} {
		assert.Empty(t, rules(zone), zone)
	}
	for _, zone := range []*time.Location{time.Local, time.FixedZone("UTC", 3600), time.FixedZone("", 3600), time.FixedZone("Europe/Paris", 3600)} {
		assert.NotEmpty(t, rules(zone), zone)
	}
	assert.Equal(t, rules(time.FixedZone("office", 3600)), rules(time.FixedZone("office", 3600)))
	assert.NotEqual(t, rules(time.FixedZone("office", 3600)), rules(time.FixedZone("office", 7200)))
}
