// Package sqlcreds is a credentials.Store on Postgres or SQLite.
package sqlcreds

import (
	"context"
	"database/sql"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/sqldb"
)

//go:embed migrations
var migrations embed.FS

var schema = sqldb.Schema{Name: "credentials", Files: migrations}

// Migrate creates or updates the table. Several processes may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error { return schema.Migrate(ctx, db) }

// Store is safe for concurrent use.
type Store struct{ db *bun.DB }

var _ credentials.Store = (*Store)(nil)

// New returns a store on a migrated database.
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	if err := schema.Require(ctx, db); err != nil {
		return nil, err
	}
	wrapped, err := sqldb.Wrap(ctx, db)
	if err != nil {
		return nil, err
	}
	return &Store{wrapped}, nil
}

type row struct {
	bun.BaseModel `bun:"table:patrolsync_credentials"`

	UserID    int64 `bun:",pk"`
	Version   int64
	Sealed    []byte
	Revoked   bool
	Profile   string
	ProfileAt int64
	UsedAt    int64
}

func (r row) record() (credentials.Record, error) {
	record := credentials.Record{
		Account: credentials.Account{Revoked: r.Revoked, ReadAt: time.UnixMicro(r.ProfileAt), UsedAt: time.UnixMicro(r.UsedAt)},
		Version: r.Version,
		Sealed:  r.Sealed,
	}
	if err := json.Unmarshal([]byte(r.Profile), &record.Profile); err != nil {
		return credentials.Record{}, fmt.Errorf("decode the profile of user %d: %w", r.UserID, err)
	}
	// The user's id comes from the row's key and not its JSON, so that tokens copied
	// from another row fail to decrypt.
	record.UserID = r.UserID
	return record, nil
}

// Get implements credentials.Store.
func (s *Store) Get(ctx context.Context, userID int64) (credentials.Record, error) {
	r := row{UserID: userID}
	err := s.db.NewSelect().Model(&r).WherePK().Scan(ctx)
	if errors.Is(err, sql.ErrNoRows) {
		err = credentials.ErrNotFound
	}
	if err != nil {
		return credentials.Record{}, err
	}
	return r.record()
}

// Put implements credentials.Store.
func (s *Store) Put(ctx context.Context, record credentials.Record, oldVersion int64) (bool, error) {
	profile, err := json.Marshal(record.Profile)
	if err != nil {
		return false, err
	}
	r := &row{
		UserID: record.UserID, Version: record.Version, Sealed: record.Sealed, Revoked: record.Revoked,
		Profile: string(profile), ProfileAt: record.ReadAt.UnixMicro(), UsedAt: record.UsedAt.UnixMicro(),
	}
	if oldVersion == 0 {
		return sqldb.Changed(s.db.NewInsert().Model(r).On("CONFLICT (user_id) DO NOTHING").Exec(ctx))
	}
	return sqldb.Changed(s.db.NewUpdate().Model(r).WherePK().Where("version = ?", oldVersion).Exec(ctx))
}

// Delete implements credentials.Store.
func (s *Store) Delete(ctx context.Context, userID, version int64) (bool, error) {
	return sqldb.Changed(s.db.NewDelete().Model(&row{UserID: userID}).WherePK().Where("version = ?", version).Exec(ctx))
}

// List implements credentials.Store.
func (s *Store) List(ctx context.Context, afterUserID int64, limit int) ([]credentials.Record, error) {
	var rows []row
	if err := s.db.NewSelect().Model(&rows).Where("user_id > ?", afterUserID).Order("user_id").Limit(int64(limit)).Scan(ctx); err != nil {
		return nil, err
	}
	records := make([]credentials.Record, len(rows))
	for i, r := range rows {
		var err error
		if records[i], err = r.record(); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// CountActive implements credentials.Store.
func (s *Store) CountActive(ctx context.Context) (int, error) {
	var n int
	err := s.db.QueryRowContext(ctx, "SELECT count(*) FROM patrolsync_credentials WHERE NOT revoked").Scan(&n)
	return n, err
}
