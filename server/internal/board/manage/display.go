package manage

import (
	"time"

	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// winnerStays is how long a finished reveal stays up before the live scores return.
const winnerStays = 15 * time.Minute

// Display is what a section's boards and links show of its scores.
type Display struct {
	Tonight          bool       `json:"tonight" doc:"Tonight's points take the place of the totals."`
	Hidden           bool       `json:"hidden" doc:"The scores are hidden, or are being revealed."`
	Until            *time.Time `json:"until,omitempty" doc:"While hidden: when that ends by itself."`
	HiddenAgainUntil *time.Time `json:"hiddenAgainUntil,omitempty" doc:"During a reveal that does not give away the totals: after until, they are hidden again until this time. If it is absent, the live scores return."`
	Revealed         int        `json:"revealed" doc:"How many places have been revealed. Equal scores are one place." example:"2"`
	NextPlace        int        `json:"nextPlace" doc:"The place that is revealed next. It is 0 before a reveal, and after the winner." example:"4"`
	Standings        string     `json:"standings,omitempty" doc:"The name of the saved standings that the reveal is of, if it is not of the live scores."`
	StandingsID      string     `json:"standingsId,omitempty" doc:"Their id. Sending it again takes the reveal back."`
}

// DisplayChange changes what it names, and leaves the rest. Sending it twice is the same as once.
type DisplayChange struct {
	Tonight     *bool  `json:"tonight,omitempty" doc:"True shows only the awards that were made since 04:00 and not undone, until the next 04:00. Resets and edits in OSM do not count."`
	Hidden      *bool  `json:"hidden,omitempty" doc:"True hides every score, and false shows them all. Either ends a reveal."`
	Days        int    `json:"days,omitempty" minimum:"1" maximum:"92" doc:"With hidden: the scores return at 04:00 after this many days. The default is 1, the coming morning." example:"1"`
	Reveal      int    `json:"reveal,omitempty" minimum:"1" doc:"Reveals the next place. Send the last revealed that you saw, plus 1, and nothing else."`
	StandingsID string `json:"standingsId,omitempty" doc:"Hides the scores, and makes the next reveal that of these saved standings. Send nothing else."`
}

func (c DisplayChange) check() error {
	switch {
	case c.Days != 0 && (c.Hidden == nil || !*c.Hidden):
		return httpapi.Invalid("days needs hidden to be true").About("days")
	case c.Reveal != 0 && (c.Hidden != nil || c.Tonight != nil):
		return httpapi.Invalid("reveal must be sent by itself").About("reveal")
	case c.StandingsID != "" && c != DisplayChange{StandingsID: c.StandingsID}:
		return httpapi.Invalid("standingsId must be sent by itself").About("standingsId")
	}
	return nil
}

// apply makes a change that is not a reveal. now must be in the schedule's zone.
func (c DisplayChange) apply(d *scores.Display, sectionName string, now time.Time) {
	if c.Tonight != nil {
		if d.TonightUntil = (time.Time{}); *c.Tonight {
			d.TonightUntil = board.Morning(now, 1).UTC()
		}
	}
	if c.Hidden != nil {
		if d.Hiding = (scores.Hiding{}); *c.Hidden {
			d.Hiding = scores.Hiding{Until: board.Morning(now, max(1, c.Days)).UTC(), SectionName: sectionName}
		}
	}
}

// reveal shows the nth place from the last. Naming the place makes a repeat, or two
// leaders who tap at once, one step. The first step fixes the scores at those of
// fixed, so that a late award cannot move a patrol that the hall has already seen.
func reveal(d *scores.Display, n int, fixed scores.Hiding, now time.Time) error {
	h := &d.Hiding
	switch {
	case !d.Hidden():
		return overtaken("The scores are not hidden now, so there is nothing to reveal.")
	case n <= h.Revealed:
		return nil
	case n > h.Revealed+1:
		return overtaken("The scores have been hidden again, so the reveal starts from last place.")
	case h.Saved != nil:
		h.Results = h.Saved.Results
	case n == 1:
		h.Results, h.Tonight = fixed.Results, fixed.Tonight
		// Tonight's points do not give away the totals, so those stay hidden for the days that were chosen.
		if morning := board.Morning(now, 1).UTC(); h.Tonight && h.Until.After(morning) {
			h.Until, h.AgainUntil = morning, h.Until
		}
	}
	switch places := len(board.PlaceScores(h.Results)); {
	case places == 0:
		return httpapi.Invalid("There are no patrols to reveal.").About("reveal")
	case n > places:
		return httpapi.Invalid("Every place has been revealed.").About("reveal")
	case n == places:
		h.Until = now.Add(winnerStays).UTC().Truncate(time.Second)
	}
	h.Revealed = n
	return nil
}

func describeDisplay(d scores.Display) Display {
	h := d.Hiding
	out := Display{Tonight: board.ShowsTonight(d), Hidden: d.Hidden(), Until: httpapi.Time(h.Until), HiddenAgainUntil: httpapi.Time(h.AgainUntil), Revealed: h.Revealed}
	if h.Revealed < len(board.PlaceScores(h.Results)) {
		out.NextPlace = 1 + len(h.Results) - len(board.LastPlaces(h.Results, h.Revealed+1))
	}
	if h.Saved != nil {
		out.Standings, out.StandingsID = h.Saved.Name, h.Saved.ID
	}
	return out
}
