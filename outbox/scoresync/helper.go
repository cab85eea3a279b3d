package scoresync

import (
	"errors"

	"github.com/patrolsync/patrolsync/internal/text"
)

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

// StoredKey returns the key under which a submission is stored for its leader.
// A helper's keys are their own: they match neither the leader's nor another helper's.
func (s Submission) StoredKey() string {
	if s.Helper.ID == "" {
		return s.Key
	}
	// The unit separator cannot be in an HTTP header, and so is in no leader's key.
	return s.Helper.ID + "\x1f" + s.Key
}
