package scores

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/uptrace/bun"
)

// Display is how a section's boards and links depart, for a time, from showing its totals. The zero value shows them.
type Display struct {
	// TonightUntil is set while tonight's points take the place of the totals.
	TonightUntil time.Time `json:"tonightUntil,omitzero"`
	Hiding       Hiding    `json:"hiding,omitzero"`
}

// Hiding keeps the scores back. It has all that a board's reply needs meanwhile,
// so that no award or read of OSM can have any effect on that reply.
type Hiding struct {
	Until       time.Time `json:"until"`
	SectionName string    `json:"sectionName"`
	// Results are the scores as they stood when the reveal began, in name order, or nil before that.
	Results []Patrol `json:"results,omitempty"`
	// Tonight says that Results are tonight's points.
	Tonight bool `json:"tonight,omitempty"`
	// Revealed counts the places that have been shown, from the last. Equal scores are one place.
	Revealed int `json:"revealed,omitempty"`
}

// Tonight reports whether tonight's points take the place of the totals.
func (d Display) Tonight() bool { return !d.TonightUntil.IsZero() }

// Hidden reports whether the scores are hidden, which they are until the end of a reveal.
func (d Display) Hidden() bool { return !d.Hiding.Until.IsZero() }

// decodeDisplay leaves out what has ended.
func decodeDisplay(stored []byte) (d Display, err error) {
	err = json.Unmarshal(stored, &d)
	now := time.Now()
	if !now.Before(d.TonightUntil) {
		d.TonightUntil = time.Time{}
	}
	if !now.Before(d.Hiding.Until) {
		d.Hiding = Hiding{}
	}
	return d, err
}

// GetWithDisplay is Get that also returns the section's display, from the same query.
func (s *SettingsStore) GetWithDisplay(ctx context.Context, scope Scope) (Settings, Display, error) {
	settings, storedSettings, storedDisplay := Settings{PatrolColors: map[string]Color{}}, []byte("{}"), []byte("{}")
	err := s.db.QueryRowContext(ctx, "SELECT settings, display FROM patrolsync_section_settings WHERE section_id = ? AND owner_id = ?",
		scope.SectionID, scope.OwnerID).Scan(&storedSettings, &storedDisplay)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return settings, Display{}, err
	}
	display, err := decodeDisplay(storedDisplay)
	return settings, display, errors.Join(err, json.Unmarshal(storedSettings, &settings))
}

// ChangeDisplay stores what change makes of a section's display, unless it fails. Changes to one section take turns.
func (s *SettingsStore) ChangeDisplay(ctx context.Context, scope Scope, change func(*Display) error) (d Display, err error) {
	err = s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) (err error) {
		var stored []byte
		// The update that changes nothing locks the row.
		if err = tx.QueryRowContext(ctx, `
			INSERT INTO patrolsync_section_settings (section_id, owner_id, settings) VALUES (?, ?, '{}')
			ON CONFLICT (section_id, owner_id) DO UPDATE SET owner_id = excluded.owner_id RETURNING display`, scope.SectionID, scope.OwnerID).Scan(&stored); err != nil {
			return err
		}
		if d, err = decodeDisplay(stored); err != nil {
			return err
		}
		if err = change(&d); err != nil {
			return err
		}
		if stored, err = json.Marshal(d); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, "UPDATE patrolsync_section_settings SET display = ?, display_until = ? WHERE section_id = ? AND owner_id = ?",
			string(stored), max(0, d.TonightUntil.UnixMicro(), d.Hiding.Until.UnixMicro()), scope.SectionID, scope.OwnerID)
		return err
	})
	if err == nil {
		s.changed(scope)
	}
	return d, err
}

// DeleteEndedDisplays removes what is left of the displays that have ended by themselves.
func (s *SettingsStore) DeleteEndedDisplays(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, "UPDATE patrolsync_section_settings SET display = '{}', display_until = 0 WHERE display_until BETWEEN 1 AND ?", time.Now().UnixMicro())
	return err
}
