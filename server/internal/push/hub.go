package push

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Delay is the least time between a change and its push. A replica may
// serve scores that it began to read less than this long ago: whichever replica
// a board then asks, the answer is newer than the change.
const Delay = 25 * time.Millisecond

const (
	// pingEvery is within the idle timeout of common proxies.
	pingEvery = 25 * time.Second
	// closeGrace is how long a stopping server waits for peers to say goodbye.
	closeGrace = time.Second
)

// The messages that need no more than a type.
const (
	RefreshScores = `{"type":"refresh-scores"}`
	RefreshBoards = `{"type":"refresh-boards"}`
)

// RefreshSection is RefreshScores for a leader, who follows several sections.
func RefreshSection(sectionID int64) string {
	return fmt.Sprintf(`{"type":"refresh-scores","sectionId":%d}`, sectionID)
}

// Audience is who is at the other end of a socket.
type Audience string

// The audiences.
const (
	Boards  Audience = "board"
	Leaders Audience = "leader"
)

type topic struct {
	audience Audience
	scope    scores.Scope
}

// Hub is safe for concurrent use.
type Hub struct {
	open *prometheus.GaugeVec
	// alive ends when the remaining sockets are to be cut off.
	alive   context.Context
	cutOff  context.CancelFunc
	reading sync.WaitGroup

	followers Index[topic, *Socket]

	mu      sync.Mutex
	stopped bool
	sockets map[*Socket]struct{}
	// held has the sockets of each board or session, oldest first.
	held map[string][]*Socket
	// due has the pushes that are waiting out Delay. True means that the same
	// thing has changed again since, and needs a second push.
	due map[Event]bool
}

// NewHub returns a hub that hears events.
func NewHub(events *Bus, registry prometheus.Registerer) *Hub {
	h := &Hub{
		sockets: map[*Socket]struct{}{}, held: map[string][]*Socket{}, due: map[Event]bool{},
		open: promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: "push_sockets_open", Help: "WebSockets open on this replica."}, []string{"audience"}),
	}
	h.open.WithLabelValues(string(Boards))
	h.open.WithLabelValues(string(Leaders))
	h.alive, h.cutOff = context.WithCancel(context.Background())
	events.Subscribe(h.hear)
	return h
}

func (h *Hub) hear(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch e.Kind {
	case ScoresChanged, BoardListChanged:
		h.schedule(e)
	case Missed:
		for _, t := range h.followers.Keys() {
			h.schedule(Event{Kind: ScoresChanged, Scope: t.scope})
			h.schedule(Event{Kind: BoardListChanged, Scope: t.scope})
		}
	}
}

// schedule pushes at most once in each Delay, and at least that long after the last change.
func (h *Hub) schedule(e Event) {
	if _, waiting := h.due[e]; waiting {
		h.due[e] = true
		return
	}
	h.due[e] = false
	time.AfterFunc(Delay, func() {
		h.mu.Lock()
		again := h.due[e]
		if delete(h.due, e); again {
			h.schedule(e)
		}
		h.mu.Unlock()
		if e.Kind == BoardListChanged {
			h.broadcast(topic{Leaders, e.Scope}, RefreshBoards)
			return
		}
		h.broadcast(topic{Leaders, e.Scope}, RefreshSection(e.SectionID))
		h.broadcast(topic{Boards, e.Scope}, RefreshScores)
	})
}

func (h *Hub) broadcast(t topic, message string) {
	for _, s := range h.followers.Get(t) {
		s.Send(message)
	}
}

// Follow replaces the scopes whose changes the socket is told of.
func (s *Socket) Follow(scopes ...scores.Scope) {
	h := s.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, open := h.sockets[s]; !open {
		scopes = nil
	}
	// Adding comes first, so that a scope that stays misses no push.
	for _, scope := range scopes {
		h.followers.Add(topic{s.audience, scope}, s)
	}
	for _, scope := range s.scopes {
		if !slices.Contains(scopes, scope) {
			h.followers.Remove(topic{s.audience, scope}, s)
		}
	}
	s.scopes = scopes
}

// add reports false once the hub has stopped.
func (h *Hub) add(s *Socket) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.stopped {
		h.sockets[s] = struct{}{}
		held := h.held[s.holder]
		if len(held) == MaxSockets {
			// There is no closing handshake, which a peer could draw out for seconds.
			oldest := held[0]
			go func() { _ = oldest.conn.CloseNow() }()
			held = slices.Delete(held, 0, 1)
		}
		h.held[s.holder] = append(held, s)
		h.reading.Add(1)
		h.open.WithLabelValues(string(s.audience)).Inc()
	}
	return !h.stopped
}

func (h *Hub) remove(s *Socket) {
	h.mu.Lock()
	delete(h.sockets, s)
	if h.held[s.holder] = slices.DeleteFunc(h.held[s.holder], func(other *Socket) bool { return other == s }); len(h.held[s.holder]) == 0 {
		delete(h.held, s.holder)
	}
	h.mu.Unlock()
	s.Follow()
	h.open.WithLabelValues(string(s.audience)).Dec()
}

// Run keeps the sockets alive until ctx ends, and then closes them.
func (h *Hub) Run(ctx context.Context) error {
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for stopped := false; !stopped; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			stopped = true
		}
		h.mu.Lock()
		h.stopped = stopped
		sockets := slices.Collect(maps.Keys(h.sockets))
		h.mu.Unlock()
		for _, s := range sockets {
			if stopped {
				s.goAway()
			} else {
				go s.ping()
			}
		}
	}
	defer h.cutOff()
	defer time.AfterFunc(closeGrace, h.cutOff).Stop()
	h.reading.Wait()
	return nil
}
