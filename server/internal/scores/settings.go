package scores

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// maxColors is the most patrols of one section that can have a colour, or an emblem.
const maxColors = 200

// Color is one of the colours that an LED panel can tell apart.
type Color string

// Settings says how a section is shown.
type Settings struct {
	PatrolColors     map[string]Color  `json:"patrolColors" doc:"By patrol id. A patrol may have none."`
	ShowBetweenTerms bool              `json:"showBetweenTerms" doc:"Whether boards show the last term's scores in the holidays."`
	QuickPoints      []int64           `json:"quickPoints,omitempty" doc:"The app's three buttons for each patrol. Absent means -1, 1 and 5."`
	PatrolEmblems    map[string]string `json:"patrolEmblems,omitempty" doc:"One emoji each, by patrol id. A patrol may have none."`
	ShowReasons      bool              `json:"showReasons,omitempty" doc:"Whether paired boards show each award's note for a moment. Links never do."`
}

func (s Settings) check() error {
	usable := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(s.QuickPoints))), func(points int64) bool {
		return points == 0 || points < -scoresync.MaxPoints || points > scoresync.MaxPoints
	})
	if s.QuickPoints != nil && (len(s.QuickPoints) != 3 || len(usable) != 3) {
		return invalid("quickPoints", "Choose three different amounts from -%d to %[1]d, and not 0.", scoresync.MaxPoints)
	}
	if max(len(s.PatrolColors), len(s.PatrolEmblems)) > maxColors {
		return invalid("", "A section can have colours and emblems for at most %d patrols.", maxColors)
	}
	for key := range s.PatrolColors {
		if id, err := strconv.ParseInt(key, 10, 64); err != nil || id <= 0 || strconv.FormatInt(id, 10) != key {
			return invalid("", "patrolColors must have patrol ids as its keys")
		}
	}
	return nil
}

// SettingsChange replaces the settings that it has, and leaves the others.
type SettingsChange struct {
	PatrolColors     map[string]Color `json:"patrolColors,omitempty" maxProperties:"200" doc:"All the colours, by patrol id."`
	ShowBetweenTerms *bool            `json:"showBetweenTerms,omitempty"`
	QuickPoints      []int64          `json:"quickPoints,omitempty" doc:"Three different amounts from -1000 to 1000, none of them 0."`
	ShowReasons      *bool            `json:"showReasons,omitempty"`
}

//go:embed migrations/*_sections*.sql
var settingsMigrations embed.FS

// SettingsSchema is the tables of sections' settings.
var SettingsSchema = sqldb.Schema{Name: "sections", Files: settingsMigrations}

// SettingsStore keeps how each section is shown, which its leaders share. It is safe for concurrent use.
type SettingsStore struct {
	db      *bun.DB
	changed func(Scope)
}

// NewSettingsStore returns a store on a migrated database. It calls changed after each commit.
func NewSettingsStore(db *bun.DB, changed func(Scope)) *SettingsStore {
	return &SettingsStore{db: db, changed: changed}
}

// Get returns a section's settings, or the defaults.
func (s *SettingsStore) Get(ctx context.Context, scope Scope) (Settings, error) {
	settings, _, err := s.GetWithDisplay(ctx, scope)
	return settings, err
}

// GetWithDisplay is Get that also returns the section's display.
func (s *SettingsStore) GetWithDisplay(ctx context.Context, scope Scope) (Settings, Display, error) {
	return scanShown(s.db.QueryRowContext(ctx,
		"SELECT settings, display FROM patrolsync_section_settings WHERE section_id = ? AND owner_id = ?", scope.SectionID, scope.OwnerID))
}

// Change stores a change to a section's settings, and returns them as they then are.
func (s *SettingsStore) Change(ctx context.Context, scope Scope, change SettingsChange) (Settings, error) {
	return s.update(ctx, scope, func(settings *Settings) {
		if change.PatrolColors != nil {
			settings.PatrolColors = change.PatrolColors
		}
		if change.QuickPoints != nil {
			settings.QuickPoints = change.QuickPoints
		}
		if change.ShowReasons != nil {
			settings.ShowReasons = *change.ShowReasons
		}
		if change.ShowBetweenTerms != nil {
			settings.ShowBetweenTerms = *change.ShowBetweenTerms
		}
	})
}

