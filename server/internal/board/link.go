package board

import (
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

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
	board   *Board
	showing []scores.Scope
	// switching fires at the schedule's next switch.
	switching *time.Timer
	closed    bool
}

// update ignores a board that is older than the one it has.
func (l *link) update(b Board) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.board
	if l.closed || old != nil && old.Version > b.Version {
		return
	}
	l.board = &b
	// A new schedule changes cache_expires_at, and a new leader the rate-limit state.
	changed := l.follow() || old == nil || old.UserID != b.UserID || !slices.Equal(old.Schedule, b.Schedule)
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
	for _, message := range b.Timer.Messages(shown, time.Now()) {
		if l.peer.Send(message); message == timerReset {
			l.refreshAfter(afterReset)
		}
	}
}

// follow subscribes to what the board shows now, and reports whether that is new.
func (l *link) follow() bool {
	sectionID, until := l.board.Showing(time.Now().In(l.zone))
	if l.switching != nil {
		l.switching.Stop()
	}
	if !until.IsZero() {
		l.switching = time.AfterFunc(time.Until(until), func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			if !l.closed && l.follow() {
				l.peer.Send(push.RefreshScores)
			}
		})
	}
	var showing []scores.Scope
	if sectionID != nil {
		showing = append(showing, scores.ScopeOf(l.board.UserID, *sectionID))
	}
	if slices.Equal(showing, l.showing) {
		return false
	}
	l.showing = showing
	l.peer.Follow(showing...)
	return true
}

func (l *link) refreshAfter(wait time.Duration) {
	time.AfterFunc(wait, func() { l.peer.Send(push.RefreshScores) })
}

func (l *link) refreshIfOf(userID int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.board != nil && l.board.UserID == userID {
		l.refreshAfter(push.Delay)
	}
}

func (l *link) unpair() {
	l.peer.Send(unpaired)
	l.peer.Close(websocket.StatusPolicyViolation, "unpaired")
}

// close returns the board as it last was, if the link has seen it.
func (l *link) close() *Board {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed = true; l.switching != nil {
		l.switching.Stop()
	}
	return l.board
}
