package board

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Board is one paired scoreboard. It belongs to its home sections, whose
// leaders manage it. The leaders of its guest sections manage only their own nights.
type Board struct {
	ID string
	// UserID is the leader who paired it, or who last made their game teams its usual section. See [Board.PassTo].
	UserID int64
	Name   string
	// SectionID is what it shows outside its schedule, if anything. 0 is the game teams of UserID.
	SectionID *int64
	Schedule  Schedule
	Timer     Timer
	extras
	// Version rises with each change to the fields above.
	Version int64

	// Waiting is true from a leader's approval until the board fetches its token.
	Waiting bool
	// LastSeenAt is zero for a board that has never called.
	LastSeenAt time.Time
	// Online is true while it has a socket on any replica.
	Online bool
}

// extras is the part of a board that is stored as one JSON value.
type extras struct {
	// PairedBy is the leader who paired it, or 0 if that is UserID. Their name is stored only with their login.
	PairedBy int64 `json:"pairer,omitempty"`
	// Adapter asks for replies in the form that the OSM Device Adapter's client needs.
	Adapter bool `json:"adapter,omitempty"`
	// Unconfirmed is set from a restore until a manager confirms the board. Meanwhile it gets no scores.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// ScoresHidden is set while the last scores that the board fetched were hidden ones, with none revealed.
	ScoresHidden bool `json:"scoresHidden,omitempty"`
	// Guests are the sections that have accepted an invitation.
	Guests     []int64    `json:"guests,omitempty"`
	Invitation Invitation `json:"invitation,omitzero"`
	// Displaced are the sections whose place game teams have taken, or that were the last
	// on a board which is now bare. They stay home sections meanwhile.
	Displaced []int64 `json:"displaced,omitempty"`
	// AddedBy is the leader who put each section on the board. Their login is kept, and is tried first.
	AddedBy  map[int64]int64 `json:"addedBy,omitempty"`
	Override Override        `json:"override,omitzero"`
}

// Target is what a board shows at some time.
type Target struct {
	scores.Scope
	// Guest is the guest section that this was put on the board for, or 0 if a manager chose it.
	Guest int64 `json:"guest,omitempty"`
}

// Override is shown in place of everything else, until a time.
type Override struct {
	Target
	Until time.Time `json:"until"`
}

// Usual returns what the board shows outside its schedule, or nil.
func (b Board) Usual() *Target {
	if b.SectionID == nil {
		return nil
	}
	return &Target{Scope: scores.ScopeOf(b.UserID, *b.SectionID)}
}

// Showing returns what the board shows at an instant, or nil, and when that may
// next change, or the zero time. now must be in the schedule's zone.
func (b Board) Showing(now time.Time) (_ *Target, until time.Time) {
	if now.Before(b.Override.Until) {
		return new(b.Override.Target), b.Override.Until
	}
	Night, until := b.Schedule.At(now)
	if Night != nil {
		return new(Night.Target()), until
	}
	return b.Usual(), until
}

// Pairer returns the leader who paired the board.
func (b Board) Pairer() int64 { return cmp.Or(b.PairedBy, b.UserID) }

// ReaderOf returns the leader whose login is kept for a target, and is tried first.
func (b Board) ReaderOf(t Target) int64 { return cmp.Or(t.OwnerID, b.AddedBy[t.SectionID], b.UserID) }

// Targets returns everything that the board shows at some time.
func (b Board) Targets() (all []Target) {
	if usual := b.Usual(); usual != nil {
		all = append(all, *usual)
	}
	for _, n := range b.Schedule {
		all = append(all, n.Target())
	}
	if !b.Override.Until.IsZero() {
		all = append(all, b.Override.Target)
	}
	return all
}

// ShowsTeamsOf reports whether the board shows a leader's game teams at some time.
func (b Board) ShowsTeamsOf(userID int64) bool {
	return slices.ContainsFunc(b.Targets(), func(t Target) bool { return t.OwnerID == userID })
}

// Bare reports whether managers have left nothing on the board, but perhaps an override.
func (b Board) Bare() bool {
	return b.SectionID == nil && !slices.ContainsFunc(b.Schedule, func(n Night) bool { return n.Guest == 0 })
}

// Homes returns the home sections.
func (b Board) Homes() []int64 {
	ids := slices.Clone(b.Displaced)
	for _, t := range b.Targets() {
		if t.Guest == 0 && t.SectionID != scores.GameTeams {
			ids = append(ids, t.SectionID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// LastingHomes returns the home sections that there will be once the override has ended.
func (b Board) LastingHomes() []int64 {
	b.Override = Override{}
	return b.Homes()
}

// Sections returns the home sections, and then the guest ones.
func (b Board) Sections() []int64 { return append(b.Homes(), b.Guests...) }

// Tidy drops what no longer applies. It follows every edit, and also every read, since time passes.
func (b *Board) Tidy(now time.Time) {
	if !now.Before(b.Override.Until) {
		b.Override = Override{}
	}
	if end := b.Timer.Until; !end.IsZero() && !now.Before(end) {
		b.Timer = b.Timer.After(reset, 0, end)
	}
	if !now.Before(b.Invitation.ExpiresAt) {
		b.Invitation = Invitation{}
	}
	if !b.Bare() && !slices.ContainsFunc(b.Targets(), func(t Target) bool { return t.SectionID == scores.GameTeams && t.Guest == 0 }) {
		b.Displaced = nil
	}
	// A guest section that a manager has chosen as the board's usual one is at home from then on.
	homes := b.Homes()
	b.Guests = slices.DeleteFunc(b.Guests, func(id int64) bool { return slices.Contains(homes, id) })
	for i, n := range b.Schedule {
		if !slices.Contains(b.Guests, n.Guest) {
			b.Schedule[i].Guest = 0
		}
	}
	if !slices.Contains(b.Guests, b.Override.Guest) {
		b.Override.Guest = 0
	}
	sections := b.Sections()
	maps.DeleteFunc(b.AddedBy, func(id, _ int64) bool { return !slices.Contains(sections, id) })
}

// Drop takes the matching targets off the board.
func (b *Board) Drop(matches func(Target) bool) {
	b.Schedule = slices.DeleteFunc(b.Schedule, func(n Night) bool { return matches(n.Target()) })
	if matches(b.Override.Target) {
		b.Override = Override{}
	}
	if usual := b.Usual(); usual != nil && matches(*usual) {
		if b.SectionID = nil; len(b.Displaced) > 0 {
			b.SectionID = new(b.Displaced[0])
		}
	}
}

// DropGuest ends a section's stay as a guest, and its nights with it.
func (b *Board) DropGuest(sectionID int64) {
	if slices.Contains(b.Guests, sectionID) {
		b.Drop(func(t Target) bool { return t.Guest == sectionID })
		b.Guests = slices.DeleteFunc(b.Guests, func(id int64) bool { return id == sectionID })
	}
}

// NoteAdded records the leader who put a section on the board.
func (b *Board) NoteAdded(sectionID, userID int64) {
	if b.AddedBy == nil {
		b.AddedBy = map[int64]int64{}
	}
	b.AddedBy[sectionID] = userID
}

// PassTo changes UserID. That also stands for who paired the board and who added
// each section, wherever those are not recorded, so they are recorded first.
func (b *Board) PassTo(userID int64) {
	for _, id := range b.Homes() {
		b.NoteAdded(id, cmp.Or(b.AddedBy[id], b.UserID))
	}
	b.PairedBy, b.UserID = b.Pairer(), userID
}
