package periodic

import (
	"errors"
	"fmt"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// everyHour has a bit for each hour of the day.
const everyHour = 1<<24 - 1

// A schedule is a cron expression on the clocks of a time zone.
type schedule struct {
	// spec is in UTC, and is asked about wall-clock times. So the rules for a change of the clocks are next's alone.
	spec *cron.SpecSchedule
	zone *time.Location
}

func parse(expression, zone string) (schedule, error) {
	location, err := time.LoadLocation(strings.TrimSpace(zone))
	if err != nil {
		return schedule{}, fmt.Errorf("the zone must be a name such as Europe/London: %w", err)
	}
	expression = strings.TrimSpace(expression)
	if strings.Contains(expression, "=") {
		return schedule{}, errors.New("the time zone belongs in Zone, and not in the cron expression")
	}
	if strings.HasPrefix(expression, "@") {
		expression = strings.ToLower(expression)
	}
	const fields = cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom | cron.Descriptor | cron.Extended
	parsed, err := cron.MustNewParser(fields).Parse(expression)
	if err != nil {
		return schedule{}, fmt.Errorf("%q is not a cron expression: %w", expression, err)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return schedule{}, fmt.Errorf("%q names no times that replicas could agree on: write a cron expression such as */5 * * * *", expression)
	}
	spec.Location, spec.MaxSearchYears = time.UTC, 9 // Two leap days can be eight years apart.
	if spec.Next(time.Now()).IsZero() {
		return schedule{}, fmt.Errorf("the cron expression %q never comes true", expression)
	}
	return schedule{spec, location}, nil
}

// next returns the first time after t. It goes through the periods in which the zone's offset stays the same.
func (s schedule) next(t time.Time) time.Time {
	namesHours := s.spec.Hour&everyHour != everyHour
	for within := t; ; {
		start, end := within.In(s.zone).ZoneBounds()
		if !end.IsZero() && !end.After(within) {
			end = within.Add(24 * time.Hour) // Past a zone's last listed change, package time ends each leap year a day early.
		}
		offset := s.offsetAt(within)
		if namesHours && !start.IsZero() {
			// If the clocks went back at the start, the times that they repeat have had their turn.
			if repeated := s.offsetAt(start.Add(-1)) - offset; t.Before(start.Add(repeated)) {
				t = start.Add(repeated - 1)
			}
		}
		found := s.spec.Next(t.UTC().Add(offset)).Add(-offset)
		if end.IsZero() || found.Before(end) {
			return found
		}
		if skipped := s.offsetAt(end) - offset; namesHours && found.Before(end.Add(skipped)) {
			return end.UTC()
		}
		t, within = end.Add(-1), end
	}
}

func (s schedule) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}

func (s schedule) has(t time.Time) bool { return s.next(t.Add(-1)).Equal(t) }
