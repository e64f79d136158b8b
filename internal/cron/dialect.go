package cron

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

// Warning names both readings of a line that another well-known cron reads differently. It is empty for any other line.
func (s Schedule) Warning() string {
	if s.spec == nil {
		return ""
	}
	day, weekday := s.fields[len(s.fields)-3], s.fields[len(s.fields)-1]
	here := weekdays(s.spec)

	if quartz := s.inQuartz(); quartz != nil && weekdays(quartz) != here {
		return fmt.Sprintf("the day of week %q is %s here, where Sunday is 0, and %s in Quartz, where Sunday is 1: write the days by name",
			weekday, here, weekdays(quartz))
	}
	if other, err := parseSpec(s.fields, syntax|gocron.DowStepToSaturday); err == nil && weekdays(other) != here {
		return fmt.Sprintf("the day of week %q is %s here, where a step runs on to Sunday as 7, and %s in crons that stop at Saturday: list the days",
			weekday, here, weekdays(other))
	}
	if debian, err := parseSpec(s.fields, syntax|gocron.StepWildcard); err == nil && (debian.Dom != s.spec.Dom || debian.Dow != s.spec.Dow) &&
		!unrestricted(day) && !unrestricted(weekday) {
		return fmt.Sprintf("here it ticks on the days of the month %q and also on every %s, but in Debian's cron only on days that are both: "+
			"for a weekday's first in the month, write it as sun#1", day, here)
	}
	return ""
}

func unrestricted(field string) bool { return slices.Contains([]string{"*", "?", "*/1", "?/1"}, field) }

// dayNumber matches a number that stands for a day, and not for a step or a count.
var dayNumber = regexp.MustCompile(`(^|[,-])\d`)

// inQuartz returns the line as Quartz reads it, or nil if Quartz would refuse it.
func (s Schedule) inQuartz() *gocron.SpecSchedule {
	if len(s.fields) != 6 || s.fields[3] != "?" {
		return nil
	}
	fields := slices.Clone(s.fields)
	fields[5] = dayNumber.ReplaceAllStringFunc(fields[5], func(match string) string {
		digit := len(match) - 1
		return match[:digit] + strconv.Itoa(int(match[digit])-'1') // Quartz has no day 0, and -1 does not parse
	})
	spec, _ := parseSpec(fields, syntax|gocron.DowStepToSaturday)
	return spec
}

// weekdays names the days of the week that a line selects.
func weekdays(spec *gocron.SpecSchedule) string {
	var names []string
	for day := time.Sunday; day <= time.Saturday; day++ {
		if spec.Dow&(1<<day) != 0 || slices.ContainsFunc(spec.DowConstraints, func(c gocron.DowConstraint) bool { return c.Weekday == int(day) }) {
			names = append(names, day.String())
		}
	}
	return strings.Join(names, ", ")
}
