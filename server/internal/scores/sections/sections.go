// Package sections keeps how a section is shown, which its leaders share, and
// knows a leader's game teams as section 0.
package sections

import (
	"context"
	"database/sql"
	"embed"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push/bus"
)

// Find returns one of a leader's sections, their game teams included.
func Find(account credentials.Account, sectionID int64) (osmclient.Section, bool) {
	if sectionID == bus.GameTeams {
		return osmclient.Section{Name: "Game teams"}, true
	}
	return account.Section(sectionID)
}

// Forbidden is the reply about a section that is not the caller's.
func Forbidden() error {
	return httpapi.Errorf(http.StatusForbidden, "forbidden", "This section is not one of yours in OSM. If that has just changed, sign in again.")
}

// Check returns Forbidden unless every one of the sections is the leader's.
func Check(account credentials.Account, sectionIDs ...int64) error {
	for _, id := range sectionIDs {
		if _, ok := Find(account, id); !ok {
			return Forbidden()
		}
	}
	return nil
}

// Color is one of the colours that an LED panel can tell apart.
type Color string

// Schema implements huma.SchemaProvider.
func (Color) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Enum: []any{"red", "green", "blue", "yellow", "cyan", "magenta", "orange", "white"}}
}

// Settings says how a section is shown.
type Settings struct {
	PatrolColors     map[string]Color `json:"patrolColors" doc:"By patrol id. A patrol may have none."`
	ShowBetweenTerms bool             `json:"showBetweenTerms" doc:"Whether boards show the last term's scores in the holidays."`
}

//go:embed migrations
var migrations embed.FS

// Migrate creates or updates the table.
func Migrate(ctx context.Context, db *sql.DB) error {
	return sqldb.Schema{Name: "sections", Files: migrations}.Migrate(ctx, db)
}

// Store is safe for concurrent use. A nil one can be registered, to describe the routes.
type Store struct {
	db     *bun.DB
	events *bus.Bus
}

// New returns a store on a migrated database.
func New(ctx context.Context, pool *sql.DB, events *bus.Bus) (*Store, error) {
	db, err := sqldb.Wrap(ctx, pool)
	return &Store{db: db, events: events}, err
}

// Get returns a section's settings, or the defaults.
func (s *Store) Get(ctx context.Context, scope bus.Scope) (Settings, error) {
	return scan(s.db.QueryRowContext(ctx,
		"SELECT settings FROM patrolsync_section_settings WHERE section_id = ? AND owner_id = ?", scope.SectionID, scope.OwnerID))
}

// Update changes a section's settings within the caller's transaction. The caller announces the change.
func Update(ctx context.Context, tx bun.Tx, scope bus.Scope, change func(*Settings)) (Settings, error) {
	// The update that changes nothing locks the row.
	settings, err := scan(tx.QueryRowContext(ctx, `
		INSERT INTO patrolsync_section_settings (section_id, owner_id, settings) VALUES (?, ?, '{}')
		ON CONFLICT (section_id, owner_id) DO UPDATE SET owner_id = excluded.owner_id RETURNING settings`, scope.SectionID, scope.OwnerID))
	if err != nil {
		return settings, err
	}
	change(&settings)
	stored, err := json.Marshal(settings)
	if err == nil {
		_, err = tx.ExecContext(ctx, "UPDATE patrolsync_section_settings SET settings = ? WHERE section_id = ? AND owner_id = ?",
			string(stored), scope.SectionID, scope.OwnerID)
	}
	return settings, err
}

func scan(row *sql.Row) (Settings, error) {
	settings, stored := Settings{PatrolColors: map[string]Color{}}, []byte("{}")
	if err := row.Scan(&stored); err != nil && !errors.Is(err, sql.ErrNoRows) {
		return settings, err
	}
	err := json.Unmarshal(stored, &settings)
	return settings, err
}
