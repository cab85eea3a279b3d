package sqlledger

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// sectionQuery is one statement, so that an award is never seen both in a total
// and as owed. Its five parts give the patrols' records, the sums of owed awards,
// the sums that waiting undos will take off, the section's term, and one row for
// the ledger as a whole.
const sectionQuery = `
	SELECT ?0 AS now, CAST(NULL AS bigint) AS restored_at, NULL AS owed, CAST(NULL AS text) AS term,
		patrol_id, version, last_total, write_id, write_target, write_settle_at, write_refused, watchlist, rebased_at, checked_in, gap_until,
		CAST(NULL AS text) AS start, CAST(NULL AS text) AS database_id
	FROM score_patrols WHERE section_id = ?1
	UNION ALL
	SELECT ?0, NULL, sum(points), NULL, patrol_id, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL
	FROM score_awards WHERE status IN ('pending', 'auth_revoked') AND section_id = ?1 GROUP BY patrol_id
	UNION ALL
	SELECT ?0, NULL, -sum(CASE WHEN status IN ('pending', 'auth_revoked', 'applied') THEN points END), NULL, patrol_id, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL
	FROM score_awards WHERE undo_waiting AND section_id = ?1 GROUP BY patrol_id
	UNION ALL
	SELECT ?0, NULL, NULL, state, 0, version, 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL
	FROM score_terms WHERE section_id = ?1
	UNION ALL
	SELECT ?0, max(restored_at), NULL, NULL, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL,
		(SELECT state FROM score_start), ?2
	FROM score_restores`

// Section implements scoresync.Ledger.
func (l *Ledger) Section(ctx context.Context, sectionID int64) (scoresync.SectionState, error) {
	var rows []struct {
		patrolRow
		Now        int64
		Owed       *int64
		RestoredAt *int64
		Term       *scoresync.TermState `bun:"type:text"`
		Start      *scoresync.Start     `bun:"type:text"`
		DatabaseID *string
	}
	if err := l.db.NewRaw(sectionQuery, sqldb.NowMicros(l.db), sectionID, databaseID(l.db)).Scan(ctx, &rows); err != nil {
		return scoresync.SectionState{}, fmt.Errorf("read the ledger of section %d: %w", sectionID, err)
	}
	state := scoresync.SectionState{Patrols: map[int64]scoresync.PatrolState{}, Owed: map[int64]int64{}}
	for _, row := range rows {
		state.Now, row.SectionID = fromMicros(row.Now), sectionID
		switch {
		case row.Owed != nil:
			state.Owed[row.PatrolID] += *row.Owed
		case row.Term != nil:
			state.Term = *row.Term
			state.Term.SectionID, state.Term.Version = sectionID, row.Version
		case row.Version > 0:
			state.Patrols[row.PatrolID] = row.state()
		case row.DatabaseID != nil:
			state.RestoredAt, state.Database = optionalTime(row.RestoredAt), *row.DatabaseID
			state.Start = *cmp.Or(row.Start, &scoresync.Start{})
		}
	}
	return state, nil
}

// Batch implements scoresync.Ledger.
func (l *Ledger) Batch(ctx context.Context, userID int64, key string) (scoresync.Batch, bool, error) {
	var rows []batchRow
	if err := l.db.NewSelect().Model(&rows).Where("user_id = ? AND idempotency_key = ?", userID, key).Scan(ctx); err != nil {
		return scoresync.Batch{}, false, fmt.Errorf("read a batch: %w", err)
	}
	if len(rows) == 0 {
		return scoresync.Batch{}, false, nil
	}
	return rows[0].batch(), true, nil
}

// Awards implements scoresync.Ledger.
func (l *Ledger) Awards(ctx context.Context, filter scoresync.Filter) ([]scoresync.Award, error) {
	switch {
	case !filter.AppliedAround.IsZero():
		return l.read(ctx, filter.Limit, l.appliedAround(filter)...)
	case !filter.OnItsWayAt.IsZero():
		return l.read(ctx, filter.Limit, l.onTheirWay(filter)...)
	case filter.Limit <= 0:
		// ORDER BY would tempt the database to walk a whole history in search of a few owed awards.
		return l.read(ctx, filter.Limit, l.matching(filter))
	case filter.HelperID != "":
		// A helper has few awards, so a search in the order of seq would walk the whole history.
		return l.read(ctx, filter.Limit, l.matching(filter).OrderExpr("seq + 0 DESC").Limit(int64(filter.Limit)))
	}
	// No index is in order of both seq and time. But except at the edges of a
	// period, its page is the same as that of the whole history, which one index gives.
	anyTime := filter
	anyTime.From, anyTime.To = time.Time{}, time.Time{}
	awards, err := l.read(ctx, filter.Limit, l.newest(anyTime)...)
	outside := func(a scoresync.Award) bool {
		return a.MadeAt.Before(filter.From) || !filter.To.IsZero() && !a.MadeAt.Before(filter.To)
	}
	if !slices.ContainsFunc(awards, outside) {
		return awards, err
	}
	// At an edge, the index of times gives the period's entries to sort. Adding 0 keeps the other indexes from being chosen.
	inPeriod := filter
	inPeriod.BeforeSeq = 0
	page := l.matching(inPeriod).Column("seq").Where("seq + 0 < ?", cmp.Or(filter.BeforeSeq, math.MaxInt64)).OrderExpr("seq + 0 DESC").Limit(int64(filter.Limit))
	return l.read(ctx, filter.Limit, l.db.NewSelect().Model((*awardRow)(nil)).Where("seq IN (?)", page))
}

