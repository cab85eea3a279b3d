package board

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// BoardScores is what a board shows. Its times are whole seconds in UTC.
type BoardScores struct {
	Section        BoardSection    `json:"section"`
	Patrols        []scores.Patrol `json:"patrols" doc:"In name order."`
	FromCache      bool            `json:"from_cache"`
	Stale          bool            `json:"stale" doc:"OSM should have been read again by now, and could not be."`
	CachedAt       time.Time       `json:"cached_at" doc:"When OSM was last read."`
	CacheExpiresAt time.Time       `json:"cache_expires_at" doc:"When to ask again, if no push comes first. It always lies ahead."`
	RateLimitState ratelimit.Level `json:"rate_limit_state" enum:"NONE,DEGRADED,BLOCKED"`
	Settings       BoardSettings   `json:"settings"`
	WebSocket      BoardSocket     `json:"websocket"`
}

// BoardSection is the section that a board shows now.
type BoardSection struct {
	ID   int64  `json:"id" example:"9001"`
	Name string `json:"name" example:"Scouts"`
}

// BoardSettings is the part of a section's settings that a board needs.
type BoardSettings struct {
	PatrolColors map[string]scores.Color `json:"patrolColors" doc:"By patrol id. A patrol may have none."`
}

// BoardSocket tells a board to open /ws/device.
type BoardSocket struct {
	Requested bool `json:"requested" doc:"Always true."`
}

// viewKey is all that a reply depends on, so the boards that agree in it can share one.
type viewKey struct {
	userID, sectionID int64
	// switchAt is the schedule's next switch, in seconds since 1970, or 0.
	switchAt int64
}

// view is a reply, ready to send.
type view struct {
	body         []byte
	etag, length []string
}

var jsonType = []string{"application/json"}

func (s *Devices) servePatrols(w http.ResponseWriter, r *http.Request) {
	v, err := s.viewFor(w, r)
	if err != nil {
		refusal := httpapi.AsError(r.Context(), err)
		s.replies.WithLabelValues(refusal.Code).Inc()
		refusal.Write(w)
		return
	}
	s.served.Inc()
	header := w.Header()
	header["Etag"] = v.etag
	if known := r.Header.Get("If-None-Match"); known == "*" || strings.Contains(known, strings.TrimPrefix(v.etag[0], "W/")) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	header["Content-Type"], header["Content-Length"] = jsonType, v.length
	_, _ = w.Write(v.body) // It fails only if the board has gone.
}

func (s *Devices) viewFor(w http.ResponseWriter, r *http.Request) (*view, error) {
	b, err := s.admit(r.Context(), w, bearer(r))
	if err != nil {
		return nil, err
	}
	sectionID, until := b.Showing(time.Now().In(s.cfg.Zone))
	if sectionID == nil {
		return nil, httpapi.Errorf(http.StatusBadRequest, "section_not_configured", "This board has no section. A leader can choose one in the app.")
	}
	key := viewKey{userID: b.UserID, sectionID: *sectionID}
	if !until.IsZero() {
		key.switchAt = until.Unix()
	}
	return s.views.get(r.Context(), key, s.readView)
}

func (s *Devices) readView(ctx context.Context, key viewKey) (*view, error) {
	reply, err := s.readScores(ctx, key)
	if err != nil {
		return nil, explain(err)
	}
	// The tag leaves out what changes with no effect on a board. It keeps the
	// expiry, or a 304 would leave the board with one that has passed.
	tagged := reply
	tagged.FromCache, tagged.CachedAt = false, time.Time{}
	sum := sha256.New()
	if err := json.NewEncoder(sum).Encode(tagged); err != nil {
		return nil, err
	}
	body, err := json.Marshal(reply)
	return &view{body: body, etag: []string{fmt.Sprintf(`W/"%x"`, sum.Sum(nil)[:12])}, length: []string{strconv.Itoa(len(body))}}, err
}

func (s *Devices) readScores(ctx context.Context, key viewKey) (reply BoardScores, err error) {
	settings, err := s.cfg.Settings.Get(ctx, scores.ScopeOf(key.userID, key.sectionID))
	if err != nil {
		return reply, err
	}
	totals, err := s.cfg.Scores.Scores(ctx, patrolcache.Request{UserID: key.userID, SectionID: key.sectionID, Board: true, InTermOnly: !settings.ShowBetweenTerms})
	var account credentials.Account
	state := ratelimit.State{Level: ratelimit.LevelNone}
	if key.sectionID != scores.GameTeams {
		// After the scores, whose read may be what finds the login revoked.
		absent, accountErr := s.cfg.Logins.NeedsSignIn(ctx, key.userID)
		if absent || accountErr != nil {
			return reply, cmp.Or(accountErr, osmclient.ErrRevoked)
		}
		if account, accountErr = s.cfg.Logins.Account(ctx, key.userID); accountErr != nil {
			return reply, accountErr
		}
		if err == nil {
			state, err = s.cfg.Guard.State(ctx, key.userID)
		}
	}
	section, _ := scores.FindSection(account, key.sectionID)
	return BoardScores{
		Section: BoardSection{ID: key.sectionID, Name: section.Name}, Patrols: httpapi.List(totals.Patrols, scores.ToPatrol),
		FromCache: totals.FromCache, Stale: totals.Stale, RateLimitState: state.Level,
		CachedAt: totals.FetchedAt.UTC().Truncate(time.Second), CacheExpiresAt: key.expiry(totals.ExpiresAt),
		Settings: BoardSettings{PatrolColors: settings.PatrolColors}, WebSocket: BoardSocket{Requested: true},
	}, err
}

// expiry rounds up, so that a board which wakes then finds something new. It
// stays ahead for as long as the reply is shared, but never passes a switch.
func (key viewKey) expiry(fresh time.Time) time.Time {
	seconds := max(fresh.Add(time.Second-1).Unix(), time.Now().Add(push.Delay).Unix()+1)
	if key.switchAt != 0 {
		seconds = min(seconds, key.switchAt)
	}
	return time.Unix(seconds, 0).UTC()
}

// explain turns a library's error into a board's reply. One that it does not know becomes a 500.
func explain(err error) error {
	switch {
	case errors.Is(err, patrolcache.ErrNoAccess):
		return httpapi.Errorf(http.StatusBadRequest, "section_not_found", "This board's leader no longer has its section in OSM. Choose another, or pair it again.")
	case errors.Is(err, patrolcache.ErrNotInTerm):
		return httpapi.Errorf(http.StatusConflict, "not_in_term", "The section is between terms. A leader can choose in the app to show the scores anyway.")
	case errors.Is(err, osmclient.ErrRevoked), errors.Is(err, credentials.ErrUndecryptable), errors.Is(err, credentials.ErrNotFound):
		return httpapi.Errorf(http.StatusForbidden, "blocked", "The leader who paired this board must sign in again.")
	}
	if reply := scores.ExplainOSM(err); reply != nil {
		return reply
	}
	return err
}
