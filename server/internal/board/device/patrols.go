package device

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// askWhileHidden is when a board with no socket is told to ask again, so that it keeps up with a reveal.
const askWhileHidden = 10 * time.Second

var (
	errUnconfirmed = errors.New("no manager has confirmed the board since the restore")
	errOtherGroup  = errors.New("the section's group is not allowed")
)

// BoardScores is what a board shows. Its times are whole seconds in UTC.
type BoardScores struct {
	Section        BoardSection    `json:"section"`
	Patrols        []scores.Patrol `json:"patrols" doc:"In name order, unless the board's adapter switch is on."`
	FromCache      bool            `json:"from_cache"`
	Stale          bool            `json:"stale" doc:"OSM should have been read again by now, and could not be."`
	CachedAt       time.Time       `json:"cached_at" doc:"When OSM was last read."`
	CacheExpiresAt time.Time       `json:"cache_expires_at" doc:"When to ask again, if no push comes first. It always lies ahead."`
	RateLimitState ratelimit.Level `json:"rate_limit_state" enum:"NONE,DEGRADED,BLOCKED" doc:"DEGRADED: few of OSM's requests are left, so scores are cached for longer. BLOCKED: none are, or OSM has blocked the leader or the application."`
	Settings       BoardSettings   `json:"settings"`
	WebSocket      BoardSocket     `json:"websocket"`
	Notice         string          `json:"notice,omitempty" doc:"Only while no leader's login can read the section: who can mend that, for the board to show."`
	Display        *BoardDisplay   `json:"display,omitempty" doc:"Absent while patrols has every patrol's total."`

	Reasons map[string]BoardReason `json:"reasons,omitempty" doc:"By patrol id: its newest award with a note from the last 30 seconds, if the section shows reasons. Never for a link, or while the scores are hidden. Do not store them."`
}

// askAgainBy brings the reply's expiry forward, for a change that nothing will announce. The zero time is no change.
func (b *BoardScores) askAgainBy(change time.Time) {
	if !change.IsZero() && change.Before(b.CacheExpiresAt) {
		b.CacheExpiresAt = change
	}
}

// BoardDisplay says how a board's scores depart from the totals.
type BoardDisplay struct {
	Tonight bool          `json:"tonight" doc:"Each score is tonight's points, with those that are on their way to OSM."`
	Hidden  bool          `json:"hidden" doc:"patrols has only those that have been revealed, which are in the last places."`
	Lineup  []BoardPatrol `json:"lineup,omitempty" doc:"Once a reveal has begun: every patrol, revealed or not, in name order."`
}

// BoardPatrol is a patrol without its score.
type BoardPatrol struct {
	ID   string `json:"id" example:"501"`
	Name string `json:"name" example:"Eagles"`
}

// BoardSection is the section that a board shows now.
type BoardSection struct {
	ID   int64  `json:"id" example:"9001"`
	Name string `json:"name" example:"Scouts"`
}

// BoardSettings is the part of a section's settings that a board needs.
type BoardSettings struct {
	PatrolColors  map[string]scores.Color `json:"patrolColors" doc:"By patrol id. A patrol may have none."`
	PatrolEmblems map[string]string       `json:"patrolEmblems,omitempty" doc:"One emoji each, by patrol id. A patrol may have none."`
}

// BoardSocket tells a board to open /ws/device.
type BoardSocket struct {
	Requested bool `json:"requested" doc:"True for a board. A link has no socket."`
}

// viewKey is all that a reply depends on, so the boards that agree in it can share one.
type viewKey struct {
	scope scores.Scope
	// readerID is the leader whose login is tried first.
	readerID      int64
	adapter, link bool
	// unconfirmed is set, with no scope, for a board that has waited for a manager since a restore.
	unconfirmed bool
	// switchAt is the schedule's next switch, in seconds since 1970, or 0.
	switchAt int64
}

// viewOf returns the key of a board's reply, which is zero if it shows nothing, and when that may next change.
func viewOf(b *board.Board, now time.Time) (key viewKey, until time.Time) {
	if b.Unconfirmed {
		return viewKey{adapter: b.Adapter, unconfirmed: true}, until
	}
	shown, until := b.Showing(now)
	if shown == nil {
		return key, until
	}
	key = viewKey{scope: shown.Scope, readerID: b.ReaderOf(*shown), adapter: b.Adapter}
	if !until.IsZero() {
		key.switchAt = until.Unix()
	}
	return key, until
}

// view is a reply, ready to send.
type view struct {
	body         []byte
	etag, length []string
	// hidden is set if the scores are hidden, and none has been revealed.
	hidden bool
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
	h, err := s.admit(w, r, httpapi.Bearer(r))
	if err != nil {
		return nil, err
	}
	key := h.viewAt(time.Now().In(s.cfg.Zone))
	if key == (viewKey{}) {
		return nil, httpapi.Errorf(http.StatusBadRequest, "section_not_configured", "This board has no section. A leader can choose one in the app.")
	}
	v, err := s.views.Get(r.Context(), key, s.readView)
	if err == nil && h.board != nil && h.board.ScoresHidden != v.hidden {
		// Leaders who hide the scores are told which boards that has reached.
		_, noteErr := s.cfg.Boards.Update(r.Context(), h.board.ID, func(b *board.Board) error {
			b.ScoresHidden = v.hidden
			return nil
		})
		s.warn("hidden_not_noted", noteErr)
	}
	return v, err
}