// appliedAround returns the queries for the award on each side of a time.
func (l *Ledger) appliedAround(f scoresync.Filter) []*bun.SelectQuery {
	side := func(condition, order string) *bun.SelectQuery {
		return l.matching(f).Where("total_after IS NOT NULL").Where(condition, f.AppliedAround.UnixMicro()).OrderExpr(order).Limit(1)
	}
	return []*bun.SelectQuery{side("applied_at < ?", "applied_at DESC, seq DESC"), side("applied_at >= ?", "applied_at, seq")}
}

// late is true of an award that took over a day to be applied. These are the very words that define the index of such awards.
const late = "applied_at - made_at > 86400000000"

// onTheirWay returns the queries for the awards that were on their way at a time: those
// of the day before it, and the few that were late, which have an index of their own.
func (l *Ledger) onTheirWay(f scoresync.Filter) []*bun.SelectQuery {
	at, patrolID := f.OnItsWayAt.UnixMicro(), f.PatrolID
	f.OnItsWayAt, f.PatrolID = time.Time{}, 0
	// Adding 0 keeps the other indexes from being chosen.
	those := func(condition string) *bun.SelectQuery {
		return l.matching(f).Where(condition, at).Where("? IN (0, patrol_id + 0)", patrolID)
	}
	return []*bun.SelectQuery{
		those("made_at >= ?0 - 86400000000 AND made_at < ?0 AND applied_at + 0 >= ?0 AND NOT " + late),
		those(late + " AND applied_at >= ?0 AND made_at + 0 < ?0"),
	}
}

// newest returns queries that between them have a filter's page. Each reads one
// range of an index from its end, so there is one for each status.
func (l *Ledger) newest(f scoresync.Filter) (queries []*bun.SelectQuery) {
	// The order names the index's first column, and "IN (x, x)" keeps Postgres from dropping that as a constant.
	// It might otherwise walk the primary key, past every newer award of the other sections.
	from := func(f scoresync.Filter, column string, value any) *bun.SelectQuery {
		return l.matching(f).Where("?0 IN (?1, ?1)", bun.Ident(column), value).OrderExpr("? DESC, seq DESC", bun.Ident(column)).Limit(int64(f.Limit))
	}
	rest := f
	switch {
	case len(f.Statuses) > 0:
		rest.Statuses = nil
		for _, status := range slices.Compact(slices.Sorted(slices.Values(f.Statuses))) {
			queries = append(queries, from(rest, "status", status))
		}
	case len(f.SectionIDs) == 1:
		rest.SectionIDs = nil
		queries = append(queries, from(rest, "section_id", f.SectionIDs[0]))
	default:
		queries = append(queries, l.matching(f).Order("seq DESC").Limit(int64(f.Limit)))
	}
	return queries
}

// read returns the awards of all the queries, newest first, up to a limit if that is
// positive. It sends one statement, so that an award whose status changes is seen once.
func (l *Ledger) read(ctx context.Context, limit int, queries ...*bun.SelectQuery) ([]scoresync.Award, error) {
	parts, args := make([]string, len(queries)), make([]any, len(queries))
	for i, query := range queries {
		parts[i], args[i] = "SELECT * FROM (?) AS part", query
	}
	var rows []awardRow
	if err := l.db.NewRaw(strings.Join(parts, " UNION ALL "), args...).Scan(ctx, &rows); err != nil {
		return nil, fmt.Errorf("read awards: %w", err)
	}
	awards := make([]scoresync.Award, len(rows))
	for i := range rows {
		awards[i] = rows[i].award()
	}
	slices.SortFunc(awards, func(a, b scoresync.Award) int { return cmp.Compare(b.Seq, a.Seq) })
	if limit > 0 {
		awards = awards[:min(limit, len(awards))]
	}
	return awards, nil
}

// Count implements scoresync.Ledger.
func (l *Ledger) Count(ctx context.Context, filter scoresync.Filter) (int, error) {
	n, err := l.matching(filter).Count(ctx)
	if err != nil {
		return 0, fmt.Errorf("count awards: %w", err)
	}
	return int(n), nil
}

func (l *Ledger) matching(f scoresync.Filter) *bun.SelectQuery {
	query := l.db.NewSelect().Model((*awardRow)(nil))
	where := func(set bool, condition string, value any) {
		if set {
			query = query.Where(condition, value)
		}
	}
	where(len(f.IDs) > 0, "id IN (?)", bun.List(f.IDs))
	where(f.BatchID != "", "batch_id = ?", f.BatchID)
	where(f.WriteID != "", "write_id = ?", f.WriteID)
	where(len(f.SectionIDs) > 0, "section_id IN (?)", bun.List(f.SectionIDs))
	where(true, "seen_in_osm = ?", f.SeenInOSM)
	where(!f.From.IsZero(), "made_at >= ?", f.From.UnixMicro())
	where(!f.To.IsZero(), "made_at < ?", f.To.UnixMicro())
	where(f.PatrolID != 0, "patrol_id = ?", f.PatrolID)
	where(!f.AppliedSince.IsZero(), "applied_at >= ?", f.AppliedSince.UnixMicro())
	where(!f.OnItsWayAt.IsZero(), "made_at < ?0 AND applied_at >= ?0", f.OnItsWayAt.UnixMicro())
	where(f.HelperID != "", "helper_id = ?", f.HelperID)
	where(f.UserID != 0, "user_id = ?", f.UserID)
	where(len(f.Statuses) > 0, "status IN (?)", bun.List(f.Statuses))
	where(f.BeforeSeq > 0, "seq < ?", f.BeforeSeq)
	if f.UndoWaiting {
		query = query.Where("undo_waiting") // SQLite uses the partial index only for the very words that define it.
	}
	return query
}
