package scoresync

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/patrolsync/patrolsync/internal/text"
)

// The limits of a submission. Lengths are in characters.
const (
	MaxUpdates    = 100
	MaxPoints     = 1000
	MaxNoteLength = 200
	MaxKeyLength  = 255
)

// MaxAge is the greatest age of a submission or an undo. A greater one is taken
// as this, since a phone's wrong clock is no reason to refuse an award.
const MaxAge = 366 * 24 * time.Hour

// Submission is the awards of one request.
type Submission struct {
	UserID    int64
	SectionID int64
	// Helper is set if the awards are not the leader's own.
	Helper Helper
	// Key makes the submission idempotent. It belongs to the user and is
	// matched exactly, for as long as the history is kept.
	Key     string
	Updates []Update
	// Background lets the awards linger for Config.Debounce, so that more can
	// share their write, and makes Submit return without waiting for OSM.
	Background bool
	// Age is how long ago the leader made the awards. It is an age and not a
	// time because a phone's clock may be wrong.
	Age time.Duration
	// FirstAttemptAge is how long ago the client first sent this submission, or
	// 0 if this is the first time. If that was before the ledger was restored
	// from a backup, and the ledger does not know the key, OSM may have the
	// awards already, and they become conflicts.
	FirstAttemptAge time.Duration
}

// Update asks for one award.
type Update struct {
	PatrolID int64
	Points   int64
	Note     string
}

// InvalidError reports bad input. Nothing was stored.
type InvalidError struct {
	// Field is a path such as "updates[2].points".
	Field   string
	Problem string
}

// Error implements error.
func (e *InvalidError) Error() string { return e.Field + " " + e.Problem }

func invalid(field, problem string, args ...any) error {
	return &InvalidError{Field: field, Problem: fmt.Sprintf(problem, args...)}
}

// Clean returns the submission with notes trimmed, ages capped and updates of 0
// dropped, or an *InvalidError. Submit calls it; it is exported for programs that
// take the same submissions for teams that are not in OSM.
func (s Submission) Clean() (Submission, error) {
	if err := checkKey(s.Key); err != nil {
		return s, err
	}
	if len(s.Updates) > MaxUpdates {
		return s, invalid("updates", "has %d awards, and the limit is %d", len(s.Updates), MaxUpdates)
	}
	if err := cmp.Or(s.Helper.check(), cleanAges(&s.Age, &s.FirstAttemptAge)); err != nil {
		return s, err
	}
	var kept []Update
	for i, u := range s.Updates {
		field := fmt.Sprintf("updates[%d].", i)
		u.Note = strings.TrimSpace(strings.ReplaceAll(u.Note, "\r\n", "\n"))
		switch {
		case u.PatrolID <= 0:
			return s, invalid(field+"patrolId", "must be a positive number")
		case u.Points < -MaxPoints || u.Points > MaxPoints:
			return s, invalid(field+"points", "must be between -%d and %[1]d", MaxPoints)
		case utf8.RuneCountInString(u.Note) > MaxNoteLength:
			return s, invalid(field+"note", "is longer than %d characters", MaxNoteLength)
		case !text.Storable(u.Note):
			return s, invalid(field+"note", "must be UTF-8 text with no NUL character")
		case u.Points != 0:
			kept = append(kept, u)
		}
	}
	if len(kept) == 0 {
		return s, invalid("updates", "needs at least one award whose points are not 0")
	}
	s.Updates = kept
	return s, nil
}

func checkKey(key string) error {
	if n := utf8.RuneCountInString(key); n == 0 || n > MaxKeyLength || !text.Storable(key) {
		return invalid("idempotency key", "must be text of 1 to %d characters", MaxKeyLength)
	}
	return nil
}

// cleanAges caps the ages, and rounds them to the microseconds that a ledger stores.
func cleanAges(ages ...*time.Duration) error {
	for _, age := range ages {
		if *age < 0 {
			return invalid("age", "cannot be negative")
		}
		*age = min(*age, MaxAge).Truncate(time.Microsecond)
	}
	return nil
}

// Fingerprint is equal for two cleaned submissions of the same awards to the
// same section, in any order and of any age. Ledgers store it, so its recipe must not change.
func (s Submission) Fingerprint() string {
	lines := make([]string, len(s.Updates))
	for i, u := range s.Updates {
		lines[i] = fmt.Sprintf("%d %d %x", u.PatrolID, u.Points, u.Note)
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d\n%s", s.SectionID, strings.Join(lines, "\n"))))
}
