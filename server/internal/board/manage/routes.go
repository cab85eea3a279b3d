// Package manage is the API by which leaders set a board's name, schedule, guests and timer,
// and choose whether a section's boards get totals, tonight's points or a reveal.
package manage

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Path is the route of the list of boards.
const Path = "/api/admin/scoreboards"

// ScoreboardList is the boards that a leader can see.
type ScoreboardList struct {
	Scoreboards []Scoreboard `json:"scoreboards" doc:"Oldest first."`
	NowMs       int64        `json:"nowMs" doc:"The server's clock just before it read them, in milliseconds since 1970."`
}

// TimerCommand drives a board's countdown.
type TimerCommand struct {
	Command  string `json:"command" enum:"start,pause,resume,reset" doc:"A pause or a resume that does not fit the timer's state changes nothing."`
	Duration int    `json:"duration,omitempty" minimum:"0" maximum:"86400" doc:"In seconds. Required with start." example:"300"`
	IfIdle   bool   `json:"ifIdle,omitempty" doc:"With start: leave alone a timer that is under way. One of the same duration counts as a repeat, and any other gets a 409."`
	TimerID  int64  `json:"timerId,omitempty" doc:"With pause, resume or reset: the id of the timer that is meant. If another has been started since, it is left alone, with a 409." example:"7"`
}

