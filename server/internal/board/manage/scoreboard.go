package manage

import (
	"context"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Scoreboard is a paired board, as one leader sees it.
type Scoreboard struct {
	ID               string           `json:"id"`
	Name             string           `json:"name" example:"Main hall"`
	SectionID        *int64           `json:"sectionId" doc:"What it shows outside its schedule. 0 is game teams, and null is nothing." example:"9001"`
	Schedule         []board.Slot     `json:"schedule"`
	CurrentSectionID *int64           `json:"currentSectionId" doc:"What it shows now." example:"9001"`
	Online           bool             `json:"online" doc:"Whether it has a socket open, and so hears of changes and the timer at once."`
	LastSeenAt       *time.Time       `json:"lastSeenAt" doc:"To within a minute or so. Null if it has never called."`
	Timer            board.TimerState `json:"timer"`

	Usual      *Shown     `json:"usual,omitempty" doc:"sectionId, in words."`
	Current    *Shown     `json:"current,omitempty" doc:"currentSectionId, in words."`
	Nights     []Night    `json:"nights" doc:"schedule, in words."`
	Until      *time.Time `json:"until,omitempty" doc:"When what it shows may next change by itself."`
	Overridden bool       `json:"overridden" doc:"Whether what it shows now was chosen with showNow."`
	Manages    bool       `json:"manages" doc:"False for a guest, who can change only their own nights."`
	Guests     []Shown    `json:"guests" doc:"The sections that were invited."`
	Invitation string     `json:"invitation,omitempty" doc:"For a manager: the code of the open invitation." example:"BDWP-HQTK"`
	PairedBy   string     `json:"pairedBy" doc:"The name of the leader who paired it, if that is known."`
	Waiting    bool       `json:"waiting" doc:"It was approved, and has not fetched its token yet."`
	Adapter    bool       `json:"adapter" doc:"Whether its replies are in the form that the OSM Device Adapter's client needs."`
	Notices    []string   `json:"notices" doc:"Who must sign in, for each of its sections that no stored login can read."`
	Revision   string     `json:"revision" doc:"To send with a change."`

	Unconfirmed  bool `json:"unconfirmed,omitempty" doc:"The server was restored from a backup, and the board gets no scores until a manager confirms it."`
	ScoresHidden bool `json:"scoresHidden,omitempty" doc:"The last scores that it fetched were hidden ones. Until then it may show those that it had."`
}

// Shown is a section, or one leader's game teams, on a board.
type Shown struct {
	SectionID int64  `json:"sectionId" example:"9001"`
	Name      string `json:"name" doc:"For the middle of a sentence. It says whose game teams they are." example:"Scouts"`
	Yours     bool   `json:"yours" doc:"Whether this is what the caller would mean by sectionId."`
	CanChange bool   `json:"canChange" doc:"Whether the caller may take it off, or run the timer while it is shown."`
}

// Night is a slot of the schedule, and whose it is.
type Night struct {
	Slot  board.Slot `json:"slot"`
	Shows Shown      `json:"shows"`
}

func (a access) shown(t *board.Target) *Shown {
	if t == nil {
		return nil
	}
	return &Shown{SectionID: t.SectionID, Name: a.name(t.Scope), Yours: t.OwnerID == a.UserID || a.leads(t.SectionID), CanChange: a.mayChange(*t)}
}

func (r Routes) describe(ctx context.Context, b board.Board, a access) (Scoreboard, error) {
	now := r.now()
	current, until := b.Showing(now)
	out := Scoreboard{
		ID: b.ID, Name: b.Name, SectionID: b.SectionID, Schedule: httpapi.List(b.Schedule, func(n board.Night) board.Slot { return n.Slot }),
		Online: b.Online, LastSeenAt: httpapi.Time(b.LastSeenAt), Timer: b.Timer.State(now),
		Usual: a.shown(b.Usual()), Current: a.shown(current), Until: httpapi.Time(until), Overridden: now.Before(b.Override.Until),
		Nights:  httpapi.List(b.Schedule, func(n board.Night) Night { return Night{Slot: n.Slot, Shows: *a.shown(new(n.Target()))} }),
		Guests:  httpapi.List(b.Guests, func(id int64) Shown { return *a.shown(&board.Target{Scope: scores.Scope{SectionID: id}, Guest: id}) }),
		Manages: a.manages || a.leaver, PairedBy: a.roster.LeaderNames[b.Pairer()], Waiting: b.Waiting, Adapter: b.Adapter,
		Notices: []string{}, Revision: revisionOf(b).String(), ScoresHidden: b.ScoresHidden, Unconfirmed: b.Unconfirmed,
	}
	if current != nil {
		out.CurrentSectionID = &current.SectionID
	}
	if a.manages && a.invitationStands {
		out.Invitation = b.Invitation.Code(r.Keys[0])
	}
	for _, id := range b.Sections() {
		if !slices.ContainsFunc(b.Targets(), func(t board.Target) bool { return t.SectionID == id }) {
			continue
		}
		notice, err := r.Leaders.WhyUnreadable(ctx, a.roster, id)
		if err != nil {
			return out, err
		}
		if notice != "" {
			out.Notices = append(out.Notices, notice)
		}
	}
	return out, nil
}

// Reply describes a board to the sender of a request.
func (r Routes) Reply(ctx context.Context, b board.Board) (*httpapi.Body[Scoreboard], error) {
	a, err := r.access(ctx, scores.LeaderOf(ctx).Account, b)
	if err != nil {
		return nil, err
	}
	described, err := r.describe(ctx, b, a)
	return httpapi.Reply(described), err
}