// Paint gives one patrol a colour, or none if that is empty. It leaves the other
// patrols as they are, so two leaders do not erase each other's choices. Only
// those that have no colour yet take theirs from defaults.
func (s *SettingsStore) Paint(ctx context.Context, scope Scope, patrolID int64, color Color, defaults map[string]Color) (Settings, error) {
	return s.update(ctx, scope, func(settings *Settings) {
		for key, fallback := range defaults {
			settings.PatrolColors[key] = cmp.Or(settings.PatrolColors[key], fallback)
		}
		key := strconv.FormatInt(patrolID, 10)
		if delete(settings.PatrolColors, key); color != "" {
			settings.PatrolColors[key] = color
		}
	})
}

func (s *SettingsStore) update(ctx context.Context, scope Scope, change func(*Settings)) (Settings, error) {
	settings, _, err := s.edit(ctx, scope, func(settings *Settings, _ *Display) error {
		change(settings)
		return settings.check()
	})
	return settings, err
}

// edit stores what change makes of a section's row, unless it fails. Changes to one section take turns.
func (s *SettingsStore) edit(ctx context.Context, scope Scope, change func(*Settings, *Display) error) (settings Settings, d Display, err error) {
	err = s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) (err error) {
		// The update that changes nothing locks the row.
		if settings, d, err = scanShown(tx.QueryRowContext(ctx, `
			INSERT INTO patrolsync_section_settings (section_id, owner_id, settings) VALUES (?, ?, '{}')
			ON CONFLICT (section_id, owner_id) DO UPDATE SET owner_id = excluded.owner_id RETURNING settings, display`, scope.SectionID, scope.OwnerID)); err != nil {
			return err
		}
		if err := change(&settings, &d); err != nil {
			return err
		}
		storedSettings, settingsErr := json.Marshal(settings)
		storedDisplay, displayErr := json.Marshal(d)
		if err := cmp.Or(settingsErr, displayErr); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, "UPDATE patrolsync_section_settings SET settings = ?, display = ?, display_until = ? WHERE section_id = ? AND owner_id = ?",
			string(storedSettings), string(storedDisplay), max(0, d.TonightUntil.UnixMicro(), d.Hiding.Until.UnixMicro(), d.Hiding.AgainUntil.UnixMicro()), scope.SectionID, scope.OwnerID)
		return err
	})
	if err == nil {
		s.changed(scope)
	}
	return settings, d, err
}

func scanShown(row *sql.Row) (Settings, Display, error) {
	settings, storedSettings, storedDisplay := Settings{PatrolColors: map[string]Color{}, PatrolEmblems: map[string]string{}}, []byte("{}"), []byte("{}")
	if err := row.Scan(&storedSettings, &storedDisplay); err != nil && !errors.Is(err, sql.ErrNoRows) {
		return settings, Display{}, err
	}
	display, err := decodeDisplay(storedDisplay)
	err = errors.Join(err, json.Unmarshal(storedSettings, &settings))
	return settings, display, err
}

// ForgetGames deletes the settings of a leader's game teams, and reports whether there were any.
// The teams themselves are in the ledger.
func ForgetGames(ctx context.Context, db *bun.DB, userID int64) (bool, error) {
	return sqldb.Changed(db.ExecContext(ctx, "DELETE FROM patrolsync_section_settings WHERE section_id = 0 AND owner_id = ?", userID))
}

// GameOwners returns the ids of the leaders who have made game teams, each with an empty name.
func GameOwners(ctx context.Context, db *bun.DB) (map[int64]string, error) {
	var owners []int64
	err := db.NewRaw("SELECT owner_id FROM patrolsync_section_settings WHERE section_id = 0").Scan(ctx, &owners)
	names := make(map[int64]string, len(owners))
	for _, userID := range owners {
		names[userID] = ""
	}
	return names, err
}
