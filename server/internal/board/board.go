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
	// UserID is the leader who paired it, or who last took it over. See [Board.passTo].
	UserID int64
	Name   string
	// SectionID is what it shows outside its schedule, if anything. 0 is the game teams of UserID.
	SectionID *int64
	Schedule  schedule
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
	// Guests are the sections that have accepted an invitation.
	Guests     []int64    `json:"guests,omitempty"`
	Invitation invitation `json:"invitation,omitzero"`
	// Displaced are the sections whose place game teams have taken, or that were the last
	// on a board which is now bare. They stay home sections meanwhile.
	Displaced []int64 `json:"displaced,omitempty"`
	// AddedBy is the leader who put each section on the board. Their login is kept, and is tried first.
	AddedBy  map[int64]int64 `json:"addedBy,omitempty"`
	Override override        `json:"override,omitzero"`
}

// target is what a board shows at some time.
type target struct {
	scores.Scope
	// Guest is the guest section that this was put on the board for, or 0 if a manager chose it.
	Guest int64 `json:"guest,omitempty"`
}

// override is shown in place of everything else, until a time.
type override struct {
	target
	Until time.Time `json:"until"`
}

// usual returns what the board shows outside its schedule, or nil.
func (b Board) usual() *target {
	if b.SectionID == nil {
		return nil
	}
	return &target{Scope: scores.ScopeOf(b.UserID, *b.SectionID)}
}

// showing returns what the board shows at an instant, or nil, and when that may
// next change, or the zero time. now must be in the schedule's zone.
func (b Board) showing(now time.Time) (_ *target, until time.Time) {
	if now.Before(b.Override.Until) {
		return new(b.Override.target), b.Override.Until
	}
	night, until := b.Schedule.at(now)
	if night != nil {
		return new(night.target()), until
	}
	return b.usual(), until
}

// pairer returns the leader who paired the board.
func (b Board) pairer() int64 { return cmp.Or(b.PairedBy, b.UserID) }

// readerOf returns the leader whose login is kept for a target, and is tried first.
func (b Board) readerOf(t target) int64 { return cmp.Or(t.OwnerID, b.AddedBy[t.SectionID], b.UserID) }

// targets returns everything that the board shows at some time.
func (b Board) targets() (all []target) {
	if usual := b.usual(); usual != nil {
		all = append(all, *usual)
	}
	for _, n := range b.Schedule {
		all = append(all, n.target())
	}
	if !b.Override.Until.IsZero() {
		all = append(all, b.Override.target)
	}
	return all
}

func (b Board) showsTeamsOf(userID int64) bool {
	return slices.ContainsFunc(b.targets(), func(t target) bool { return t.OwnerID == userID })
}

// bare reports whether managers have left nothing on the board, but perhaps an override.
func (b Board) bare() bool {
	return b.SectionID == nil && !slices.ContainsFunc(b.Schedule, func(n night) bool { return n.Guest == 0 })
}

// homes returns the home sections.
func (b Board) homes() []int64 {
	ids := slices.Clone(b.Displaced)
	for _, t := range b.targets() {
		if t.Guest == 0 && t.SectionID != scores.GameTeams {
			ids = append(ids, t.SectionID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// lastingHomes returns the home sections that there will be once the override has ended.
func (b Board) lastingHomes() []int64 {
	b.Override = override{}
	return b.homes()
}

// sections returns the home sections, and then the guest ones.
func (b Board) sections() []int64 { return append(b.homes(), b.Guests...) }

// tidy drops what no longer applies. It follows every edit, and also every
// read, since time passes and the first release's replicas edit without it.
func (b *Board) tidy(now time.Time) {
	if !now.Before(b.Override.Until) {
		b.Override = override{}
	}
	if !now.Before(b.Invitation.ExpiresAt) {
		b.Invitation = invitation{}
	}
	if !b.bare() && !slices.ContainsFunc(b.targets(), func(t target) bool { return t.SectionID == scores.GameTeams && t.Guest == 0 }) {
		b.Displaced = nil
	}
	// A guest section that a manager has chosen as the board's usual one is at home from then on.
	homes := b.homes()
	b.Guests = slices.DeleteFunc(b.Guests, func(id int64) bool { return slices.Contains(homes, id) })
	for i, n := range b.Schedule {
		if !slices.Contains(b.Guests, n.Guest) {
			b.Schedule[i].Guest = 0
		}
	}
	if !slices.Contains(b.Guests, b.Override.Guest) {
		b.Override.Guest = 0
	}
	sections := b.sections()
	maps.DeleteFunc(b.AddedBy, func(id, _ int64) bool { return !slices.Contains(sections, id) })
}

// drop takes the matching targets off the board.
func (b *Board) drop(matches func(target) bool) {
	b.Schedule = slices.DeleteFunc(b.Schedule, func(n night) bool { return matches(n.target()) })
	if matches(b.Override.target) {
		b.Override = override{}
	}
	if usual := b.usual(); usual != nil && matches(*usual) {
		if b.SectionID = nil; len(b.Displaced) > 0 {
			b.SectionID = new(b.Displaced[0])
		}
	}
}

// dropGuest ends a section's stay as a guest, and its nights with it.
func (b *Board) dropGuest(sectionID int64) {
	if slices.Contains(b.Guests, sectionID) {
		b.drop(func(t target) bool { return t.Guest == sectionID })
		b.Guests = slices.DeleteFunc(b.Guests, func(id int64) bool { return id == sectionID })
	}
}

func (b *Board) noteAdded(sectionID, userID int64) {
	if b.AddedBy == nil {
		b.AddedBy = map[int64]int64{}
	}
	b.AddedBy[sectionID] = userID
}

// passTo changes UserID. That also stands for who paired the board and who added
// each section, wherever those are not recorded, so they are recorded first.
func (b *Board) passTo(userID int64) {
	for _, id := range b.homes() {
		b.noteAdded(id, cmp.Or(b.AddedBy[id], b.UserID))
	}
	b.PairedBy, b.UserID = b.pairer(), userID
}
