package sqlledger

import (
	"context"
	"fmt"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

type termRow struct {
	bun.BaseModel `bun:"table:score_terms,alias:term"`

	SectionID int64 `bun:",pk"`
	Version   int64
	State     *scoresync.TermState `bun:"type:text"`
}

type standingsRow struct {
	bun.BaseModel `bun:"table:score_standings,alias:standings"`

	ID             string `bun:",pk"`
	SectionID      int64
	TermID         int64
	Name           string
	FirstName      string
	TakenAt        int64
	UserID         int64
	UserName       string
	IdempotencyKey string
	Resets         bool
	Patrols        []scoresync.Standing `bun:"type:text"`
	SumOf          *scoresync.Sum       `bun:"type:text"`
}

// commitTerm stores a change's term and standings, if it has them.
func commitTerm(ctx context.Context, tx bun.Tx, change scoresync.Change) error {
	if t := change.Term; t != nil {
		row := &termRow{SectionID: t.SectionID, Version: t.Version, State: t}
		if err := replaceVersion(ctx, tx, row, t.Version); err != nil {
			return err
		}
	}
	if ids := change.DeleteStandings; len(ids) > 0 {
		if _, err := tx.ExecContext(ctx, "DELETE FROM score_standings WHERE id IN (?)", bun.List(ids)); err != nil {
			return err
		}
	}
	for id, name := range change.RenameStandings {
		if _, err := tx.ExecContext(ctx, "UPDATE score_standings SET first_name = COALESCE(NULLIF(first_name, ''), name), name = ? WHERE id = ?", name, id); err != nil {
			return err
		}
	}
	s := change.Standings
	if s == nil {
		return nil
	}
	row := &standingsRow{
		ID: s.ID, SectionID: s.SectionID, TermID: s.TermID, Name: s.Name, FirstName: s.FirstName, TakenAt: s.SavedAt.UnixMicro(), SumOf: s.Sum,
		UserID: s.UserID, UserName: s.UserName, IdempotencyKey: s.Key, Resets: s.Reset, Patrols: append([]scoresync.Standing{}, s.Patrols...),
	}
	return expect(1)(tx.NewInsert().Model(row).On("CONFLICT DO NOTHING").Returning("NULL").Exec(ctx))
}

// Standings implements scoresync.Ledger.
func (l *Ledger) Standings(ctx context.Context, sectionID int64) ([]scoresync.Standings, error) {
	return l.standings(ctx, "section_id = ?", sectionID)
}

// StandingsByKey implements scoresync.Ledger.
func (l *Ledger) StandingsByKey(ctx context.Context, userID int64, key string) (scoresync.Standings, bool, error) {
	list, err := l.standings(ctx, "user_id = ? AND idempotency_key = ?", userID, key)
	if len(list) == 0 {
		return scoresync.Standings{}, false, err
	}
	return list[0], true, nil
}

func (l *Ledger) standings(ctx context.Context, where string, args ...any) (list []scoresync.Standings, _ error) {
	var rows []standingsRow
	if err := l.db.NewSelect().Model(&rows).Where(where, args...).Order("taken_at DESC", "id DESC").Scan(ctx); err != nil {
		return nil, fmt.Errorf("read standings: %w", err)
	}
	for _, r := range rows {
		list = append(list, scoresync.Standings{
			ID: r.ID, SectionID: r.SectionID, TermID: r.TermID, Name: r.Name, FirstName: r.FirstName, SavedAt: fromMicros(r.TakenAt), Sum: r.SumOf,
			UserID: r.UserID, UserName: r.UserName, Key: r.IdempotencyKey, Reset: r.Resets, Patrols: r.Patrols,
		})
	}
	return list, nil
}
