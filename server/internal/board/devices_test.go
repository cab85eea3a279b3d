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

func TestAMemoSharesAReadOnlyWhileItIsYoung(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := memo[int, int64]{life: time.Second, onlyIfBusy: true}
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

		go get()
		synctest.Wait()
		assert.EqualValues(t, 3, get())
		assert.EqualValues(t, 3, get())
		time.Sleep(600 * time.Millisecond)
		assert.EqualValues(t, 4, get(), "its age counts from when it began")

		go get()
		synctest.Wait()
		m.forgetAll()
		assert.EqualValues(t, 6, get(), "a read that began before a change is not joined")
		time.Sleep(2 * time.Second)
		synctest.Wait()
		assert.Empty(t, m.reads)
	})
}

func TestAMemoKeepsNoError(t *testing.T) {
	m := memo[int, int]{life: time.Hour}
	_, err := m.get(t.Context(), 1, func(context.Context, int) (int, error) { return 0, errors.ErrUnsupported })
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.Empty(t, m.reads)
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
		l, scouts, games := &link{peer: p, zone: time.UTC}, scores.Scope{SectionID: 9001}, scores.Scope{OwnerID: 7}
		l.update(Board{UserID: 7, Version: 2, SectionID: new(int64(9001)), Schedule: Schedule{{Day: "sat", Start: "18:00", End: "20:00"}}})
		l.update(Board{UserID: 7, Version: 1})
		after(18*time.Hour-time.Millisecond, 1, scouts)
		after(time.Millisecond, 2, games)
		after(2*time.Hour, 3, scouts)
		after(7*24*time.Hour-time.Hour, 4, games)
		l.close()
		after(2*time.Hour, 4, games)
	})
}
