package scoresync

import (
	"context"
	"errors"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// ErrStale is returned by Ledger.Commit when someone else changed a record first.
var ErrStale = errors.New("scoresync: the ledger changed meanwhile")

// Ledger stores what is owed to OSM. It holds no rules: it reads records, and
// changes them by compare-and-set together with the outbox that it was built
// on.
//
// Only the packages memledger and sqlledger implement it. A later release may
// add a field to [Filter], [Award] or [Change] that a ledger must honour to
// keep awards safe, so one written elsewhere could go wrong unnoticed. To log
// or measure a ledger, embed it and pass the arguments on whole.
type Ledger interface {
	// Accept stores a batch with its awards and messages, all or nothing, and
	// returns it. If the user has used the key before, it stores nothing and
	// returns the earlier batch.
	Accept(ctx context.Context, batch Batch, awards []Award, messages []outbox.Message) (Batch, error)
	// Batch returns the one that a user stored with an idempotency key, if there is one.
	Batch(ctx context.Context, userID int64, key string) (Batch, bool, error)
	// Section returns a section's state as it was at one instant.
	Section(ctx context.Context, sectionID int64) (SectionState, error)
	// Awards returns the awards that match, newest first.
	Awards(ctx context.Context, filter Filter) ([]Award, error)
	// Count returns how many awards match, whatever the filter's limit.
	Count(ctx context.Context, filter Filter) (int, error)
	// Commit makes the whole change, or none of it and returns ErrStale.
	Commit(ctx context.Context, change Change) error
	// Prune deletes the batches made before a time whose awards are all applied
	// or discarded, with no undo waiting, and returns how many. It leaves all standings.
	Prune(ctx context.Context, before time.Time) (int, error)
	// Standings returns a section's standings, newest first.
	Standings(ctx context.Context, sectionID int64) ([]Standings, error)
	// StandingsByKey returns those that a user saved with an idempotency key, if there are any.
	StandingsByKey(ctx context.Context, userID int64, key string) (Standings, bool, error)
}

// Batch is the record of one submission, which makes its key idempotent. An
// award that the Service makes itself has a batch of its own, under user 0.
// Every batch of a [GameSection] has the section's id as its user.
type Batch struct {
	ID     string
	UserID int64
	// Key is unique for the user, and compared byte for byte.
	Key string
	// Fingerprint tells a replay from another use of the key.
	Fingerprint string
	CreatedAt   time.Time
}

// SectionState is what the ledger knows of a section's patrols.
type SectionState struct {
	// Now is the ledger's clock, which all replicas share.
	Now time.Time
	// Patrols has, by id, each patrol whose total has been read or written.
	Patrols map[int64]PatrolState
	// Owed has the sum of the owed awards of each patrol that has any, less
	// the owed and applied awards whose undos are waiting.
	Owed map[int64]int64
	// RestoredAt is when the ledger was last restored from a backup, if ever.
	RestoredAt time.Time
	Term       TermState
	Start      Start
	// Database changes whenever the database server is restarted or replaced, or the
	// ledger's tables are made anew. It is empty if the database has no server.
	Database string
}

// PatrolState is the record that serialises the writes to a patrol.
type PatrolState struct {
	SectionID, PatrolID int64
	// Version counts changes. It is 0 for a patrol with no record.
	Version int64
	// LastTotal is the total last written or seen. While a write is open, it
	// is the total that the write started from.
	LastTotal int64
	// Open is the write whose outcome is not known yet, if any.
	Open *Write
	// Watchlist has the closed writes that may still land, if any.
	Watchlist *Watchlist
	// RebasedAt is the time of the last restore since which LastTotal has been read from OSM.
	RebasedAt time.Time
	// CheckedIn is the Version of the last Start since which OSM's total is known to hold no lost write.
	CheckedIn int64
	// GapUntil is the Horizon of the last Start after which the total had moved unexplained, if it ever has.
	GapUntil time.Time
}

// Write is the intent to set a total, recorded before the request is sent.
type Write struct {
	ID     string
	Target int64
	// SettleAt is the time, on the ledger's clock, after which the request is
	// taken to have landed or to be lost.
	SettleAt time.Time
	// Refused is set when OSM answered with an error that proves nothing by
	// itself. If the write turns out not applied, it is not tried again.
	Refused bool
}

// Filter selects the awards that match all of its non-zero fields.
type Filter struct {
	IDs        []string
	BatchID    string
	WriteID    string
	SectionIDs []int64
	PatrolID   int64
	UserID     int64
	HelperID   string
	Statuses   []Status
	// UndoWaiting keeps the awards whose undos are waiting.
	UndoWaiting bool
	// AppliedSince keeps the awards that were applied at or after a time.
	AppliedSince time.Time
	// OnItsWayAt keeps the awards that were made before a time, and applied at or after it.
	OnItsWayAt time.Time
	// AppliedAround keeps two of the applied awards whose totals are known: the last that was applied
	// before a time, and the first at or after it. It is for one patrol, and is no part of a Count.
	AppliedAround time.Time
	// From and To keep the awards whose MadeAt is at or after the one, and before the other.
	From, To time.Time
	// SeenInOSM selects among the changes seen in OSM. Without it, they never match.
	SeenInOSM bool
	// BeforeSeq keeps the awards whose Seq is lower.
	BeforeSeq int64
	Limit     int
}

// Change is one transaction on the ledger.
type Change struct {
	// Database, if not empty, makes the change stale unless SectionState.Database is still the same.
	Database string
	// Start replaces the one whose Version is one lower.
	Start *Start
	// Patrol replaces the record whose Version is one lower.
	Patrol *PatrolState
	// Patrols each do as Patrol does. They are in the order of their ids, so that two changes cannot deadlock.
	Patrols []PatrolState
	// Term replaces the record whose Version is one lower.
	Term *TermState
	// Standings are stored, unless their user has used their key, which makes the change stale.
	Standings *Standings
	// DeleteStandings has the ids of standings to delete, if they exist.
	DeleteStandings []string
	// RenameStandings has new names by the ids of standings, if they exist. The first renaming sets FirstName.
	RenameStandings map[string]string
	// Notes replaces the notes of awards, by their ids. Their revisions stay.
	Notes map[string]NoteChange
	// Awards each replace the award of their ID whose Revision is lower by one
	// plus SkippedRevisions, but for its Undo and its Note.
	Awards           []Award
	SkippedRevisions int64
	// Undos sets the Undo of awards, by their ids. Each needs an award that has none, or
	// one whose undo has the same ID and differs in whether it is Waiting.
	// The award's Revision stays, so that a write in flight can still be closed.
	Undos map[string]Undo
	// Batch, if not nil, is stored with the Added awards, which belong to it.
	Batch *Batch
	Added []Award
	// RestoredAt, if not zero, records a restore from a backup.
	RestoredAt time.Time
	// Messages are enqueued.
	Messages []outbox.Message
	// Forget, if not zero, is the user whose name is replaced, as [Forget] describes.
	// The change is stale if any award still needs them.
	Forget int64
}

// NoteChange replaces a note that is still From.
type NoteChange struct{ From, To string }

func (c *Change) setUndo(awardID string, undo Undo) {
	if c.Undos == nil {
		c.Undos = map[string]Undo{}
	}
	c.Undos[awardID] = undo
}

func (c Change) empty() bool {
	return c.Patrol == nil && c.Term == nil && c.Start == nil && c.Standings == nil && len(c.Patrols)+len(c.Notes)+len(c.DeleteStandings)+len(c.RenameStandings) == 0 &&
		c.Forget == 0 && c.Batch == nil && c.RestoredAt.IsZero() && len(c.Awards)+len(c.Undos)+len(c.Messages) == 0
}
