package scoresync

import (
	"cmp"
	"crypto/sha256"
	"errors"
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
	// Burst, if set, names the quick series of taps that the awards are part of. They
	// count in the shown totals at once, but are held back from OSM until the burst has
	// paused for Config.BurstPause. So its awards to a patrol share one write, and one
	// that is undone meanwhile needs none. Submit does not wait for that.
	Burst string
	// Age is how long ago the leader made the awards, which is taken to be FirstAttemptAge at least.
	// It is an age and not a time because a phone's clock may be wrong. Awards that were made
	// before the section's last reset are stored as failed, for a leader to retry or discard.
	Age time.Duration
	// FirstAttemptAge is how long ago the client first sent this submission, or
	// 0 if this is the first time. A ledger that has gone back in time since then no
	// longer knows the key, though OSM may have the awards. They then become conflicts.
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

// clean returns the submission with notes trimmed, ages capped and updates of 0
// dropped, or an *InvalidError.
func (s Submission) clean() (Submission, error) {
	if err := checkKey(s.Key); err != nil {
		return s, err
	}
	if utf8.RuneCountInString(s.Burst) > MaxKeyLength || !text.Storable(s.Burst) {
		return s, invalid("burst", "must be text of at most %d characters", MaxKeyLength)
	}
	if len(s.Updates) > MaxUpdates {
		return s, invalid("updates", "has %d awards, and the limit is %d", len(s.Updates), MaxUpdates)
	}
	if err := cmp.Or(s.Helper.check(), cleanAges(&s.Age, &s.FirstAttemptAge)); err != nil {
		return s, err
	}
	s.Age = max(s.Age, s.FirstAttemptAge)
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

// fingerprint is equal for two cleaned submissions of the same awards to the
// same section, in any order and of any age. Ledgers store it, so its recipe must not change.
func (s Submission) fingerprint() string {
	lines := make([]string, len(s.Updates))
	for i, u := range s.Updates {
		lines[i] = fmt.Sprintf("%d %d %x", u.PatrolID, u.Points, u.Note)
	}
	slices.Sort(lines)
	// Every leader's game teams count as section 0.
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d\n%s", max(s.SectionID, 0), strings.Join(lines, "\n"))))
}

// ErrNotOwn means that a helper asked to undo an award that someone else made.
var ErrNotOwn = errors.New("scoresync: a helper can undo only their own awards")

// Helper is someone with no OSM login who acts for a leader. Their awards go to
// OSM with that leader's login, and stand in the history under their own name.
// The zero value means that the leader acts in person.
type Helper struct {
	// ID tells one of a leader's helpers from another.
	ID   string
	Name string
}

func (h Helper) check() error {
	if h != (Helper{}) && (h.ID == "" || h.Name == "" || len(h.ID) > maxNameBytes || !text.Storable(h.ID)) {
		return invalid("helper", "needs a name, and an id that is text of at most %d bytes", maxNameBytes)
	}
	return nil
}

// storedKey returns the key under which a submission is stored for its leader.
// A helper's keys are their own: they match neither the leader's nor another helper's.
func (s Submission) storedKey() string {
	if s.Helper.ID == "" {
		return s.Key
	}
	// The unit separator cannot be in an HTTP header, and so is in no leader's key.
	return s.Helper.ID + "\x1f" + s.Key
}