// TimerReply is the result of a TimerCommand.
type TimerReply struct {
	Online bool             `json:"online" doc:"If false, the board gets the timer when it connects."`
	Timer  board.TimerState `json:"timer"`
	NowMs  int64            `json:"nowMs" doc:"The server's clock, as in the list of boards."`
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

// Routes is the operations by which leaders manage boards. Its zero value can be registered, to describe them.
type Routes struct {
	Store    *board.Store
	Leaders  *board.Directory
	Settings *scores.SettingsStore
	// Results returns the scores for a reveal that begins now.
	Results func(ctx context.Context, userID int64, scope scores.Scope) (scores.Hiding, error)
	// Standings returns a section's saved standings.
	Standings func(ctx context.Context, userID, sectionID int64) ([]scoresync.Standings, error)
	// Keys are the encryption keys. The codes of invitations are shown under the first, and accepted under any.
	Keys [][]byte
	// Zone is the time zone of schedules.
	Zone   *time.Location
	Logger *slog.Logger
}

var descriptions = map[string]string{
	"listScoreboards": "A board's home sections are those that it shows, and their leaders manage it. " +
		"A leader who paired it and has left those sections can only see and unpair it, until another of their leaders has signed in.",
	"changeScoreboard": "Only the fields that are sent change. A manager can change anything. A guest can change their own section's nights, " +
		"and use `showNow` outside other sections' nights. A leader can show only their own sections and game teams. " +
		"A night is a weekly slot in OSM_TIMEZONE, and outside its nights the board shows `sectionId`. " +
		"A guest section that is made the `sectionId` becomes a home section.",
	"unpairScoreboard": "A guest takes only their section and its nights off the board, which stays paired for the others.",
	"commandTimer":     "A guest can run the timer while the board shows what is theirs, and that timer ends when the board goes on to something else.",
}

// Register adds the operations to an API that admits only signed-in leaders.
func (r Routes) Register(signedIn huma.API) {
	op := func(id, method, path, summary string) huma.Operation {
		errs := httpapi.Errors{}
		if path != "" {
			errs[403], errs[404] = "`forbidden`: the board, the section or the night is not the caller's.", "`not_found`: no board has this id."
		}
		if method == http.MethodPatch || method == http.MethodPost {
			errs[400] = "`invalid_request`: `field` or the message names the field."
			errs[409] = "`changed`: another leader got there first. It needs `revision`, `ifIdle` or `timerId` in the request."
		}
		return huma.Operation{
			OperationID: id, Method: method, Path: Path + path, Tags: []string{"Scoreboards"},
			Summary: summary, Description: descriptions[id], Responses: errs.Responses(signedIn),
		}
	}
	huma.Register(signedIn, op("listScoreboards", http.MethodGet, "", "List the boards of the leader's sections and game teams"), r.list)
	huma.Register(signedIn, op("changeScoreboard", http.MethodPatch, "/{boardId}", "Change what a board shows, its name or its guests"), r.change)
	huma.Register(signedIn, op("unpairScoreboard", http.MethodDelete, "/{boardId}", "Unpair a board or, as a guest, leave it"), r.remove)
	huma.Register(signedIn, op("commandTimer", http.MethodPost, "/{boardId}/timer", "Start, pause, resume or reset a board's timer"), r.timer)
	r.registerDisplay(signedIn)
}

func (r Routes) now() time.Time { return time.Now().In(r.Zone) }

func (r Routes) list(ctx context.Context, _ *struct{}) (*httpapi.Body[ScoreboardList], error) {
	account, list, began := scores.LeaderOf(ctx).Account, []Scoreboard{}, time.Now()
	boards, err := r.Store.LinkedTo(ctx, account)
	if err != nil {
		return nil, err
	}
	for _, b := range boards {
		a, err := r.access(ctx, account, b)
		if err != nil {
			return nil, err
		}
		if a.sees {
			described, err := r.describe(ctx, b, a)
			if err != nil {
				return nil, err
			}
			list = append(list, described)
		}
	}
	return httpapi.Reply(ScoreboardList{Scoreboards: list, NowMs: began.UnixMilli()}), nil
}

// update edits a board that the caller can see.
func (r Routes) update(ctx context.Context, path OneBoard, edit func(*board.Board, access) error) (board.Board, error) {
	id, _ := uuid.Parse(path.ID) // No board has the zero id that a malformed one gives.
	b, err := r.Store.Update(ctx, id.String(), func(b *board.Board) error {
		a, err := r.access(ctx, scores.LeaderOf(ctx).Account, *b)
		if err != nil {
			return err
		}
		if !a.sees {
			return forbidden("This board belongs to a section that is not one of yours. One of its leaders can invite you.")
		}
		err = edit(b, a)
		b.BoundTimer(r.now())
		return err
	})
	if errors.Is(err, board.ErrNoBoard) {
		err = httpapi.Errorf(http.StatusNotFound, "not_found", "There is no such board. It may have been unpaired.")
	}
	return b, err
}

func (r Routes) change(ctx context.Context, in *changeInput) (*httpapi.Body[Scoreboard], error) {
	b, err := r.update(ctx, in.OneBoard, func(b *board.Board, a access) error {
		if a.leaver {
			return errLeaver()
		}
		return in.Body.applyUnlessOvertaken(b, a, r.now())
	})
	if err != nil {
		return nil, err
	}
	r.log(ctx, "a board was changed", "board_changed", b)
	return r.Reply(ctx, b)
}

// remove unpairs a manager's board. For a guest it takes off what is theirs, and leaves the others' nights standing.
func (r Routes) remove(ctx context.Context, in *OneBoard) (*struct{}, error) {
	errUnpair := errors.New("the caller may unpair the board")
	b, err := r.update(ctx, *in, func(b *board.Board, a access) error {
		if a.manages || a.leaver {
			return errUnpair
		}
		b.Drop(a.owns)
		for _, id := range a.guestOf {
			b.DropGuest(id)
		}
		return nil
	})
	if err == nil {
		r.log(ctx, "a guest left a board", "board_left", b)
	} else if errors.Is(err, errUnpair) {
		if err = r.Store.Delete(ctx, b); err == nil {
			r.log(ctx, "a board was unpaired", "board_unpaired", b)
		}
	}
	return nil, err
}

func (r Routes) timer(ctx context.Context, in *timerInput) (*httpapi.Body[TimerReply], error) {
	command, duration := in.Body.Command, time.Duration(in.Body.Duration)*time.Second
	if command == board.Start && duration == 0 {
		return nil, httpapi.Invalid("duration must be 1 to 86400 seconds to start the timer")
	}
	b, err := r.update(ctx, in.OneBoard, func(b *board.Board, a access) error {
		now := r.now()
		current, _ := b.Showing(now)
		switch state := b.Timer.State(now); {
		case a.leaver:
			return errLeaver()
		case !a.manages && (current == nil || !a.owns(*current)):
			return forbidden("You are a guest on this board, so you can run its timer only while it shows your section.")
		case command != board.Start && in.Body.TimerID != 0 && state.ID != 0 && state.ID != in.Body.TimerID:
			return overtaken("Another timer has been started on this board since, so it was left alone.")
		case command != board.Start || !in.Body.IfIdle || state.State == board.Idle:
			if b.Timer = b.Timer.After(command, duration, now); !a.manages {
				b.Timer.Guest = current.Guest
			}
		case b.Timer.Last != board.Start || b.Timer.Left != duration:
			return overtaken("A timer has just been started on this board. Reset it first if you want another.")
		}
		return nil
	})
	now := time.Now()
	return httpapi.Reply(TimerReply{Online: b.Online, Timer: b.Timer.State(now), NowMs: now.UnixMilli()}), err
}

func errLeaver() error {
	return forbidden("This board's section is no longer one of yours, so you can only unpair it. It then shows a code, to pair it again.")
}

func overtaken(format string, args ...any) error {
	return httpapi.Errorf(http.StatusConflict, "changed", format, args...)
}

func (r Routes) log(ctx context.Context, message, event string, b board.Board) {
	r.Logger.InfoContext(ctx, message, "component", "boards", "event", event, "board_id", b.ID, "user_id", scores.LeaderOf(ctx).UserID)
}
