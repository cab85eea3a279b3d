package push

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Subprotocol is the answer to a client that offers it.
const Subprotocol = "patrolsync"

const (
	writeTimeout = 10 * time.Second
	// maxQueued is how far behind a peer may fall. It catches up by connecting again.
	maxQueued = 256
	// MaxSockets is how many sockets one board or one session may hold on a replica.
	MaxSockets = 16
	// quietAfter allows for one lost ping.
	quietAfter = 2*pingEvery + writeTimeout
)

// Socket is one peer. None of its methods waits for the peer.
type Socket struct {
	hub      *Hub
	conn     *websocket.Conn
	audience Audience
	// holder is the board or the session that opened it.
	holder string
	// scopes is guarded by the hub's mutex.
	scopes []scores.Scope
	// heardAt is in seconds since 1970.
	heardAt atomic.Int64

	mu      sync.Mutex
	queue   []string
	writing bool
	// goodbye is how to close, once the queue is empty.
	goodbye *websocket.CloseError
}

// Serve upgrades a request whose sender and origin the caller has checked. It
// calls opened, and the function that this returns once the socket has closed.
// It does not wait for that, so the request's memory is freed.
//
// holder identifies the board or the session. Beyond MaxSockets its oldest socket is
// cut off, since that may be a dead one, and refusing the new one would lock the holder out.
func (h *Hub) Serve(w http.ResponseWriter, r *http.Request, audience Audience, holder string, opened func(*Socket) (closed func())) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		w.Header().Set("Upgrade", "websocket")
		httpapi.Errorf(http.StatusUpgradeRequired, "upgrade_required", "This route is a WebSocket. If you opened one, a proxy has dropped the Upgrade header.").Write(w)
		return
	}
	s := &Socket{hub: h, audience: audience, holder: holder}
	s.hear()
	var err error
	s.conn, err = websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols: []string{Subprotocol}, InsecureSkipVerify: true,
		OnPingReceived: func(context.Context, []byte) bool { s.hear(); return true },
		OnPongReceived: func(context.Context, []byte) { s.hear() },
	})
	if err != nil {
		return // Accept has replied.
	}
	if !h.add(s) {
		_ = s.conn.CloseNow()
		return
	}
	go s.read(opened(s))
}

// read runs until the socket closes. Reading is also what answers the protocol's own pings.
func (s *Socket) read(closed func()) {
	defer s.hub.reading.Done()
	for {
		_, message, err := s.conn.Read(s.hub.alive)
		if err != nil {
			break
		}
		s.hear()
		s.answer(message)
	}
	_ = s.conn.CloseNow()
	s.hub.remove(s)
	closed()
}

// answer replies to a ping message, and ignores any other. A page cannot see the protocol's
// pings, so this is how it notices a silent socket. It also learns the server's clock from it.
func (s *Socket) answer(message []byte) {
	var frame struct {
		Type   string  `json:"type"`
		SentMs float64 `json:"sentMs"`
		NowMs  int64   `json:"nowMs"`
	}
	if json.Unmarshal(message, &frame) == nil && frame.Type == "ping" {
		frame.Type, frame.NowMs = "pong", time.Now().UnixMilli()
		pong, _ := json.Marshal(frame) // What was decoded encodes.
		s.Send(string(pong))
	}
}

func (s *Socket) hear() { s.heardAt.Store(time.Now().Unix()) }

// Quiet reports whether the peer has stopped answering pings. That closes
// nothing: TCP decides whether it has gone.
func (s *Socket) Quiet() bool { return time.Since(time.Unix(s.heardAt.Load(), 0)) > quietAfter }

func (s *Socket) ping() {
	ctx, cancel := context.WithTimeout(s.hub.alive, writeTimeout)
	defer cancel()
	_ = s.conn.Ping(ctx) // Quiet reports the lack of an answer.
}

// Send queues a text frame, unless the same one is already last in the queue.
func (s *Socket) Send(message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch n := len(s.queue); {
	case s.goodbye != nil, n > 0 && s.queue[n-1] == message:
	case n == maxQueued:
		s.queue, s.goodbye = nil, &websocket.CloseError{Code: websocket.StatusTryAgainLater, Reason: "too slow"}
	default:
		s.queue = append(s.queue, message)
		s.startWriting()
	}
}

// Close closes the socket after what has been sent.
func (s *Socket) Close(code websocket.StatusCode, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.goodbye == nil {
		s.goodbye = &websocket.CloseError{Code: code, Reason: reason}
		s.startWriting()
	}
}

func (s *Socket) goAway() { s.Close(websocket.StatusGoingAway, "the server is stopping") }

func (s *Socket) startWriting() {
	if !s.writing {
		s.writing = true
		go s.write()
	}
}

// write runs only while there is something to send, and for one socket, so a slow peer delays no other.
func (s *Socket) write() {
	for {
		s.mu.Lock()
		batch, goodbye := s.queue, s.goodbye
		s.queue, s.writing = nil, len(batch) > 0 || goodbye != nil
		s.mu.Unlock()
		if len(batch) == 0 {
			if goodbye != nil {
				_ = s.conn.Close(goodbye.Code, goodbye.Reason) // It is closed either way.
			}
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
		for _, message := range batch {
			if s.conn.Write(ctx, websocket.MessageText, []byte(message)) != nil {
				_ = s.conn.CloseNow()
				break
			}
		}
		cancel()
	}
}
