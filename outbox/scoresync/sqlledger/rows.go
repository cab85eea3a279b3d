package sqlledger

import (
	"cmp"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

type batchRow struct {
	bun.BaseModel `bun:"table:score_batches,alias:batch"`

	ID             string `bun:",pk"`
	UserID         int64
	IdempotencyKey string
	Fingerprint    string
	CreatedAt      int64
}

func newBatchRow(b scoresync.Batch) *batchRow {
	return &batchRow{ID: b.ID, UserID: b.UserID, IdempotencyKey: b.Key, Fingerprint: b.Fingerprint, CreatedAt: b.CreatedAt.UnixMicro()}
}

func (r *batchRow) batch() scoresync.Batch {
	return scoresync.Batch{ID: r.ID, UserID: r.UserID, Key: r.IdempotencyKey, Fingerprint: r.Fingerprint, CreatedAt: fromMicros(r.CreatedAt)}
}

type awardRow struct {
	bun.BaseModel `bun:"table:score_awards,alias:award"`

	Seq              int64
	ID               string `bun:",pk"`
	BatchID          string
	SectionID        int64
	PatrolID         int64
	PatrolName       string
	Points           int64
	Note             string
	UserID           int64
	UserName         string
	CreatedAt        int64
	Status           scoresync.Status
	Reason           scoresync.Reason
	TotalBefore      *int64
	TotalAfter       *int64
	AppliedAt        *int64
	WriteID          string
	TotalTarget      *int64
	TotalShown       *int64
	ResolvedAction   scoresync.Action
	ResolvedWriteID  string
	ResolvedUserID   int64
	ResolvedUserName string
	Revision         int64
	MessageID        string
	MessageDead      bool
	MadeAt           int64
	OutageSince      *int64
	FirstSentAt      *int64
	DiscardedIn      int64
	Undoable         bool
	Correction       bool
	Undoes           string
	HelperID         string
	Burst            string
	Resets           bool
	SeenInOSM        bool `bun:"seen_in_osm"`
	undoColumns
}

// undoColumns are the columns of an award that its revision does not cover.
type undoColumns struct {
	UndoID             string
	UndoUserID         int64
	UndoUserName       string
	UndoMadeAt         *int64
	UndoFirstAttemptAt *int64
	UndoBelowZero      bool
	UndoWaiting        bool
}

func newUndoColumns(u scoresync.Undo) undoColumns {
	return undoColumns{
		UndoID: u.ID, UndoUserID: u.UserID, UndoUserName: u.UserName,
		UndoMadeAt: nullableMicros(u.MadeAt), UndoFirstAttemptAt: nullableMicros(u.FirstAttemptAt), UndoBelowZero: u.BelowZero, UndoWaiting: u.Waiting,
	}
}

func (c undoColumns) undo() scoresync.Undo {
	return scoresync.Undo{
		ID: c.UndoID, UserID: c.UndoUserID, UserName: c.UndoUserName,
		MadeAt: optionalTime(c.UndoMadeAt), FirstAttemptAt: optionalTime(c.UndoFirstAttemptAt), BelowZero: c.UndoBelowZero, Waiting: c.UndoWaiting,
	}
}

func newAwardRows(awards []scoresync.Award) *[]awardRow {
	rows := make([]awardRow, len(awards))
	for i, a := range awards {
		rows[i] = awardRow{
			ID: a.ID, BatchID: a.BatchID, SectionID: a.SectionID, PatrolID: a.PatrolID, PatrolName: a.PatrolName,
			Points: a.Points, Note: a.Note, Burst: a.Burst, UserID: a.UserID, UserName: a.UserName, CreatedAt: a.CreatedAt.UnixMicro(),
			Status: a.Status, Reason: a.Reason, TotalBefore: a.Before, TotalAfter: a.After,
			WriteID: a.WriteID, TotalTarget: a.Target, TotalShown: a.Seen,
			ResolvedAction: a.Resolution.Action, ResolvedWriteID: a.Resolution.WriteID,
			ResolvedUserID: a.Resolution.UserID, ResolvedUserName: a.Resolution.UserName,
			Revision: a.Revision, MessageID: a.MessageID, MessageDead: a.MessageDead,
			AppliedAt: nullableMicros(a.AppliedAt), MadeAt: cmp.Or(a.MadeAt, a.CreatedAt).UnixMicro(), OutageSince: nullableMicros(a.OutageSince),
			Undoable: a.Undoable, Correction: a.Correction, Undoes: a.Undoes, HelperID: a.HelperID, undoColumns: newUndoColumns(a.Undo),
			Resets: a.Reset, SeenInOSM: a.SeenInOSM, FirstSentAt: nullableMicros(a.FirstSentAt), DiscardedIn: a.DiscardedIn,
		}
	}
	return &rows
}

func (r *awardRow) award() scoresync.Award {
	return scoresync.Award{
		ID: r.ID, BatchID: r.BatchID, SectionID: r.SectionID, PatrolID: r.PatrolID, PatrolName: r.PatrolName,
		Points: r.Points, Note: r.Note, Burst: r.Burst, UserID: r.UserID, UserName: r.UserName, CreatedAt: fromMicros(r.CreatedAt),
		Status: r.Status, Reason: r.Reason, Before: r.TotalBefore, After: r.TotalAfter,
		WriteID: r.WriteID, Target: r.TotalTarget, Seen: r.TotalShown,
		Resolution: scoresync.Resolution{
			Action: r.ResolvedAction, WriteID: r.ResolvedWriteID, UserID: r.ResolvedUserID, UserName: r.ResolvedUserName,
		},
		Seq: r.Seq, Revision: r.Revision, MessageID: r.MessageID, MessageDead: r.MessageDead,
		AppliedAt: optionalTime(r.AppliedAt), MadeAt: fromMicros(r.MadeAt), OutageSince: optionalTime(r.OutageSince),
		Undoable: r.Undoable, Correction: r.Correction, Undoes: r.Undoes, HelperID: r.HelperID, Undo: r.undo(),
		Reset: r.Resets, SeenInOSM: r.SeenInOSM, FirstSentAt: optionalTime(r.FirstSentAt), DiscardedIn: r.DiscardedIn,
	}
}

type patrolRow struct {
	bun.BaseModel `bun:"table:score_patrols,alias:patrol"`

	SectionID     int64 `bun:",pk"`
	PatrolID      int64 `bun:",pk"`
	Version       int64
	LastTotal     int64
	WriteID       *string
	WriteTarget   *int64
	WriteSettleAt *int64
	WriteRefused  *bool
	Watchlist     *scoresync.Watchlist `bun:"type:text"`
	RebasedAt     *int64
	CheckedIn     int64
	GapUntil      *int64
}

func newPatrolRow(p scoresync.PatrolState) *patrolRow {
	row := &patrolRow{SectionID: p.SectionID, PatrolID: p.PatrolID, Version: p.Version, LastTotal: p.LastTotal, Watchlist: p.Watchlist}
	row.RebasedAt, row.CheckedIn, row.GapUntil = nullableMicros(p.RebasedAt), p.CheckedIn, nullableMicros(p.GapUntil)
	if w := p.Open; w != nil {
		row.WriteID, row.WriteTarget, row.WriteSettleAt, row.WriteRefused = &w.ID, &w.Target, new(w.SettleAt.UnixMicro()), &w.Refused
	}
	return row
}

func (r *patrolRow) state() scoresync.PatrolState {
	p := scoresync.PatrolState{SectionID: r.SectionID, PatrolID: r.PatrolID, Version: r.Version, LastTotal: r.LastTotal, Watchlist: r.Watchlist}
	p.RebasedAt, p.CheckedIn, p.GapUntil = optionalTime(r.RebasedAt), r.CheckedIn, optionalTime(r.GapUntil)
	if r.WriteID != nil {
		p.Open = &scoresync.Write{ID: *r.WriteID, Target: *r.WriteTarget, SettleAt: fromMicros(*r.WriteSettleAt), Refused: *r.WriteRefused}
	}
	return p
}

func fromMicros(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

// nullableMicros stores the zero time as NULL, and optionalTime is its inverse.
func nullableMicros(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(t.UnixMicro())
}

func optionalTime(micros *int64) time.Time {
	if micros == nil {
		return time.Time{}
	}
	return fromMicros(*micros)
}
