package device

import (
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	// afterReset gives a board time to take its timer down before it redraws the scores.
	afterReset = 500 * time.Millisecond

	unpaired = `{"type":"disconnect","reason":"unpaired"}`
)

// peer is what a connection needs of a *push.Socket.
type peer interface {
	Send(message string)
	Follow(scopes ...scores.Scope)
	Close(code websocket.StatusCode, reason string)
	Quiet() bool
}

// connection is one socket of a board. It sends the difference between the board as
// stored and what the socket has been told, so events may be lost or repeated.
type connection struct {
	peer peer
	zone *time.Location

	mu sync.Mutex
	// board is nil until the first update.
	board *board.Board
	// view is what the board shows, or the zero value for nothing.
	view viewKey
	// switching fires at the schedule's next switch, and clearing once 0:00 has been up for long enough.
	switching, clearing *time.Timer
	closed              bool
}

// update tells the socket what has changed. It ignores a board that is older than the one it has.
func (c *connection) update(b board.Board) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.board
	if c.closed || old != nil && old.Version > b.Version {
		return
	}
	c.board = &b
	changed := c.follow() || old == nil
	if changed {
		c.peer.Send(push.RefreshScores)
	}
	var shown *board.Timer
	if old != nil {
		shown = &old.Timer
		if changed && old.Version != b.Version {
			// The board may ask a replica that has not heard yet.
			c.refreshAfter(tokenLife)
		}
	}
	if shown == nil || shown.Step != b.Timer.Step || !shown.Until.Equal(b.Timer.Until) {
		c.sendTimer(shown)
	}
}

// sendTimer also sends a reset once 0:00 has been up for long enough, since some boards stay on it until
// they are told, and when a guest's timer ends with their turn.
func (c *connection) sendTimer(shown *board.Timer) {
	now, timer := time.Now(), c.board.Timer
	frames, state := timer.Frames(shown, now), timer.State(now)
	for _, frame := range frames {
		c.peer.Send(frame)
	}
	if len(frames) > 0 && state.State == board.Idle {
		c.refreshAfter(afterReset)
	}
	var clearAt time.Time
	if state.EndsAtMs != 0 {
		clearAt = time.UnixMilli(state.EndsAtMs).Add(board.Linger)
	}
	if !timer.Until.IsZero() && (state.RemainingMs != 0 || timer.Until.Before(clearAt)) {
		clearAt = timer.Until
	}
	c.setAlarm(&c.clearing, clearAt, func() {
		c.peer.Send(board.TimerReset)
		c.refreshAfter(afterReset)
	})
}

// follow subscribes to what the board shows now, and reports whether its reply would differ from before.
func (c *connection) follow() bool {
	view, until := viewOf(c.board, time.Now().In(c.zone))
	c.setAlarm(&c.switching, until, func() {
		if c.follow() {
			c.peer.Send(push.RefreshScores)
		}
	})
	if view == c.view {
		return false
	}
	c.view = view
	c.peer.Follow(view.scope) // No event has the zero scope of a board that shows nothing.
	return true
}

// setAlarm replaces an alarm with one that calls ring under the connection's lock, or with none for the zero time.
func (c *connection) setAlarm(alarm **time.Timer, at time.Time, ring func()) {
	if *alarm != nil {
		(*alarm).Stop()
	}
	if *alarm = nil; at.IsZero() {
		return
	}
	var own *time.Timer
	own = time.AfterFunc(time.Until(at), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		// Stop is too late for an alarm that is already waiting for the lock.
		if *alarm == own {
			ring()
		}
	})
	*alarm = own
}

func (c *connection) refreshAfter(wait time.Duration) {
	time.AfterFunc(wait, func() { c.peer.Send(push.RefreshScores) })
}

// refreshIfReadBy refreshes the board if a leader's login is one that could read for it.
func (c *connection) refreshIfReadBy(account credentials.Account) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, leads := account.Section(c.view.scope.SectionID); leads || c.view.readerID == account.UserID {
		c.refreshAfter(push.Delay)
	}
}

func (c *connection) unpair() {
	// Some boards only log a disconnect. The refresh makes them ask, and be refused.
	c.peer.Send(push.RefreshScores)
	c.peer.Send(unpaired)
	c.peer.Close(websocket.StatusPolicyViolation, "unpaired")
}

// close returns the board as it last was, if the connection has seen it.
func (c *connection) close() *board.Board {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.setAlarm(&c.switching, time.Time{}, nil)
	c.setAlarm(&c.clearing, time.Time{}, nil)
	return c.board
}
