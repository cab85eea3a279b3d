package device

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

type fakePeer struct {
	mu     sync.Mutex
	sent   []string
	scopes []scores.Scope
}

func (p *fakePeer) Send(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sent = append(p.sent, message)
}

func (p *fakePeer) Follow(scopes ...scores.Scope) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scopes = scopes
}

func (*fakePeer) Close(websocket.StatusCode, string) {}
func (*fakePeer) Quiet() bool                        { return false }

func TestASocketIsToldAtEachSwitch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // It starts at midnight on a Saturday.
		p := &fakePeer{}
		after := func(wait time.Duration, refreshes int, scope scores.Scope) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			p.mu.Lock()
			defer p.mu.Unlock()
			assert.Len(t, p.sent, refreshes)
			assert.Equal(t, push.RefreshScores, p.sent[len(p.sent)-1])
			assert.Equal(t, []scores.Scope{scope}, p.scopes)
		}
		c, scouts, games := &connection{peer: p, zone: time.UTC}, scores.Scope{SectionID: 9001}, scores.Scope{OwnerID: 7}
		c.update(board.Board{UserID: 7, Version: 2, SectionID: new(int64(9001)), Schedule: board.Schedule{{Slot: board.Slot{Day: "sat", Start: "18:00", End: "20:00"}, OwnerID: 7}}})
		c.update(board.Board{UserID: 7, Version: 1})
		after(18*time.Hour-time.Millisecond, 1, scouts)
		after(time.Millisecond, 2, games)
		after(2*time.Hour, 3, scouts)
		after(7*24*time.Hour-time.Hour, 4, games)
		c.close()
		after(2*time.Hour, 4, games)
	})
}

func TestAFinishedTimerIsTakenDownAfterAMinuteUnlessAnotherHasStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &fakePeer{}
		sentWithin := func(wait time.Duration) []string {
			p.mu.Lock()
			p.sent = nil
			p.mu.Unlock()
			time.Sleep(wait)
			synctest.Wait()
			return p.sent
		}
		c, b := &connection{peer: p, zone: time.UTC}, board.Board{}
		for range 2 {
			b.Timer = b.Timer.After(board.Start, 2*time.Second, time.Now())
			c.update(b)
			assert.Empty(t, sentWithin(30*time.Second))
			c.update(b)
			assert.Empty(t, sentWithin(31*time.Second))
		}
		assert.Equal(t, []string{board.TimerReset, push.RefreshScores}, sentWithin(2*time.Second))
	})
}

func TestLatin1(t *testing.T) {
	for name, want := range map[string]string{
		"Bob’s Bulls": "Bob's Bulls", "Dŵr": "Dwr", "Café ½ ß": "Café ½ ß", "Cafe\u0301": "Café", "“Łoś” – Œil…": `"Los" - OEil...`,
		"🦊 Foxes ❤️": "Foxes", "狼 Six": "? Six", "🦊": "?", "": "",
	} {
		assert.Equal(t, want, latin1(name))
	}
}
