package board

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

const minutesInDay = 24 * 60

// days is in the order of time.Weekday.
var days = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}

// Slot is a weekly meeting, in the time zone of OSM_TIMEZONE.
type Slot struct {
	Day       string `json:"day" enum:"mon,tue,wed,thu,fri,sat,sun"`
	Start     string `json:"start" example:"18:30"`
	End       string `json:"end" doc:"Later on the same day. Midnight is 24:00 or 00:00." example:"20:00"`
	SectionID int64  `json:"sectionId" example:"9001"`
}

// Schedule is slots that do not overlap.
type Schedule []Slot

// minutes returns the time of day of a clock such as 18:30, or -1.
func minutes(clock string) int {
	if clock = strings.TrimSpace(clock); clock == "24:00" {
		return minutesInDay
	}
	t, err := time.Parse("15:04", clock)
	if err != nil {
		return -1
	}
	return t.Hour()*60 + t.Minute()
}

func clock(minutes int) string { return fmt.Sprintf("%02d:%02d", minutes/60, minutes%60) }

// clean checks what a leader sent, and writes its times in one form.
func (s Schedule) clean() (Schedule, error) {
	cleaned := make(Schedule, 0, len(s))
	for i, slot := range s {
		start, end := minutes(slot.Start), minutes(slot.End)
		if end == 0 {
			end = minutesInDay
		}
		switch {
		case start < 0 || start == minutesInDay:
			return nil, httpapi.Invalid("schedule[%d].start must be a time such as 18:30", i)
		case end < 0:
			return nil, httpapi.Invalid("schedule[%d].end must be a time such as 20:00", i)
		case end <= start:
			return nil, httpapi.Invalid("schedule[%d].end must be after its start. For a slot past midnight, add one on the next day.", i)
		}
		slot.Start, slot.End = clock(start), clock(end)
		if j := slices.IndexFunc(cleaned, slot.overlaps); j >= 0 {
			return nil, httpapi.Invalid("schedule[%d] overlaps schedule[%d]", i, j)
		}
		cleaned = append(cleaned, slot)
	}
	return cleaned, nil
}

func (s Slot) overlaps(other Slot) bool {
	return s.Day == other.Day && s.Start < other.End && other.Start < s.End
}

// at returns the slot that now is in, if any, and the next start or end of one.
// It compares instants and not clocks, so the two agree when the clocks change.
func (s Schedule) at(now time.Time) (current *Slot, next time.Time) {
	for i, slot := range s {
		year, month, day := now.Date()
		day += (slices.Index(days, slot.Day) - int(now.Weekday()) + 7) % 7
		on := func(day int, clock string) time.Time {
			return time.Date(year, month, day, 0, minutes(clock), 0, 0, now.Location())
		}
		edge := on(day, slot.Start)
		if !edge.After(now) {
			if edge = on(day, slot.End); edge.After(now) {
				current = &s[i]
			} else {
				edge = on(day+7, slot.Start)
			}
		}
		if next.IsZero() || edge.Before(next) {
			next = edge
		}
	}
	return current, next
}
