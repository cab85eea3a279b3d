package credentials

import (
	"context"
	"errors"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
)

// ErrNotFound means that the user has never signed in, or their record was deleted.
var ErrNotFound = errors.New("no OSM login is stored for this user")

// Account is what is stored of a user, apart from their tokens.
type Account struct {
	// Profile is the last one read, and says which sections the user may see.
	osmclient.Profile
	// ReadAt is when it was read.
	ReadAt time.Time
	// Revoked says that OSM refused the refresh token: the user must sign in again.
	Revoked bool
	// UsedAt is when a token was last asked for, to within an hour.
	UsedAt time.Time
}

// Record is what a [Store] keeps under its UserID.
type Record struct {
	Account
	// Version is positive, and higher after every change.
	Version int64
	// Sealed is the encrypted tokens.
	Sealed []byte
}

// Store keeps one record for each user, with times to the microsecond or better.
type Store interface {
	// Get returns the user's record, or [ErrNotFound].
	Get(ctx context.Context, userID int64) (Record, error)
	// Put stores record if the stored one has oldVersion, or if there is none
	// and oldVersion is 0. It reports whether it did. The record must be durable
	// before Put returns, since OSM's refresh tokens work once.
	Put(ctx context.Context, record Record, oldVersion int64) (bool, error)
	// Delete removes the user's record if it has version, and reports whether it did.
	Delete(ctx context.Context, userID, version int64) (bool, error)
	// List returns up to limit records of the users after afterUserID, in order of id.
	List(ctx context.Context, afterUserID int64, limit int) ([]Record, error)
	// CountActive returns the number of records that are not revoked.
	CountActive(ctx context.Context) (int, error)
}
