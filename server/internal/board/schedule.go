package board

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const minutesInDay = 24 * 60

// MaxNights is how many nights a schedule can have.
const MaxNights = 50

// days is in the order of time.Weekday.
var days = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}

// Slot is a weekly meeting, in the time zone of OSM_TIMEZONE.
type Slot struct {
	Day       string `json:"day" enum:"mon,tue,wed,thu,fri,sat,sun"`
	Start     string `json:"start" example:"18:30"`
	End       string `json:"end" doc:"Later on the same day. Midnight is 24:00 or 00:00." example:"20:00"`
	SectionID int64  `json:"sectionId" example:"9001"`
}

// Night is a slot on a board, and whose it is.
type Night struct {
	Slot
	// OwnerID and Guest are as in a target.
	OwnerID int64 `json:"owner,omitempty"`
	Guest   int64 `json:"guest,omitempty"`
}

// Target returns what the night shows.
func (n Night) Target() Target {
	return Target{Scope: scores.ScopeOf(n.OwnerID, n.SectionID), Guest: n.Guest}
}

// Schedule is nights that do not overlap.
type Schedule []Night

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

// Clean checks the slot in a field of a request, and writes its times in one form.
func (s Slot) Clean(field string) (Slot, error) {
	start, end := minutes(s.Start), minutes(s.End)
	if end == 0 {
		end = minutesInDay
	}
	switch {
	case start < 0 || start == minutesInDay:
		return s, httpapi.Invalid("%s must start at a time such as 18:30.", s.weekday()).About(field + ".start")
	case end < 0:
		return s, httpapi.Invalid("%s must end at a time such as 20:00.", s.weekday()).About(field + ".end")
	case end <= start:
		return s, httpapi.Invalid("%s must end after it starts. For a night that passes midnight, add another on the next day.", s.weekday()).About(field + ".end")
	}
	s.Start, s.End = clock(start), clock(end)
	return s, nil
}

// CleanSlots cleans the slots in a field of a request, which must not overlap.
func CleanSlots(field string, slots []Slot) ([]Slot, error) {
	cleaned := make([]Slot, 0, len(slots))
	for i, slot := range slots {
		item := fmt.Sprintf("%s[%d]", field, i)
		slot, err := slot.Clean(item)
		if err != nil {
			return nil, err
		}
		if j := slices.IndexFunc(cleaned, slot.Overlaps); j >= 0 {
			return nil, httpapi.Invalid("%s overlaps %s. Choose another time.", slot.Words(), cleaned[j].Words()).About(item)
		}
		cleaned = append(cleaned, slot)
	}
	return cleaned, nil
}

func (s Slot) weekday() time.Weekday { return time.Weekday(slices.Index(days, s.Day)) }

// Words returns the slot as a leader would say it.
func (s Slot) Words() string { return fmt.Sprintf("%s %s–%s", s.weekday(), s.Start, s.End) }

// Overlaps reports whether two clean slots share any time.
func (s Slot) Overlaps(other Slot) bool {
	return s.Day == other.Day && s.Start < other.End && other.Start < s.End
}

// At returns the night that now is in, if any, and the next start or end of one.
// It compares instants and not clocks, so the two agree when the clocks change.
func (s Schedule) At(now time.Time) (current *Night, next time.Time) {
	for i, slot := range s {
		year, month, day := now.Date()
		day += int(slot.weekday()-now.Weekday()+7) % 7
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
