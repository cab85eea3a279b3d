package manage

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/board"
)

// revision stands for a board as a leader saw it. Its first part stands for the choices of
// which a board has only one, and each further part for a night.
type revision []string

func digest(values ...any) string {
	sum := sha256.Sum256(fmt.Append(nil, values...))
	return fmt.Sprintf("%x", sum[:8])
}

func revisionOf(b board.Board) revision {
	r := revision{digest(b.Name, b.Usual(), b.Override.Scope)}
	for _, n := range b.Schedule {
		r = append(r, digest(n.Slot))
	}
	return r
}

func (r revision) String() string { return strings.Join(r, ".") }

// applyUnlessOvertaken is apply, but refuses a change to something that another leader has
// changed since the caller's revision. A repeat is not refused, nor is a change to anything else.
func (c ScoreboardChange) applyUnlessOvertaken(b *board.Board, a access, now time.Time) error {
	if c.Revision == "" {
		return c.apply(b, a, now)
	}
	seen, before := revision(strings.Split(c.Revision, ".")), revisionOf(*b)
	if night, ok := c.overtakenNight(*b, seen); ok {
		return overtaken("Another leader has changed or removed %s since you opened this board, so nothing was saved. Check the nights, and try again.", night.Words())
	}
	name, shows := b.Name, "nothing"
	if current, _ := b.Showing(now); current != nil {
		shows = a.name(current.Scope)
	}
	err := c.apply(b, a, now)
	if err == nil && seen[0] != before[0] && revisionOf(*b)[0] != before[0] {
		return overtaken("This board has changed since you opened it: it is called %s and shows %s. Your change was not saved. Try again if you still want it.", name, shows)
	}
	return err
}

// overtakenNight returns a night that the change removes, and that has already gone. That is harmless only if the board
// has the nights that the change adds, and no other new ones: a new one may be the same night, moved by someone else.
func (c ScoreboardChange) overtakenNight(b board.Board, seen revision) (board.Slot, bool) {
	nights := revisionOf(b)[1:]
	missing := func(slot board.Slot) bool { return !slices.Contains(nights, digest(slot)) }
	remove, add := validSlots(c.RemoveNights), validSlots(c.AddNights)
	gone := slices.IndexFunc(remove, missing)
	if gone < 0 {
		return board.Slot{}, false
	}
	unexpected := func(n board.Night) bool {
		return !slices.Contains(seen, digest(n.Slot)) && !slices.Contains(add, n.Slot)
	}
	return remove[gone], slices.ContainsFunc(add, missing) || slices.ContainsFunc(b.Schedule, unexpected)
}

// validSlots returns slots in their clean form. It leaves out a wrong one, which apply refuses.
func validSlots(slots []board.Slot) (valid []board.Slot) {
	for _, slot := range slots {
		if slot, err := slot.Clean(""); err == nil {
			valid = append(valid, slot)
		}
	}
	return valid
}
