package push

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

func newHub(t *testing.T) (*Hub, *Bus) {
	events, err := NewBus(t.Context(), testenv.Wrap(t, testenv.Open(t, testenv.SQLiteURL(t))), nil, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return NewHub(events, nil), events
}

func TestAPushComesPushDelayAfterTheLastChange(t *testing.T) {
	h, events := newHub(t)
	synctest.Test(t, func(t *testing.T) {
		s := &Socket{hub: h, audience: Boards, writing: true} // So its queue is left for the test.
		h.sockets[s] = struct{}{}
		s.Follow(scores.ScopeOf(1, 0))
		pushedWithin := func(wait time.Duration) bool {
			time.Sleep(wait)
			synctest.Wait()
			s.mu.Lock()
			defer s.mu.Unlock()
			defer func() { s.queue = nil }()
			return len(s.queue) > 0
		}
		change := Event{Kind: ScoresChanged, Scope: scores.ScopeOf(1, 0)}
		events.Publish(change)
		assert.False(t, pushedWithin(Delay-1))
		events.Publish(change)
		assert.True(t, pushedWithin(1), "more changes do not put a push off")
		assert.True(t, pushedWithin(Delay), "that push was too early for the second change")
		events.Publish(Event{Kind: ScoresChanged, Scope: scores.ScopeOf(2, 0)})
		events.Publish(Event{Kind: BoardListChanged, Scope: change.Scope})
		assert.False(t, pushedWithin(time.Second))
		events.Publish(Event{Kind: Missed})
		assert.True(t, pushedWithin(Delay))
	})
}

func TestASlowPeerDelaysNoOtherAndAnIdleOneStaysOpen(t *testing.T) {
	h, _ := newHub(t)
	ctx, stop := context.WithCancel(t.Context())
	stopped, opened := make(chan error), make(chan *Socket, 1)
	go func() { stopped <- h.Run(ctx) }()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.Serve(w, r, Boards, "hall", func(s *Socket) func() {
			s.Follow(scores.Scope{})
			opened <- s
			return func() {}
		})
	}))
	server.Config.WriteTimeout, server.Config.ReadTimeout = time.Second, time.Second
	server.Start()
	defer server.Close()
	dial := func() (*websocket.Conn, *Socket) {
		conn, _, err := websocket.Dial(t.Context(), server.URL, nil) //nolint:bodyclose // Dial does.
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.CloseNow() })
		return conn, <-opened
	}
	_, slow := dial()
	quick, idle := dial()

	// Past the server's timeouts, and with a ping that goes unanswered.
	waiting, cancel := context.WithTimeout(t.Context(), 1200*time.Millisecond)
	defer cancel()
	require.Error(t, idle.conn.Ping(waiting))

	slow.Send(strings.Repeat("x", 32<<20)) // More than the network buffers.
	for i := range 2 * maxQueued {
		h.broadcast(topic{Boards, scores.Scope{}}, fmt.Sprint(i))
		_, got, err := quick.Read(t.Context())
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(i), string(got))
	}
	slow.mu.Lock()
	assert.LessOrEqual(t, len(slow.queue), maxQueued)
	slow.mu.Unlock()

	stop()
	require.NoError(t, <-stopped)
	assert.Empty(t, h.followers.Keys())
}
