package outbox

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxRatePeriod bounds [Rate.Per], for which a key's recent deliveries are remembered.
const maxRatePeriod = 31 * 24 * time.Hour

// Rate is at most Messages in any period of the length Per. Its zero value is no limit.
type Rate struct {
	Messages int
	Per      time.Duration
}

var (
	rateText  = regexp.MustCompile(`^(\d+)/([\d.]*)([a-z]+)$`)
	rateUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour,
	}
)

// UnmarshalText reads a rate such as "5/s", "100/min", "1000/hour" or "10/30s". Empty text is no limit.
func (r *Rate) UnmarshalText(text []byte) error {
	compact := strings.ToLower(strings.Join(strings.Fields(string(text)), ""))
	if compact == "" {
		*r = Rate{}
		return nil
	}
	unreadable := fmt.Errorf("%q is not a rate: write one such as 5/s, 100/min or 10/30s", text)
	parts := rateText.FindStringSubmatch(compact)
	if parts == nil {
		return unreadable
	}
	unit, known := rateUnits[parts[3]]
	if !known {
		unit, known = rateUnits[strings.TrimSuffix(parts[3], "s")]
	}
	messages, err := strconv.Atoi(parts[1])
	units := 1.0
	if err == nil && parts[2] != "" {
		units, err = strconv.ParseFloat(parts[2], 64)
	}
	if err != nil || !known {
		return unreadable
	}
	read := Rate{messages, time.Duration(min(units*float64(unit), 2*float64(maxRatePeriod)))}
	if err := read.check(); err != nil {
		return err
	}
	*r = read
	return nil
}

func (r Rate) check() error {
	switch {
	case r.Messages < 1:
		return fmt.Errorf("a rate of %d messages would deliver nothing", r.Messages)
	case r.Per < time.Millisecond || r.Per > maxRatePeriod:
		return fmt.Errorf("a rate's period is from a millisecond to 31 days, and not %v", r.Per)
	}
	return nil
}
