package scores

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

const (
	defaultPageSize = 50
	maxUserName     = 255
)

// entry is one award to a game team. Its times are in microseconds since 1970.
type entry struct {
	bun.BaseModel `bun:"table:patrolsync_game_entries"`

	UserID, Seq, TeamID         int64
	ID, BatchID                 string
	IdempotencyKey, Fingerprint string
	TeamName, UserName, Note    string
	HelperID, Undoes, UndoneBy  string
	Points, TotalBefore         int64
	CreatedAt, MadeAt           int64
}

// isReset is true of the entries that ofResets selects.
func (e entry) isReset() bool { return e.IdempotencyKey == "" && e.Undoes == "" }

// madeAt is the SQL for when an entry was made.
const madeAt = "coalesce(nullif(made_at, 0), created_at)"

func (e entry) award() scoresync.Award {
	at := time.UnixMicro(e.CreatedAt)
	award := scoresync.Award{
		ID: e.ID, BatchID: e.BatchID, PatrolID: e.TeamID, PatrolName: e.TeamName, Points: e.Points, Note: e.Note,
		UserID: e.UserID, UserName: e.UserName, CreatedAt: at, AppliedAt: at, Status: scoresync.StatusApplied,
		Before: new(e.TotalBefore), After: new(e.TotalBefore + e.Points), Seq: e.Seq,
		MadeAt: time.UnixMicro(cmp.Or(e.MadeAt, e.CreatedAt)), Undoes: e.Undoes, Reset: e.isReset(),
	}
	if e.UndoneBy != "" {
		award.Undo = scoresync.Undo{ID: e.UndoneBy, UserID: e.UserID}
	}
	return award
}

// submit applies a submission once, however often it is sent, and returns the teams afterwards.
func (s *Games) submit(ctx context.Context, sub scoresync.Submission) (receipt scoresync.Receipt, after []scoresync.Score, err error) {
	if sub, err = sub.Clean(); err != nil {
		return receipt, nil, err
	}
	account, err := s.logins.Account(ctx, sub.UserID)
	if err != nil {
		return receipt, nil, err
	}
	fingerprint := sub.Fingerprint()
	err = s.change(ctx, sub.UserID, func(g *game) error {
		var entries []entry
		err := g.tx.NewSelect().Model(&entries).Where("user_id = ? AND idempotency_key = ?", sub.UserID, sub.StoredKey()).Order("seq").Scan(ctx)
		switch receipt.Replayed = len(entries) > 0; {
		case err != nil:
		case !receipt.Replayed:
			entries, err = g.apply(ctx, entry{
				IdempotencyKey: sub.StoredKey(), Fingerprint: fingerprint, HelperID: sub.Helper.ID, UserName: cmp.Or(sub.Helper.Name, account.Name),
			}, sub.Age, sub.Updates)
		case entries[0].Fingerprint != fingerprint:
			err = scoresync.ErrKeyReused
		}
		if err == nil {
			receipt.BatchID, receipt.Awards, after = entries[0].BatchID, list(entries, entry.award), totals(g.teams)
		}
		return err
	})
	return receipt, after, err
}

// apply stores one batch of at least one update, made age ago. Each entry starts as a copy of common.
func (g *game) apply(ctx context.Context, common entry, age time.Duration, updates []scoresync.Update) ([]entry, error) {
	now := time.Now()
	common.UserID, common.BatchID = g.userID, cmp.Or(common.BatchID, uuid.NewString())
	common.CreatedAt, common.MadeAt = now.UnixMicro(), now.Add(-age).UnixMicro()
	common.UserName = text.Clean(common.UserName, maxUserName)
	entries, changed := make([]entry, len(updates)), map[*team]bool{}
	for i, u := range updates {
		t := g.find(u.PatrolID)
		if t == nil {
			return nil, &scoresync.InvalidError{Field: "patrolId", Problem: "is not one of your game teams. It may have been deleted."}
		}
		g.lastSeq++
		e := common
		e.ID, e.Seq, e.TeamID, e.TeamName, e.Points, e.Note, e.TotalBefore = uuid.NewString(), g.lastSeq, t.ID, t.Name, u.Points, u.Note, t.Total
		t.Total += u.Points
		entries[i], changed[t] = e, true
	}
	for t := range changed {
		if _, err := g.tx.NewUpdate().Model(t).WherePK().Exec(ctx); err != nil {
			return nil, err
		}
	}
	if _, err := g.tx.NewInsert().Model(&entries).Exec(ctx); err != nil {
		return nil, err
	}
	_, err := g.tx.ExecContext(ctx, "UPDATE patrolsync_games SET last_seq = ? WHERE user_id = ?", g.lastSeq, g.userID)
	return entries, err
}

