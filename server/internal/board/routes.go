package board

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Path is the route of the list of boards.
const Path = "/api/admin/scoreboards"

// Scoreboard is a paired board.
type Scoreboard struct {
	ID               string     `json:"id"`
	Name             string     `json:"name" example:"Main hall"`
	SectionID        *int64     `json:"sectionId" doc:"What it shows outside its schedule. 0 is game teams, and null is nothing." example:"9001"`
	Schedule         []Slot     `json:"schedule"`
	CurrentSectionID *int64     `json:"currentSectionId" doc:"What it shows now." example:"9001"`
	Online           bool       `json:"online" doc:"Whether it has a socket open, and so hears of changes and the timer at once."`
	LastSeenAt       *time.Time `json:"lastSeenAt" doc:"To within a minute or so. Null if it has never called."`
	Timer            TimerState `json:"timer"`
}

// Describe returns the board as leaders see it. now must be in the schedule's zone.
func (b Board) Describe(now time.Time) Scoreboard {
	current, _ := b.Showing(now)
	return Scoreboard{
		ID: b.ID, Name: b.Name, SectionID: b.SectionID, Schedule: append([]Slot{}, b.Schedule...), CurrentSectionID: current,
		Online: b.Online, LastSeenAt: httpapi.Time(b.LastSeenAt), Timer: b.Timer.state(now),
	}
}

// ScoreboardList is the boards that a leader manages.
type ScoreboardList struct {
	Scoreboards []Scoreboard `json:"scoreboards" doc:"Oldest first."`
}

// ScoreboardChange replaces the fields that it has.
type ScoreboardChange struct {
	Name      *string `json:"name,omitempty" doc:"1 to 60 characters." example:"Main hall"`
	SectionID *int64  `json:"sectionId,omitempty" example:"9001"`
	Schedule  []Slot  `json:"schedule,omitempty" maxItems:"50" doc:"The whole schedule, with no overlaps. An empty one clears it."`
}

// TimerCommand drives a board's countdown.
type TimerCommand struct {
	Command  string `json:"command" enum:"start,pause,resume,reset" doc:"A pause or a resume that does not fit the timer's state changes nothing."`
	Duration int    `json:"duration,omitempty" minimum:"0" maximum:"86400" doc:"In seconds. Required with start." example:"300"`
}

// TimerReply is the result of a TimerCommand.
type TimerReply struct {
	Online bool       `json:"online" doc:"If false, the board gets the timer when it connects."`
	Timer  TimerState `json:"timer"`
}

// OneBoard is the path of a board's routes.
type OneBoard struct {
	ID string `path:"boardId" doc:"The board's id."`
}

type changeInput struct {
	OneBoard
	Body ScoreboardChange
}

type timerInput struct {
	OneBoard
	Body TimerCommand
}

// Routes is what the operations need. Its zero value can be registered, to describe them.
type Routes struct {
	Store  *Store
	Logins *credentials.Manager
	// Zone is that of schedules.
	Zone   *time.Location
	Logger *slog.Logger
}

// Register adds the operations to an API that admits only signed-in leaders.
func (r Routes) Register(signedIn huma.API) {
	op := func(id, method, path, summary string) huma.Operation {
		errs := httpapi.Errors{}
		if path != "" {
			errs[403], errs[404] = "`forbidden`: the board or the section is not the caller's.", "`not_found`: no board has this id."
		}
		if method == http.MethodPatch || method == http.MethodPost {
			errs[400] = "`invalid_request`: the message names the field."
		}
		return huma.Operation{OperationID: id, Method: method, Path: Path + path, Tags: []string{"Scoreboards"}, Summary: summary, Responses: errs.Responses(signedIn)}
	}
	huma.Register(signedIn, op("listScoreboards", http.MethodGet, "", "List the leader's boards, and those of their sections"), r.list)
	huma.Register(signedIn, op("changeScoreboard", http.MethodPatch, "/{boardId}", "Change a board's name, section or schedule"), r.change)
	huma.Register(signedIn, op("unpairScoreboard", http.MethodDelete, "/{boardId}", "Unpair a board"), r.unpair)
	huma.Register(signedIn, op("commandTimer", http.MethodPost, "/{boardId}/timer", "Start, pause, resume or reset a board's timer"), r.timer)
}

func (r Routes) describe(b Board) Scoreboard { return b.Describe(time.Now().In(r.Zone)) }

func (r Routes) list(ctx context.Context, _ *struct{}) (*httpapi.Body[ScoreboardList], error) {
	boards, err := r.Store.managedBy(ctx, scores.LeaderOf(ctx).Account)
	return httpapi.Reply(ScoreboardList{Scoreboards: httpapi.List(boards, r.describe)}), err
}

