package board

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

func TestAReadIsSharedOnlyWhileItIsRecent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := recent[int, int64]{life: time.Second, onlyIfShared: true}
		var reads atomic.Int64
		get := func() int64 {
			n, _ := m.get(t.Context(), 1, func(context.Context, int) (int64, error) {
				defer time.Sleep(400 * time.Millisecond)
				return reads.Add(1), nil
			})
			return n
		}
		assert.EqualValues(t, 1, get())
		assert.EqualValues(t, 2, get(), "a lone caller's read is not kept")
		time.Sleep(time.Second)

		go get()
		synctest.Wait()
		assert.EqualValues(t, 3, get())
		assert.EqualValues(t, 3, get())
		time.Sleep(600 * time.Millisecond)
		assert.EqualValues(t, 4, get(), "its age counts from when it began")

		go get()
		synctest.Wait()
		m.forget()
		assert.EqualValues(t, 6, get(), "a read that began before a change is not joined")
		time.Sleep(2 * time.Second)
	})
}

func TestAFailedReadIsNotKept(t *testing.T) {
	m := recent[int, int]{life: time.Hour}
	_, err := m.get(t.Context(), 1, func(context.Context, int) (int, error) { return 0, errors.ErrUnsupported })
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	n, _ := m.get(t.Context(), 1, func(context.Context, int) (int, error) { return 5, nil })
	assert.Equal(t, 5, n)
}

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
		c.update(Board{UserID: 7, Version: 2, SectionID: new(int64(9001)), Schedule: schedule{{Slot: Slot{Day: "sat", Start: "18:00", End: "20:00"}, OwnerID: 7}}})
		c.update(Board{UserID: 7, Version: 1})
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
		c, b := &connection{peer: p, zone: time.UTC}, Board{}
		for range 2 {
			b.Timer = b.Timer.after(start, 2*time.Second, time.Now())
			c.update(b)
			assert.Empty(t, sentWithin(30*time.Second))
			c.update(b)
			assert.Empty(t, sentWithin(31*time.Second))
		}
		assert.Equal(t, []string{timerReset, push.RefreshScores}, sentWithin(2*time.Second))
	})
}
