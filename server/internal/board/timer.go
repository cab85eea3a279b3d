package board

import (
	"encoding/json"
	"time"
)

// The states of a timer. One that has run out is idle.
const (
	Idle    = "idle"
	running = "running"
	paused  = "paused"
)

// The commands that a timer takes.
const (
	Start  = "start"
	pause  = "pause"
	resume = "resume"
	reset  = "reset"
)

// TimerReset is the message that takes the timer off a board.
const TimerReset = `{"type":"timer-reset"}`

// Linger is how long 0:00 stays up.
const Linger = time.Minute

// Timer is a board's countdown, as it is stored.
type Timer struct {
	// Step counts the commands that had an effect, of which Last is the latest.
	Step int64  `json:"step,omitempty"`
	Last string `json:"last,omitempty"`
	// At is when the latest command came, and Left is the time that remained after it.
	At   time.Time     `json:"at,omitzero"`
	Left time.Duration `json:"left,omitempty"`
	// Began is the step that started it.
	Began int64 `json:"began,omitempty"`
	// Guest is set if the latest command came from a leader of that guest section. The
	// timer is then taken down at Until, when the board goes on to something that is not the guest's.
	Guest int64     `json:"guest,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// TimerState is a countdown at one instant.
type TimerState struct {
	ID        int64  `json:"id,omitempty" doc:"While it is on the board: differs for each start." example:"7"`
	State     string `json:"state" enum:"idle,running,paused" doc:"A timer that has run out is idle."`
	Remaining int    `json:"remaining" doc:"In seconds, rounded up." example:"300"`
	Countdown
}

// Countdown is a timer in a form that stays true however late it arrives.
type Countdown struct {
	EndsAtMs    int64 `json:"endsAtMs,omitempty" doc:"While it runs, and for the minute that 0:00 stays up: its end on the server's clock, in milliseconds since 1970."`
	RemainingMs int64 `json:"remainingMs,omitempty" doc:"While it is paused: the milliseconds left."`
}

func (t Timer) left(now time.Time) time.Duration {
	if t.Last == pause {
		return t.Left
	}
	// A replica whose clock is behind must not add time.
	return max(0, t.Left-max(0, now.Sub(t.At)))
}

// State returns the countdown at an instant.
func (t Timer) State(now time.Time) TimerState {
	left := t.left(now)
	state := TimerState{State: running, Remaining: int((left + time.Second - 1) / time.Second)}
	if left == 0 {
		state.State = Idle
	} else if t.Last == pause {
		state.State, state.RemainingMs = paused, max(1, left.Milliseconds())
	}
	if end := t.At.Add(t.Left); (t.Last == Start || t.Last == resume) && now.Before(end.Add(Linger)) {
		state.EndsAtMs = end.UnixMilli()
	}
	if state.Countdown != (Countdown{}) {
		state.ID = t.Began
	}
	return state
}

// After returns the timer after a command. A pause or a resume that does not fit changes nothing.
func (t Timer) After(command string, duration time.Duration, now time.Time) Timer {
	next := Timer{Step: t.Step + 1, Last: command, At: now.UTC(), Began: t.Began}
	switch state := t.State(now).State; {
	case command == Start:
		next.Left, next.Began = duration, next.Step
	case command == pause && state == running, command == resume && state == paused:
		next.Left = t.left(now)
	case command != reset:
		return t
	}
	return next
}

// BoundTimer makes a guest's timer end with their turn on the board, after which they could
// not reset it. It follows any edit by a leader. now must be in the schedule's zone.
func (b *Board) BoundTimer(now time.Time) {
	if b.Timer.Guest == 0 || b.Timer.Last == reset {
		return
	}
	end := now
	// A turn is at most the override and every night, one after another.
	for range 1 + len(b.Schedule) {
		shown, until := b.Showing(end)
		if shown == nil || shown.Guest != b.Timer.Guest {
			break
		}
		end = until.In(now.Location())
	}
	b.Timer.Until = end.UTC()
}

// Frames returns what brings a board up to date. shown is the timer that its
// socket was last told of, or nil for a new socket. Each frame is a command, for
// boards that count from its arrival, and also has the whole Countdown.
func (t Timer) Frames(shown *Timer, now time.Time) []string {
	state := t.State(now)
	frame := func(command string, duration int) string {
		if state.Countdown == (Countdown{}) {
			return TimerReset
		}
		encoded, _ := json.Marshal(struct { // Strings and numbers always encode.
			Type     string `json:"type"`
			Duration int    `json:"duration,omitempty"`
			NowMs    int64  `json:"nowMs"`
			Countdown
		}{"timer-" + command, duration, now.UnixMilli(), state.Countdown})
		return string(encoded)
	}
	switch {
	case t.Step == 0, shown != nil && shown.Step == t.Step:
		return nil
	case state.State == Idle:
		// Also for a new socket: the board may still show a timer that ended while it was away.
		return []string{frame(reset, 0)}
	case shown != nil && shown.Step+1 == t.Step && t.Last != Start:
		return []string{frame(t.Last, 0)}
	case state.State == paused:
		return []string{frame(Start, state.Remaining), frame(pause, 0)}
	}
	return []string{frame(Start, state.Remaining)}
}