// history returns a page of the awards to the teams of the leader who asks.
func (s *Games) history(ctx context.Context, req scoresync.HistoryRequest) (page scoresync.Page, err error) {
	var entries []entry
	limit := cmp.Or(req.Limit, defaultPageSize)
	query := s.db.NewSelect().Model(&entries).Where("user_id = ?", req.UserID).Order("seq DESC").Limit(int64(limit + 1))
	if req.Cursor != "" {
		before, err := strconv.ParseInt(req.Cursor, 10, 64)
		if err != nil || before <= 0 {
			return page, &scoresync.InvalidError{Field: "cursor", Problem: "must be the next value of an earlier page"}
		}
		query.Where("seq < ?", before)
	}
	if from := req.Period.From; !from.IsZero() {
		query.Where(madeAt+" >= ?", from.UnixMicro())
	}
	if to := req.Period.To; !to.IsZero() {
		query.Where(madeAt+" < ?", to.UnixMicro())
	}
	if len(req.Statuses) > 0 && !slices.Contains(req.Statuses, scoresync.StatusApplied) {
		return page, nil
	}
	if err := query.Scan(ctx); err != nil {
		return page, err
	}
	if len(entries) > limit {
		entries, page.Next = entries[:limit], strconv.FormatInt(entries[limit-1].Seq, 10)
	}
	teams, teamsErr := readTeams(ctx, s.db, req.UserID)
	reset, resetErr := lastReset(ctx, s.db, req.UserID)
	page.Awards = list(entries, func(e entry) scoresync.Award {
		award := e.award()
		award.Undoable = e.MadeAt != 0 && e.undoRefusal(teams, reset) == nil
		return award
	})
	return page, errors.Join(teamsErr, resetErr)
}

// pointsSince sums the submitted awards that were made at or after a time and have not been undone.
func (s *Games) pointsSince(ctx context.Context, userID int64, since time.Time) (map[int64]int64, error) {
	var sums []struct{ TeamID, Points int64 }
	// No award is made after it is accepted, and created_at has an index.
	err := s.db.NewSelect().Model((*entry)(nil)).ColumnExpr("team_id, sum(points) AS points").Group("team_id").
		Where("user_id = ? AND idempotency_key <> '' AND undone_by = ''", userID).
		Where("created_at >= ?0 AND "+madeAt+" >= ?0", since.UnixMicro()).Scan(ctx, &sums)
	points := make(map[int64]int64, len(sums))
	for _, sum := range sums {
		points[sum.TeamID] = sum.Points
	}
	return points, err
}

// blankNote is scoresync.Service.BlankNote for one of the leader's own game awards.
func (s *Games) blankNote(ctx context.Context, userID int64, awardID string) error {
	e, err := readEntry(ctx, s.db, userID, awardID)
	if err != nil {
		return err
	}
	if e.isReset() {
		return &scoresync.InvalidError{Field: "awardId", Problem: "is a reset, whose note nobody typed"}
	}
	if e.Undoes != "" {
		e.ID, e.Points = e.Undoes, -e.Points
	}
	return s.change(ctx, userID, func(g *game) error {
		_, err := g.tx.ExecContext(ctx, "UPDATE patrolsync_game_entries SET note = CASE WHEN undoes = '' THEN '' ELSE ?2 END WHERE user_id = ?0 AND (id = ?1 OR undoes = ?1)",
			userID, e.ID, scoresync.UndoNote(e.Points, ""))
		return err
	})
}

// DeleteHistory removes the awards, and so the idempotency keys, that are older than retention.
func (s *Games) DeleteHistory(ctx context.Context, retention time.Duration) error {
	_, err := s.db.ExecContext(ctx, "DELETE FROM patrolsync_game_entries WHERE created_at < ?", time.Now().Add(-retention).UnixMicro())
	return err
}
