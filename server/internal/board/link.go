package board

import (
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	// afterReset gives a board time to take its timer down before it redraws the scores.
	afterReset = 500 * time.Millisecond

	unpaired = `{"type":"disconnect","reason":"unpaired"}`
)

// peer is what a link needs of a *push.Socket.
type peer interface {
	Send(message string)
	Follow(scopes ...scores.Scope)
	Close(code websocket.StatusCode, reason string)
	Quiet() bool
}

// link is one socket of a board. It sends the difference between the board as
// stored and what the socket has been told, so events may be lost or repeated.
type link struct {
	peer peer
	zone *time.Location

	mu sync.Mutex
	// board is nil until the first update.
	board *Board
	// view is what the board shows, or the zero value for nothing.
	view viewKey
	// switching fires at the schedule's next switch, and clearing once 0:00 has been up for long enough.
	switching, clearing *time.Timer
	closed              bool
}

// update tells the socket what has changed. It ignores a board that is older than the one it has.
func (l *link) update(b Board) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.board
	if l.closed || old != nil && old.Version > b.Version {
		return
	}
	l.board = &b
	changed := l.follow() || old == nil
	if changed {
		l.peer.Send(push.RefreshScores)
	}
	var shown *Timer
	if old != nil {
		shown = &old.Timer
		if changed && old.Version != b.Version {
			// The board may ask a replica that has not heard yet.
			l.refreshAfter(tokenLife)
		}
	}
	if shown == nil || shown.Step != b.Timer.Step {
		l.sendTimer(shown)
	}
}

// sendTimer also sends a reset once 0:00 has been up for long enough, since some boards stay on it until they are told.
func (l *link) sendTimer(shown *Timer) {
	now, timer := time.Now(), l.board.Timer
	frames, state := timer.frames(shown, now), timer.state(now)
	for _, frame := range frames {
		l.peer.Send(frame)
	}
	if len(frames) > 0 && state.State == idle {
		l.refreshAfter(afterReset)
	}
	var clearAt time.Time
	if state.EndsAtMs != 0 {
		clearAt = time.UnixMilli(state.EndsAtMs).Add(linger)
	}
	l.setAlarm(&l.clearing, clearAt, func() {
		l.peer.Send(timerReset)
		l.refreshAfter(afterReset)
	})
}

// follow subscribes to what the board shows now, and reports whether its reply would differ from before.
func (l *link) follow() bool {
	view, until := l.board.viewAt(time.Now().In(l.zone))
	l.setAlarm(&l.switching, until, func() {
		if l.follow() {
			l.peer.Send(push.RefreshScores)
		}
	})
	if view == l.view {
		return false
	}
	l.view = view
	l.peer.Follow(view.scope) // No event has the zero scope of a board that shows nothing.
	return true
}

// setAlarm replaces an alarm with one that calls ring under the link's lock, or with none for the zero time.
func (l *link) setAlarm(alarm **time.Timer, at time.Time, ring func()) {
	if *alarm != nil {
		(*alarm).Stop()
	}
	if *alarm = nil; at.IsZero() {
		return
	}
	var own *time.Timer
	own = time.AfterFunc(time.Until(at), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		// Stop is too late for an alarm that is already waiting for the lock.
		if *alarm == own {
			ring()
		}
	})
	*alarm = own
}

func (l *link) refreshAfter(wait time.Duration) {
	time.AfterFunc(wait, func() { l.peer.Send(push.RefreshScores) })
}

// refreshIfReadBy refreshes the board if a leader's login is one that could read for it.
func (l *link) refreshIfReadBy(account credentials.Account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, leads := account.Section(l.view.scope.SectionID); leads || l.view.readerID == account.UserID {
		l.refreshAfter(push.Delay)
	}
}

func (l *link) unpair() {
	// Some boards only log a disconnect. The refresh makes them ask, and be refused.
	l.peer.Send(push.RefreshScores)
	l.peer.Send(unpaired)
	l.peer.Close(websocket.StatusPolicyViolation, "unpaired")
}

// close returns the board as it last was, if the link has seen it.
func (l *link) close() *Board {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.setAlarm(&l.switching, time.Time{}, nil)
	l.setAlarm(&l.clearing, time.Time{}, nil)
	return l.board
}
