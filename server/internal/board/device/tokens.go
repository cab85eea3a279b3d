package device

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

const (
	// tokenLife is how long a token's holder is remembered. A replica that misses
	// an event serves an unpaired board or an ended link for no longer.
	tokenLife = time.Second
	// seenEvery is how old a board's lastSeenAt may grow, so that most polls need no write.
	seenEvery = time.Minute

	// These limit one board's requests.
	boardPerSecond, boardBurst = 20, 500
	// These limit the requests with one link from one address. A hall's Wi-Fi is
	// one address, and they allow for a thousand pages on it that each ask every 10 s.
	linkPerSecond, linkBurst = 100, 2000
)

// holder is what a token belongs to: a board, or else a read-only link. Callers share it, and must not change it.
type holder struct {
	board *board.Board
	link  scores.Link
}

// linkUse is a link at one address, so that nobody can use up a link's requests for those elsewhere.
type linkUse struct {
	id      string
	address netip.Addr
}

// admit returns the holder of a request's token, and counts the request.
func (s *Devices) admit(w http.ResponseWriter, r *http.Request, token string) (holder, error) {
	h, err := s.tokens.Get(r.Context(), token, s.readHolder)
	switch {
	case errors.Is(err, scores.ErrSuspended):
		return h, unauthorized(w, signin.OnHold("link", err).Message).About("")
	case errors.Is(err, scores.ErrNoGrant):
		return h, unauthorized(w, "This board is not paired. Pair it again.")
	case err != nil:
		return h, err
	case h.board == nil:
		if wait, ok := s.linkRequests.Take(linkUse{h.link.ID, s.cfg.Proxies.Caller(r)}); !ok {
			return h, httpapi.RateLimited("Too many people on this network are using the link.", wait)
		}
	default:
		if wait, ok := s.boardRequests.Take(h.board.ID); !ok {
			return h, httpapi.RateLimited("This board is sending more than 20 requests a second.", wait)
		}
	}
	return h, nil
}

// unauthorized names a field, by which a page knows that the refusal is final.
func unauthorized(w http.ResponseWriter, message string) *httpapi.Error {
	w.Header().Set("WWW-Authenticate", "Bearer")
	return httpapi.Errorf(http.StatusUnauthorized, "unauthorized", "%s", message).About("Authorization")
}

// readHolder returns scores.ErrNoGrant if neither a board nor a link has the token.
func (s *Devices) readHolder(ctx context.Context, token string) (holder, error) {
	if token == "" {
		return holder{}, scores.ErrNoGrant
	}
	b, err := s.cfg.Boards.ByToken(ctx, token)
	if errors.Is(err, board.ErrNoBoard) {
		link, err := s.cfg.Links.ByToken(ctx, token)
		return holder{link: link}, err
	}
	if err == nil && time.Since(b.LastSeenAt) > seenEvery {
		s.warn("seen_failed", s.cfg.Boards.Seen(ctx, b.ID))
	}
	return holder{board: &b}, err
}

// viewAt returns the key of the holder's reply, which is zero for a board that shows nothing.
func (h holder) viewAt(now time.Time) viewKey {
	if h.board == nil {
		return viewKey{scope: h.link.Scope(), readerID: h.link.UserID, link: true}
	}
	key, _ := viewOf(h.board, now)
	return key
}
