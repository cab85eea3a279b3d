// Package sqlledger keeps the ledger of package scoresync on Postgres or
// SQLite, in the same database and the same transactions as its outbox.
package sqlledger

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"slices"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

//go:embed migrations
var migrations embed.FS

var schema = sqldb.Schema{Name: "ledger", Files: migrations}

// chunk is the most rows that one statement changes.
const chunk = 500

// Migrate creates or upgrades the ledger's tables. Replicas may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error {
	return schema.Migrate(ctx, db)
}

// Ledger is a scoresync.Ledger. It is safe for concurrent use.
type Ledger struct {
	db *bun.DB
	// cfg is a pointer, so that Ledger is comparable though Config holds a function.
	cfg *Config
}

var _ scoresync.Ledger = (*Ledger)(nil)

// New returns the ledger in db, which must be the database of store. It refuses one that Migrate has not brought up to date.
func New(ctx context.Context, db *sql.DB, store *sqlstore.Store) (*Ledger, error) {
	return NewFromConfig(ctx, Config{DB: db, Enqueue: func(ctx context.Context, tx *sql.Tx, messages ...outbox.Message) error {
		return store.EnqueueTx(ctx, tx, messages...)
	}})
}

// Config configures NewFromConfig. Both fields are required.
type Config struct {
	// DB is a Postgres or SQLite database that Migrate has prepared.
	DB *sql.DB
	// Enqueue stores messages in the outbox as part of tx, a transaction on DB.
	// They must not be delivered unless tx commits.
	Enqueue func(ctx context.Context, tx *sql.Tx, messages ...outbox.Message) error
}

// NewFromConfig is New for any outbox store that can enqueue in the ledger's transaction.
func NewFromConfig(ctx context.Context, cfg Config) (*Ledger, error) {
	if cfg.DB == nil || cfg.Enqueue == nil {
		return nil, errors.New("sqlledger: DB and Enqueue are required")
	}
	db, err := sqldb.Wrap(ctx, cfg.DB)
	if err != nil {
		return nil, err
	}
	if err := schema.Require(ctx, cfg.DB); err != nil {
		return nil, err
	}
	return &Ledger{db: db, cfg: &cfg}, nil
}

// Accept implements scoresync.Ledger. The unique index on user and key decides a race.
func (l *Ledger) Accept(ctx context.Context, batch scoresync.Batch, awards []scoresync.Award, messages []outbox.Message) (scoresync.Batch, error) {
	row := newBatchRow(batch)
	err := l.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		first, err := sqldb.Changed(tx.NewInsert().Model(row).On("CONFLICT (user_id, idempotency_key) DO NOTHING").Exec(ctx))
		if err != nil {
			return err
		}
		if !first {
			return tx.NewSelect().Model(row).Where("user_id = ? AND idempotency_key = ?", batch.UserID, batch.Key).Scan(ctx)
		}
		return l.insert(ctx, tx, awards, messages)
	})
	if err != nil {
		return scoresync.Batch{}, fmt.Errorf("store a submission: %w", err)
	}
	return row.batch(), nil
}

// insert stores new awards and messages. Either may be empty.
func (l *Ledger) insert(ctx context.Context, tx bun.Tx, awards []scoresync.Award, messages []outbox.Message) error {
	if len(awards) > 0 {
		if _, err := tx.NewInsert().Model(newAwardRows(awards)).ExcludeColumn("seq").Returning("NULL").Exec(ctx); err != nil {
			return err
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return l.cfg.Enqueue(ctx, tx.Tx, messages...)
}

// Commit implements scoresync.Ledger.
func (l *Ledger) Commit(ctx context.Context, change scoresync.Change) error {
	err := l.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if err := commitStart(ctx, tx, change); err != nil {
			return err
		}
		if change.Forget != 0 {
			if err := forget(ctx, tx, change.Forget); err != nil {
				return err
			}
		}
		if err := commitTerm(ctx, tx, change); err != nil {
			return err
		}
		patrols := change.Patrols
		if change.Patrol != nil {
			patrols = append([]scoresync.PatrolState{*change.Patrol}, patrols...)
		}
		for _, patrol := range patrols {
			if err := replaceVersion(ctx, tx, newPatrolRow(patrol), patrol.Version); err != nil {
				return err
			}
		}
		for awardID, note := range change.Notes {
			if err := expect(1)(tx.ExecContext(ctx, "UPDATE score_awards SET note = ? WHERE id = ? AND note = ?", note.To, awardID, note.From)); err != nil {
				return err
			}
		}
		for awards := range slices.Chunk(change.Awards, chunk) {
			if err := replaceAwards(ctx, tx, awards, change.SkippedRevisions); err != nil {
				return err
			}
		}
		for awardID, undo := range change.Undos {
			if err := setUndo(ctx, tx, awardID, undo); err != nil {
				return err
			}
		}
		if !change.RestoredAt.IsZero() {
			if _, err := tx.ExecContext(ctx, "INSERT INTO score_restores (restored_at) VALUES (?)", change.RestoredAt.UnixMicro()); err != nil {
				return err
			}
		}
		if change.Batch != nil {
			if _, err := tx.NewInsert().Model(newBatchRow(*change.Batch)).Returning("NULL").Exec(ctx); err != nil {
				return err
			}
		}
		return l.insert(ctx, tx, change.Added, change.Messages)
	})
	if err != nil {
		return fmt.Errorf("change the ledger: %w", err)
	}
	return nil
}

// replaceVersion stores a row in place of the one whose version is one lower. Version 0 is no row.
func replaceVersion(ctx context.Context, tx bun.Tx, row any, version int64) error {
	if version == 1 {
		return expect(1)(tx.NewInsert().Model(row).On("CONFLICT DO NOTHING").Returning("NULL").Exec(ctx))
	}
	return expect(1)(tx.NewUpdate().Model(row).WherePK().Where("version = ?", version-1).Exec(ctx))
}

func replaceAwards(ctx context.Context, tx bun.Tx, awards []scoresync.Award, skipped int64) error {
	return expect(len(awards))(tx.NewUpdate().Model(newAwardRows(awards)).
		ExcludeColumn("seq", "batch_id", "section_id", "patrol_id", "note", "created_at", "made_at", "undoable", "correction", "undoes", "helper_id", "resets", "seen_in_osm").
		ExcludeColumn(undoColumnNames()...).
		Bulk().Where("award.revision = _data.revision - 1 - ?", skipped).Exec(ctx))
}

func setUndo(ctx context.Context, tx bun.Tx, awardID string, undo scoresync.Undo) error {
	row := &awardRow{ID: awardID, undoColumns: newUndoColumns(undo)}
	return expect(1)(tx.NewUpdate().Model(row).Column(undoColumnNames()...).WherePK().
		Where("undo_id = '' OR undo_id = ? AND undo_waiting <> ?", undo.ID, undo.Waiting).Exec(ctx))
}

func undoColumnNames() []string {
	return []string{"undo_id", "undo_user_id", "undo_user_name", "undo_made_at", "undo_first_attempt_at", "undo_below_zero", "undo_waiting"}
}

// expect turns a statement that changed fewer than n rows into ErrStale.
func expect(n int) func(sql.Result, error) error {
	return func(res sql.Result, err error) error {
		if err != nil {
			return err
		}
		changed, err := res.RowsAffected()
		if err == nil && changed != int64(n) {
			return scoresync.ErrStale
		}
		return err
	}
}
