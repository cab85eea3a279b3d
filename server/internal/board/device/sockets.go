package device

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push"
)

const (
	storeTimeout = 20 * time.Second
	stopTimeout  = 3 * time.Second
)

// offeredToken finds a browser's token, since a browser can set no other header of a WebSocket.
func offeredToken(r *http.Request) string {
	for offer := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if token, ok := strings.CutPrefix(strings.TrimSpace(offer), "bearer."); ok {
			return token
		}
	}
	return ""
}

// serveSocket takes any origin: a browser never adds the token by itself.
func (s *Devices) serveSocket(w http.ResponseWriter, r *http.Request) {
	h, err := s.admit(w, r, cmp.Or(httpapi.Bearer(r), offeredToken(r)))
	b := h.board
	if err == nil && b == nil {
		// Any number of people share a link, so they would cut off each other's sockets.
		err = unauthorized(w, "A link has no socket. Ask for the scores from time to time.")
	}
	if err != nil {
		httpapi.AsError(r.Context(), err).Write(w)
		return
	}
	s.cfg.Hub.Serve(w, r, push.Boards, b.ID, func(socket *push.Socket) func() {
		c := &connection{peer: socket, zone: s.cfg.Zone}
		s.connections.Add(b.ID, c)
		s.record(b)
		ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
		defer cancel()
		// Read again now that the connection hears of changes, so that none falls between.
		if err := s.updateConnections(ctx, []string{b.ID}); err != nil {
			s.warn("connect_failed", err)
			socket.Close(websocket.StatusTryAgainLater, "the server had a fault")
		}
		return func() {
			s.connections.Remove(b.ID, c)
			s.record(cmp.Or(c.close(), b))
		}
	})
}

// record stores whether this replica has a socket of the board.
func (s *Devices) record(b *board.Board) {
	s.renewing.RLock()
	defer s.renewing.RUnlock()
	if s.stopped {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	unlock, err := s.recording.Lock(ctx, b.ID)
	if err == nil {
		defer unlock()
		if s.answers(b.ID) {
			err = s.cfg.Boards.Connected(ctx, b.ID)
		} else {
			err = s.cfg.Boards.Disconnected(ctx, b.ID)
		}
	}
	s.warn("presence_failed", err)
	s.cfg.Boards.Announce(*b)
}

func (s *Devices) answers(boardID string) bool {
	return slices.ContainsFunc(s.connections.Get(boardID), func(c *connection) bool { return !c.peer.Quiet() })
}

// updateConnections reads boards, and tells their sockets what has changed.
func (s *Devices) updateConnections(ctx context.Context, ids []string) error {
	paired, err := s.cfg.Boards.ByIDs(ctx, ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		b, ok := paired[id]
		for _, c := range s.connections.Get(id) {
			if ok {
				c.update(b)
			} else {
				c.unpair()
			}
		}
	}
	return nil
}

func (s *Devices) readAgain(ids ...string) {
	s.wakeFor(func() {
		for _, id := range ids {
			if len(s.connections.Get(id)) > 0 {
				s.changed[id] = struct{}{}
			}
		}
	})
}

// wakeFor calls note, under the lock, to leave work for Run, and wakes it. The bus's subscribers must not block.
func (s *Devices) wakeFor(note func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	note()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// catchUp does the work that was left with wakeFor.
func (s *Devices) catchUp(ctx context.Context) error {
	s.mu.Lock()
	changed, signedIn := slices.Collect(maps.Keys(s.changed)), s.signedIn
	clear(s.changed)
	s.signedIn = nil
	s.mu.Unlock()
	errs := []error{s.updateConnections(ctx, changed)}
	for _, userID := range signedIn {
		if connections := s.connections.All(); len(connections) > 0 {
			account, err := s.cfg.Access.Logins.Account(ctx, userID)
			errs = append(errs, err)
			for _, c := range connections {
				c.refreshIfReadBy(account)
			}
		}
	}
	return errors.Join(errs...)
}

// Run keeps the sockets up with their boards, and the boards marked online,
// until ctx ends. With no sockets it makes no queries.
func (s *Devices) Run(ctx context.Context) error {
	ticker := time.NewTicker(board.RenewEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			s.stop()
			return nil
		case <-s.wake:
			s.round(ctx, s.catchUp)
		case <-ticker.C:
			// Reading every board catches a change whose replica died before announcing it.
			s.round(ctx, func(ctx context.Context) error {
				return errors.Join(s.renew(ctx), s.updateConnections(ctx, s.connections.Keys()))
			})
		}
	}
}

func (s *Devices) round(ctx context.Context, work func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	s.warn("update_failed", work(ctx))
}

func (s *Devices) renew(ctx context.Context) error {
	s.renewing.Lock()
	defer s.renewing.Unlock()
	return s.cfg.Boards.Connected(ctx, slices.DeleteFunc(s.connections.Keys(), func(id string) bool { return !s.answers(id) })...)
}

// stop marks the boards offline together, rather than one by one as their sockets close.
func (s *Devices) stop() {
	s.renewing.Lock()
	defer s.renewing.Unlock()
	s.stopped = true
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	s.warn("presence_failed", s.cfg.Boards.Disconnected(ctx, s.connections.Keys()...))
}
