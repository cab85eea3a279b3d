package scores

import (
	"context"
	"encoding/json"
	"time"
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
	// AgainUntil is set if the scores are hidden again once the reveal ends at Until.
	AgainUntil time.Time `json:"againUntil,omitzero"`
	// Results are the scores as they stood when the reveal began, in name order, or nil before that.
	Results []Patrol `json:"results,omitempty"`
	// Tonight says that Results are tonight's points.
	Tonight bool `json:"tonight,omitempty"`
	// Revealed counts the places that have been shown, from the last. Equal scores are one place.
	Revealed int `json:"revealed,omitempty"`
	// Saved is set if the reveal is of saved standings.
	Saved *SavedResults `json:"saved,omitempty"`
}

// SavedResults are a copy of saved standings, in name order.
type SavedResults struct {
	ID      string   `json:"id"`
	Name    string   `json:"name"`
	Results []Patrol `json:"results"`
}

// Title returns the heading of a board while the scores are hidden.
func (h Hiding) Title() string {
	if h.Saved != nil {
		return h.SectionName + ": " + h.Saved.Name
	}
	return h.SectionName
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
		d.Hiding = Hiding{Until: d.Hiding.AgainUntil, SectionName: d.Hiding.SectionName}
	}
	if !now.Before(d.Hiding.Until) {
		d.Hiding = Hiding{}
	}
	return d, err
}

// ChangeDisplay stores what change makes of a section's display, unless it fails.
func (s *SettingsStore) ChangeDisplay(ctx context.Context, scope Scope, change func(*Display) error) (Display, error) {
	_, d, err := s.edit(ctx, scope, func(_ *Settings, d *Display) error { return change(d) })
	return d, err
}

// DeleteEndedDisplays removes what is left of the displays that have ended by themselves.
func (s *SettingsStore) DeleteEndedDisplays(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, "UPDATE patrolsync_section_settings SET display = '{}', display_until = 0 WHERE display_until BETWEEN 1 AND ?", time.Now().UnixMicro())
	return err
}