func (s *Devices) readView(ctx context.Context, key viewKey) (*view, error) {
	reply, err := s.readScores(ctx, key)
	if key.adapter {
		reply, err = forAdapter(reply, err, key)
	}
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
	hidden := reply.Display != nil && reply.Display.Hidden && len(reply.Patrols) == 0
	return &view{hidden: hidden, body: body, etag: []string{fmt.Sprintf(`W/"%x"`, sum.Sum(nil)[:12])}, length: []string{strconv.Itoa(len(body))}}, err
}

// readScores returns, with an error from OSM, as much of the reply as is known.
func (s *Devices) readScores(ctx context.Context, key viewKey) (BoardScores, error) {
	if key.unconfirmed {
		return BoardScores{Patrols: []scores.Patrol{}, Settings: BoardSettings{PatrolColors: map[string]scores.Color{}}, WebSocket: BoardSocket{Requested: true}}, errUnconfirmed
	}
	settings, display, err := s.cfg.Settings.GetWithDisplay(ctx, key.scope)
	if err != nil {
		return BoardScores{}, err
	}
	var reply BoardScores
	if display.Hidden() {
		reply = hiddenScores(display.Hiding, time.Now())
	} else {
		var r reading
		r, err = s.readShown(ctx, patrolcache.Request{UserID: key.readerID, SectionID: key.scope.SectionID, Board: true, InTermOnly: !settings.ShowBetweenTerms}, display)
		reply = BoardScores{
			Section: BoardSection{Name: r.sectionName}, Patrols: httpapi.List(r.Patrols, scores.ToPatrol),
			FromCache: r.FromCache, Stale: r.Stale, RateLimitState: r.level, Notice: r.notice, CachedAt: r.FetchedAt, CacheExpiresAt: r.ExpiresAt,
		}
	}
	if display.Hidden() || display.Tonight() {
		lineup := httpapi.List(display.Hiding.Results, func(p scores.Patrol) BoardPatrol { return BoardPatrol{ID: p.ID, Name: p.Name} })
		reply.Display = &BoardDisplay{Tonight: board.ShowsTonight(display), Hidden: display.Hidden(), Lineup: lineup}
	}
	if err == nil && key.showsReasons(settings, display) {
		err = s.addReasons(ctx, &reply, key.scope)
	}
	reply.askAgainBy(display.TonightUntil)
	reply.askAgainBy(display.Hiding.Until)
	reply.Section.ID, reply.CachedAt, reply.CacheExpiresAt = key.scope.SectionID, reply.CachedAt.UTC().Truncate(time.Second), key.expiry(reply.CacheExpiresAt)
	reply.Settings, reply.WebSocket = BoardSettings{PatrolColors: settings.PatrolColors, PatrolEmblems: settings.PatrolEmblems}, BoardSocket{Requested: !key.link}
	return reply, err
}

// hiddenScores reads neither OSM nor the ledger, so not even its times tell of an award.
// Those move in steps, so that the ETag holds from one request to the next.
func hiddenScores(h scores.Hiding, now time.Time) BoardScores {
	step := now.Truncate(askWhileHidden)
	return BoardScores{
		Section: BoardSection{Name: h.Title()}, Patrols: board.LastPlaces(h.Results, h.Revealed),
		FromCache: true, RateLimitState: ratelimit.LevelNone, CachedAt: step, CacheExpiresAt: step.Add(askWhileHidden),
	}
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
	case errors.Is(err, errUnconfirmed):
		return httpapi.Errorf(http.StatusForbidden, "not_confirmed", "The server was restored from a backup, so a leader must confirm this board in the app, under Boards.")
	case errors.Is(err, errOtherGroup):
		return httpapi.Errorf(http.StatusBadRequest, "section_not_found", "This section's group is not allowed on this server. Its scores come back if the group is let in again.")
	case errors.Is(err, patrolcache.ErrNoAccess):
		return httpapi.Errorf(http.StatusBadRequest, "section_not_found", "No leader who has signed in has this board's section in OSM. One of its leaders must sign in, or the board must be paired again.")
	case errors.Is(err, patrolcache.ErrNotInTerm):
		return httpapi.Errorf(http.StatusConflict, "not_in_term", "The section is between terms. A leader can choose in the app to show the scores anyway.")
	case errors.Is(err, osmclient.ErrRevoked):
		return httpapi.Errorf(http.StatusForbidden, "blocked", "A leader of this board's section must sign in again.")
	}
	if reply := signin.ExplainOSM(err); reply != nil {
		return reply
	}
	return err
}