// find returns a board that the caller manages.
func (r Routes) find(ctx context.Context, path OneBoard) (Board, error) {
	id, err := uuid.Parse(path.ID)
	if err != nil {
		return Board{}, httpapi.NotFound("board")
	}
	b, err := one(r.Store.read(ctx, "id = ?", id.String()))
	switch {
	case errors.Is(err, errNoBoard):
		err = httpapi.NotFound("board")
	case err == nil && !b.managedBy(scores.LeaderOf(ctx).Account):
		err = httpapi.Errorf(http.StatusForbidden, "forbidden", "This board belongs to a section that is not one of yours.")
	}
	return b, err
}

// update stores what edit makes of a board, and runs it again if another leader got in between.
func (r Routes) update(ctx context.Context, path OneBoard, edit func(*Board) error) (Board, error) {
	for {
		old, err := r.find(ctx, path)
		if err != nil {
			return old, err
		}
		next := old
		if err := edit(&next); err != nil {
			return old, err
		}
		if stored, err := r.Store.replace(ctx, old, next); stored || err != nil {
			return next, err
		}
	}
}

func (r Routes) change(ctx context.Context, in *changeInput) (*httpapi.Body[Scoreboard], error) {
	b, err := r.update(ctx, in.OneBoard, func(b *Board) error {
		added, err := in.Body.apply(b)
		if err != nil {
			return err
		}
		return r.grant(ctx, b, added)
	})
	if err != nil {
		return nil, err
	}
	r.log(ctx, "a board was changed", "board_changed", b)
	return httpapi.Reply(r.describe(b)), nil
}

// apply returns the sections that the change puts on the board at times when they were not.
func (c ScoreboardChange) apply(b *Board) (added []int64, err error) {
	if c.Name != nil {
		if b.Name, err = httpapi.Name("name", *c.Name); err != nil {
			return nil, err
		}
	}
	if c.SectionID != nil && (b.SectionID == nil || *b.SectionID != *c.SectionID) {
		b.SectionID, added = c.SectionID, append(added, *c.SectionID)
	}
	if c.Schedule != nil {
		before := b.Schedule
		b.Schedule, err = Schedule(c.Schedule).clean()
		for _, slot := range b.Schedule {
			if !slices.Contains(before, slot) {
				added = append(added, slot.SectionID)
			}
		}
	}
	return added, err
}

// grant checks the caller's right to the sections that they add. If the board's
// leader cannot read one, the board becomes the caller's, who then needs them all.
func (r Routes) grant(ctx context.Context, b *Board, added []int64) error {
	caller := scores.LeaderOf(ctx).Account
	if err := scores.CheckSections(caller, added...); err != nil || len(added) == 0 || caller.UserID == b.UserID {
		return err
	}
	owner, err := r.Logins.Account(ctx, b.UserID)
	if err != nil && !errors.Is(err, credentials.ErrNotFound) {
		return err
	}
	if !slices.Contains(added, scores.GameTeams) && scores.CheckSections(owner, added...) == nil {
		return nil
	}
	b.UserID = caller.UserID
	if scores.CheckSections(caller, b.sectionIDs()...) != nil {
		return httpapi.Errorf(http.StatusForbidden, "forbidden",
			"A board reads with one leader's login, and neither its leader nor you have all these sections. Ask a leader who has.")
	}
	return nil
}

func (r Routes) unpair(ctx context.Context, in *OneBoard) (*struct{}, error) {
	b, err := r.find(ctx, *in)
	if err == nil {
		err = r.Store.delete(ctx, b)
	}
	if err == nil {
		r.log(ctx, "a board was unpaired", "board_unpaired", b)
	}
	return nil, err
}

func (r Routes) timer(ctx context.Context, in *timerInput) (*httpapi.Body[TimerReply], error) {
	if in.Body.Command == start && in.Body.Duration == 0 {
		return nil, httpapi.Invalid("duration must be 1 to 86400 seconds to start the timer")
	}
	b, err := r.update(ctx, in.OneBoard, func(b *Board) error {
		b.Timer = b.Timer.after(in.Body.Command, time.Duration(in.Body.Duration)*time.Second, time.Now())
		return nil
	})
	return httpapi.Reply(TimerReply{Online: b.Online, Timer: b.Timer.state(time.Now())}), err
}

func (r Routes) log(ctx context.Context, message, event string, b Board) {
	r.Logger.InfoContext(ctx, message, "component", "boards", "event", event, "board_id", b.ID, "user_id", scores.LeaderOf(ctx).UserID)
}
