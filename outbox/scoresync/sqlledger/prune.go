package sqlledger

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// unsettled is true of an award that keeps its whole batch from being pruned.
const unsettled = "(status NOT IN ('applied', 'discarded') OR undo_waiting)"

// prunePage is how many batches Prune looks at in one query.
const prunePage = 200

// oldBatches reads on from the batch with a time and an id, so that those which must stay are looked at once.
const oldBatches = `
	SELECT id, created_at,
		(SELECT count(*) FROM score_awards WHERE batch_id = batch.id) AS awards,
		(SELECT count(*) FILTER (WHERE ` + unsettled + `) FROM score_awards WHERE batch_id = batch.id) AS unsettled
	FROM score_batches AS batch WHERE (created_at, id) > (?, ?) AND created_at < ? ORDER BY created_at, id LIMIT ?`

type oldBatch struct {
	ID                string
	CreatedAt         int64
	Awards, Unsettled int
}

// Prune implements scoresync.Ledger. It deletes in short transactions, so that new awards do not wait for it.
func (l *Ledger) Prune(ctx context.Context, before time.Time) (pruned int, _ error) {
	for last := (oldBatch{CreatedAt: math.MinInt64}); ; {
		var page []oldBatch
		if err := l.db.NewRaw(oldBatches, last.CreatedAt, last.ID, before.UnixMicro(), prunePage).Scan(ctx, &page); err != nil {
			return pruned, fmt.Errorf("find old history: %w", err)
		}
		if len(page) == 0 {
			return pruned, nil
		}
		last = page[len(page)-1]
		for page = slices.DeleteFunc(page, func(b oldBatch) bool { return b.Unsettled > 0 }); len(page) > 0; {
			n, err := l.pruneChunk(ctx, page)
			switch page = page[n:]; {
			case err == nil:
				pruned += n
			case !errors.Is(err, scoresync.ErrStale):
				return pruned, fmt.Errorf("prune the history: %w", err)
			}
		}
	}
}

// pruneChunk deletes the first n batches, as many as hold about a chunk of awards. If one of those
// has changed since it was read, as by an undo, it returns ErrStale and leaves them to the next Prune.
func (l *Ledger) pruneChunk(ctx context.Context, batches []oldBatch) (n int, err error) {
	var ids []string
	awards := 0
	for ; n < len(batches) && awards < chunk; n++ {
		ids, awards = append(ids, batches[n].ID), awards+batches[n].Awards
	}
	return n, l.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if err := expect(awards)(tx.ExecContext(ctx, "DELETE FROM score_awards WHERE batch_id IN (?) AND NOT "+unsettled, bun.List(ids))); err != nil {
			return err
		}
		return expect(n)(tx.ExecContext(ctx, "DELETE FROM score_batches WHERE id IN (?)", bun.List(ids)))
	})
}
