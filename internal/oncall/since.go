package oncall

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// errSince completes a sentence that starts with the name of a setting or a field.
var errSince = errors.New("must be a date such as 2026-03-01, a time such as 2026-03-01T12:00:00Z, or an age such as 90m or 7d")

const day = 24 * time.Hour

var (
	// stamp splits a date, a time of day and a zone.
	stamp   = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[t ](\d\d?:\d\d)(:\d\d(?:\.\d+)?)?)? ?(?:z|([+-]\d\d):?(\d\d)?)? ?(?:utc|gmt)?$`)
	agePart = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([a-z]+),? ?`)
	units   = map[time.Duration]*regexp.Regexp{
		time.Second: regexp.MustCompile(`^s(ec(ond)?s?)?$`),
		time.Minute: regexp.MustCompile(`^m(in(ute)?s?)?$`),
		time.Hour:   regexp.MustCompile(`^h((ou)?rs?)?$`),
		day:         regexp.MustCompile(`^d(ays?)?$`),
		7 * day:     regexp.MustCompile(`^w(eeks?)?$`),
	}
)

// ParseSince reads a date, a time, "now", or an age such as "1h30m" or "2 days ago". A date or time
// with no zone is in UTC, so that it means the same on every machine. Empty text is the zero time.
func ParseSince(text string, now time.Time) (time.Time, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), " "))
	switch parts := stamp.FindStringSubmatch(text); {
	case text == "":
		return time.Time{}, nil
	case text == "now":
		return now.UTC(), nil
	case parts != nil:
		for i, absent := range []string{2: "00:00", 3: ":00", 4: "+00", 5: "00"} {
			if parts[i] == "" {
				parts[i] = absent
			}
		}
		t, err := time.Parse(time.RFC3339, parts[1]+"T"+parts[2]+parts[3]+parts[4]+":"+parts[5])
		if err != nil {
			return time.Time{}, errSince
		}
		return t.UTC(), nil
	}
	seconds := 0.0
	for rest := strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago"); ; {
		part := agePart.FindStringSubmatch(rest)
		if part == nil || unitOf(part[2]) == 0 {
			return time.Time{}, errSince
		}
		count, _ := strconv.ParseFloat(part[1], 64) // One that is out of range is infinite.
		if seconds += count * unitOf(part[2]).Seconds(); seconds > (200 * 365 * day).Seconds() {
			return time.Time{}, errSince
		}
		if rest = rest[len(part[0]):]; rest == "" {
			return now.Add(-time.Duration(seconds * float64(time.Second))).UTC(), nil
		}
	}
}

func unitOf(word string) time.Duration {
	for unit, names := range units {
		if names.MatchString(word) {
			return unit
		}
	}
	return 0
}
