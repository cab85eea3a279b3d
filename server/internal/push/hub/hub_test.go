package hub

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
	"github.com/patrolsync/patrolsync/server/internal/push/bus"
)

func newHub(t *testing.T) (*Hub, *bus.Bus) {
	events, err := bus.New(t.Context(), testenv.Open(t, testenv.SQLiteURL(t)), nil, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return New(events, nil), events
}

func TestAPushComesPushDelayAfterTheLastChange(t *testing.T) {
	h, events := newHub(t)
	synctest.Test(t, func(t *testing.T) {
		s := &Socket{hub: h, audience: Boards, writing: true} // So its queue is left for the test.
		h.sockets[s] = struct{}{}
		s.Follow(bus.ScopeOf(1, 0))
		pushedWithin := func(wait time.Duration) bool {
			time.Sleep(wait)
			synctest.Wait()
			s.mu.Lock()
			defer s.mu.Unlock()
			defer func() { s.queue = nil }()
			return len(s.queue) > 0
		}
		change := bus.Event{Kind: bus.Scores, Scope: bus.ScopeOf(1, 0)}
		events.Publish(change)
		assert.False(t, pushedWithin(PushDelay-1))
		events.Publish(change)
		assert.True(t, pushedWithin(1), "more changes do not put a push off")
		assert.True(t, pushedWithin(PushDelay), "that push was too early for the second change")
		events.Publish(bus.Event{Kind: bus.Scores, Scope: bus.ScopeOf(2, 0)})
		events.Publish(bus.Event{Kind: bus.BoardList, Scope: change.Scope})
		assert.False(t, pushedWithin(time.Second))
		events.Publish(bus.Event{Kind: bus.Missed})
		assert.True(t, pushedWithin(PushDelay))
	})
}

func TestASlowPeerDelaysNoOtherAndAnIdleOneStaysOpen(t *testing.T) {
	h, _ := newHub(t)
	ctx, stop := context.WithCancel(t.Context())
	stopped, opened := make(chan error), make(chan *Socket, 1)
	go func() { stopped <- h.Run(ctx) }()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.Serve(w, r, Boards, func(s *Socket) func() {
			s.Follow(bus.Scope{})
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
		h.broadcast(topic{Boards, bus.Scope{}}, fmt.Sprint(i))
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
