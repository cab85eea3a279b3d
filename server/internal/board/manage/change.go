package manage

import (
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// longestOverride is how long showNow lasts outside any meeting night.
const longestOverride = 3 * time.Hour

// ScoreboardChange changes what it names, and leaves the rest. Sending it twice is the same as once.
type ScoreboardChange struct {
	Name      *string      `json:"name,omitempty" doc:"1 to 60 characters." example:"Main hall"`
	SectionID *int64       `json:"sectionId,omitempty" doc:"0 is the caller's game teams." example:"9001"`
	Schedule  []board.Slot `json:"schedule,omitempty" maxItems:"50" doc:"The whole schedule, with no overlaps. An empty one clears it, but for the nights of guest sections that are not the caller's. addNights and removeNights cannot erase a night that the caller has not seen."`

	RemoveNights []board.Slot `json:"removeNights,omitempty" maxItems:"50" doc:"Done before addNights. Without revision, a night that has already gone is ignored."`
	AddNights    []board.Slot `json:"addNights,omitempty" maxItems:"50" doc:"A night that is already there is ignored."`
	ShowNow      *int64       `json:"showNow,omitempty" doc:"A section to show at once. That ends with the night that is under way, or with a night of the caller's that starts within 3 hours. Otherwise it ends after 3 hours, or when another section's night begins." example:"0"`
	EndShowNow   bool         `json:"endShowNow,omitempty" doc:"Ends that early."`
	Adapter      *bool        `json:"adapter,omitempty" doc:"Whether replies are in the form that the OSM Device Adapter's client needs."`
	Invite       *bool        `json:"invite,omitempty" doc:"True makes an invitation, unless one is open. It works once, for 7 days, while its sender manages the board. False withdraws it."`
	Confirm      bool         `json:"confirm,omitempty" doc:"Lets a board that is unconfirmed show scores again."`
	RemoveGuest  int64        `json:"removeGuest,omitempty" doc:"A guest section to take off the board, with its nights." example:"9002"`
	Revision     string       `json:"revision,omitempty" doc:"The board's revision as the caller last saw it. A change of name, sectionId, showNow or a night that another leader has changed since gets a 409."`
}

// apply makes the change as a leader. now must be in the schedule's zone.
func (c ScoreboardChange) apply(b *board.Board, a access, now time.Time) error {
	if !a.manages && (c.Name != nil || c.SectionID != nil || c.Adapter != nil || c.Invite != nil || c.RemoveGuest != 0 || c.Confirm) {
		return forbidden("You are a guest on this board, so you can change only your own nights.")
	}
	homes, usual, nights := b.LastingHomes(), b.Usual(), slices.Clone(b.Schedule)
	if err := c.applySettings(b, a, now); err != nil {
		return err
	}
	if err := c.applyNights(b, a); err != nil {
		return err
	}
	if b.Bare() {
		// Otherwise the leader who took off its last night would lose the board, and nobody might be left to manage it.
		b.Displaced = homes
	} else if addedGameTeams(b, usual, nights) {
		remaining := b.LastingHomes()
		b.Displaced = append(b.Displaced, slices.DeleteFunc(homes, func(id int64) bool { return slices.Contains(remaining, id) })...)
	}
	return c.applyOverride(b, a, now)
}

// addedGameTeams reports whether a manager has put game teams in a new place on the board, even if they were in another already.
func addedGameTeams(b *board.Board, usual *board.Target, nights board.Schedule) bool {
	if now := b.Usual(); now != nil && now.SectionID == scores.GameTeams && (usual == nil || *now != *usual) {
		return true
	}
	return slices.ContainsFunc(b.Schedule, func(n board.Night) bool {
		return n.SectionID == scores.GameTeams && n.Guest == 0 && !slices.Contains(nights, n)
	})
}

func (c ScoreboardChange) applySettings(b *board.Board, a access, now time.Time) (err error) {
	if c.Name != nil {
		if b.Name, err = httpapi.Name("name", *c.Name); err != nil {
			return err
		}
	}
	if c.SectionID != nil && (b.Usual() == nil || b.Usual().Scope != scores.ScopeOf(a.UserID, *c.SectionID)) {
		if _, err := a.choose(b, *c.SectionID); err != nil {
			return httpapi.About("sectionId", err)
		}
		if *c.SectionID == scores.GameTeams {
			b.PassTo(a.UserID)
		}
		b.SectionID = c.SectionID
	}
	if c.Adapter != nil {
		b.Adapter = *c.Adapter
	}
	if c.Confirm {
		b.Unconfirmed = false
	}
	if c.Invite != nil {
		invite(b, *c.Invite, a, now)
	}
	b.DropGuest(c.RemoveGuest)
	return nil
}

func (c ScoreboardChange) applyNights(b *board.Board, a access) error {
	var remove []board.Slot
	for i, slot := range c.RemoveNights {
		slot, err := slot.Clean(fmt.Sprintf("removeNights[%d]", i))
		if err != nil {
			return err
		}
		remove = append(remove, slot)
	}
	for _, n := range b.Schedule {
		if slices.Contains(remove, n.Slot) && !a.mayChange(n.Target()) {
			return httpapi.About("removeNights", forbidden("%s is for %s, so you cannot change it.", n.Words(), a.name(n.Target().Scope)))
		}
	}
	b.Schedule = slices.DeleteFunc(b.Schedule, func(n board.Night) bool { return slices.Contains(remove, n.Slot) })
	if c.Schedule != nil {
		if err := replaceNights(b, a, c.Schedule); err != nil {
			return err
		}
	}
	add, err := board.CleanSlots("addNights", c.AddNights)
	for i := 0; i < len(add) && err == nil; i++ {
		err = httpapi.About(fmt.Sprintf("addNights[%d]", i), addNight(b, a, add[i]))
	}
	return err
}

// replaceNights makes the schedule the one that was sent. A night that is in
// both stays as it is, and so keeps showing the same leader's game teams.
func replaceNights(b *board.Board, a access, sent []board.Slot) error {
	slots, err := board.CleanSlots("schedule", sent)
	if err != nil {
		return err
	}
	b.Schedule = slices.DeleteFunc(b.Schedule, func(n board.Night) bool {
		return !slices.Contains(slots, n.Slot) && (a.owns(n.Target()) || a.manages && n.Guest == 0)
	})
	for i, slot := range slots {
		if !slices.ContainsFunc(b.Schedule, func(n board.Night) bool { return n.Slot == slot }) {
			if err := addNight(b, a, slot); err != nil {
				return httpapi.About(fmt.Sprintf("schedule[%d]", i), err)
			}
		}
	}
	slices.SortStableFunc(b.Schedule, func(x, y board.Night) int { return slices.Index(slots, x.Slot) - slices.Index(slots, y.Slot) })
	return nil
}

func addNight(b *board.Board, a access, slot board.Slot) error {
	t, err := a.choose(b, slot.SectionID)
	if err != nil {
		return err
	}
	added := board.Night{Slot: slot, OwnerID: t.OwnerID, Guest: t.Guest}
	for _, n := range b.Schedule {
		if n.Slot == slot && n.OwnerID == t.OwnerID {
			return nil
		}
		if n.Overlaps(slot) {
			return httpapi.Invalid("%s overlaps %s, which is for %s. Choose another time.", slot.Words(), n.Words(), a.name(n.Target().Scope))
		}
	}
	if len(b.Schedule) >= board.MaxNights {
		return httpapi.Invalid("A board has room for %d meeting nights. Remove one first.", board.MaxNights)
	}
	b.Schedule = append(b.Schedule, added)
	return nil
}

func (c ScoreboardChange) applyOverride(b *board.Board, a access, now time.Time) error {
	overridden := !b.Override.Until.IsZero()
	if c.ShowNow == nil && (!c.EndShowNow || !overridden) {
		return nil
	}
	tonight, next := b.Schedule.At(now)
	if current, _ := b.Showing(now); (overridden || tonight != nil) && !a.mayChange(*current) {
		return httpapi.About("showNow", forbidden("The board is showing %s now, so you cannot change it.", a.name(current.Scope)))
	}
	if c.ShowNow == nil {
		b.Override = board.Override{}
		return nil
	}
	t, err := a.choose(b, *c.ShowNow)
	if err != nil || overridden && t == b.Override.Target {
		return httpapi.About("showNow", err)
	}
	until := now.Add(longestOverride).Truncate(time.Second)
	if tonight != nil {
		until = next
	} else if !next.IsZero() && next.Before(until) {
		// A leader who sets up shortly before their own night means it for that night. Another's begins on time.
		until = next
		if coming, end := b.Schedule.At(next); coming != nil && a.owns(coming.Target()) {
			until = end
		}
	}
	b.Override = board.Override{Target: t, Until: until}
	return nil
}
