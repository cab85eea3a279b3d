// Package care stores who looks after a server, how leaders reach them, and
// when one of them last downloaded a backup. Those leaders are its caretakers.
package care

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/kv/kvjson"
	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/outbox/kv"
)

const (
	recordKey = "caretakers"
	// term is a third of a year: one term with its holiday.
	term = 122 * 24 * time.Hour
	// firstWeek is how long a server may go before its first download is asked for.
	firstWeek = 7 * 24 * time.Hour
)

var (
	// ErrNotCaretaker means that the leader who asked for a change does not look after the server.
	ErrNotCaretaker = errors.New("the leader does not look after the server")
	// ErrLast means that a change would leave nobody to look after the server.
	ErrLast = errors.New("the leader is the only one who looks after the server")
)

// Record is the stored format. It is one value, so that each change is checked against all of it.
type Record struct {
	// Since is when the record was begun.
	Since time.Time `json:"since"`
	// Unclaimed is set on a new server until its first leader signs in.
	Unclaimed bool `json:"unclaimed,omitempty"`
	// Caretakers has their names by user id, since a login is deleted over a holiday.
	Caretakers map[int64]string `json:"caretakers,omitempty"`
	// Contact is what a caretaker typed, and ContactBy is which of them.
	Contact      string    `json:"contact,omitempty"`
	ContactBy    int64     `json:"contactBy,omitempty"`
	DownloadedAt time.Time `json:"downloadedAt,omitzero"`
}

// Has reports whether a leader is a caretaker.
func (r Record) Has(userID int64) bool {
	_, has := r.Caretakers[userID]
	return has
}

// Names returns the caretakers' names as one phrase, which is empty if there are none.
func (r Record) Names() string {
	return strings.Join(slices.Sorted(maps.Values(r.Caretakers)), " or ")
}

// DownloadDue reports whether the caretakers should be reminded to download a backup.
func (r Record) DownloadDue(now time.Time) bool {
	if r.DownloadedAt.IsZero() {
		return now.Sub(r.Since) > firstWeek
	}
	return now.Sub(r.DownloadedAt) > term
}

func (r *Record) add(userID int64, name string) {
	if r.Caretakers == nil {
		r.Caretakers = map[int64]string{}
	}
	r.Caretakers[userID], r.Unclaimed = name, false
}

// drop takes the leader's contact too, which is most likely their own number.
func (r *Record) drop(userID int64) {
	delete(r.Caretakers, userID)
	if r.ContactBy == userID {
		r.Contact, r.ContactBy = "", 0
	}
}

// Store is safe for concurrent use, by any number of replicas and commands.
type Store struct{ values kv.Store }

// New returns the store of a migrated database.
func New(ctx context.Context, db *sql.DB) (Store, error) {
	values, err := sqlkv.New(ctx, db)
	return Store{values}, err
}

// Get returns the record.
func (s Store) Get(ctx context.Context) (Record, error) {
	return kvjson.Get[Record](ctx, s.values, recordKey)
}

// Begin makes the record if there is none. Call it before a server takes sign-ins. A server
// that was in use before it had caretakers must not go to whichever leader signs in next.
func (s Store) Begin(ctx context.Context, inUse func(context.Context) (bool, error)) error {
	if r, err := s.Get(ctx); err != nil || !r.Since.IsZero() {
		return err
	}
	used, err := inUse(ctx)
	if err != nil {
		return err
	}
	return s.change(ctx, func(r *Record) error {
		if r.Since.IsZero() {
			r.Since, r.Unclaimed = time.Now(), !used && len(r.Caretakers) == 0
		}
		return nil
	})
}

// SignedIn makes the first leader of a new server its caretaker, and keeps a caretaker's name up to date.
func (s Store) SignedIn(ctx context.Context, userID int64, name string) error {
	due := func(r Record) bool { return r.Unclaimed || r.Has(userID) && r.Caretakers[userID] != name }
	if r, err := s.Get(ctx); err != nil || !due(r) {
		return err
	}
	return s.change(ctx, func(r *Record) error {
		if due(*r) {
			r.add(userID, name)
		}
		return nil
	})
}

// Appoint is Add for someone at the machine, who needs no caretaker's consent.
func (s Store) Appoint(ctx context.Context, userID int64, name string) error {
	return s.change(ctx, func(r *Record) error {
		r.add(userID, name)
		return nil
	})
}

// Forget erases a leader, even the last caretaker, and reports whether they were one.
func (s Store) Forget(ctx context.Context, userID int64) (was bool, err error) {
	if r, err := s.Get(ctx); err != nil || !r.Has(userID) {
		return false, err
	}
	return true, s.change(ctx, func(r *Record) error {
		r.drop(userID)
		return nil
	})
}

// Add makes a leader a caretaker, at the wish of the caretaker by.
func (s Store) Add(ctx context.Context, by, userID int64, name string) error {
	return s.changeBy(ctx, by, func(r *Record) error {
		r.add(userID, name)
		return nil
	})
}

// Drop makes a leader no longer a caretaker, unless they are the last. Of two who drop each other at once, one is refused.
func (s Store) Drop(ctx context.Context, by, userID int64) error {
	return s.changeBy(ctx, by, func(r *Record) error {
		if r.drop(userID); len(r.Caretakers) == 0 {
			return ErrLast
		}
		return nil
	})
}

// SetContact stores how leaders reach the caretakers. It lasts for as long as by is one.
func (s Store) SetContact(ctx context.Context, by int64, contact string) error {
	return s.changeBy(ctx, by, func(r *Record) error {
		r.Contact, r.ContactBy = contact, by
		return nil
	})
}

// Downloaded records that a whole backup has just reached a caretaker.
func (s Store) Downloaded(ctx context.Context) error {
	return s.change(ctx, func(r *Record) error {
		r.DownloadedAt = time.Now()
		return nil
	})
}

func (s Store) changeBy(ctx context.Context, by int64, change func(*Record) error) error {
	return s.change(ctx, func(r *Record) error {
		if !r.Has(by) {
			return ErrNotCaretaker
		}
		return change(r)
	})
}

// change stores what change makes of the record, or leaves it as it was if change refuses.
func (s Store) change(ctx context.Context, change func(*Record) error) (refusal error) {
	_, err := kvjson.Update(ctx, s.values, recordKey, func(old Record) (Record, time.Duration) {
		next := old
		next.Caretakers = maps.Clone(old.Caretakers)
		if refusal = change(&next); refusal != nil {
			return old, 0
		}
		return next, 0
	})
	if err != nil {
		return err
	}
	return refusal
}
