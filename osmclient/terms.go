package osmclient

import (
	"cmp"
	"time"
)

// Term is a span of days, both ends included. Points belong to a patrol and not
// to a term, but reading patrols needs a term's id.
type Term struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	// Start and End are days in OSM's time zone, written as 2026-09-01.
	Start string `json:"start"`
	End   string `json:"end"`
}

// Span returns the first instant of the term in zone, and the first one after
// it. ok is false if its days cannot be read or are out of order.
func (t Term) Span(zone *time.Location) (starts, ends time.Time, ok bool) {
	first, firstErr := time.Parse(time.DateOnly, t.Start)
	last, lastErr := time.Parse(time.DateOnly, t.End)
	if firstErr != nil || lastErr != nil || last.Before(first) {
		return time.Time{}, time.Time{}, false
	}
	return time.Date(first.Year(), first.Month(), first.Day(), 0, 0, 0, 0, zone),
		time.Date(last.Year(), last.Month(), last.Day()+1, 0, 0, 0, 0, zone), true
}

// CurrentTerm returns the term that holds now, and the instant when it ends.
// Of terms that overlap it takes the one that started last.
func (s Section) CurrentTerm(now time.Time, zone *time.Location) (term Term, ends time.Time, ok bool) {
	for _, t := range s.Terms {
		from, to, valid := t.Span(zone)
		if valid && !now.Before(from) && now.Before(to) && (!ok || t.follows(term)) {
			term, ends, ok = t, to, true
		}
	}
	return term, ends, ok
}

// LatestTerm returns the current term or, between terms, the one that started
// last. ok is false if none has started.
func (s Section) LatestTerm(now time.Time, zone *time.Location) (term Term, ok bool) {
	if term, _, ok = s.CurrentTerm(now, zone); ok {
		return term, true
	}
	for _, t := range s.Terms {
		if from, _, valid := t.Span(zone); valid && !now.Before(from) && (!ok || t.follows(term)) {
			term, ok = t, true
		}
	}
	return term, ok
}

// follows breaks ties too, so that the order of OSM's list never matters.
func (t Term) follows(other Term) bool {
	return cmp.Or(cmp.Compare(t.Start, other.Start), cmp.Compare(t.End, other.End), cmp.Compare(t.ID, other.ID)) > 0
}
