package device

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// askAgain is when a board is told to ask again while nothing can be read for it.
const askAgain = time.Minute

// reading is the totals for a board, and what came with them.
type reading struct {
	scoresync.Scores
	sectionName string
	level       ratelimit.Level
	// notice is set if no leader's login can read the section, and says who can mend that.
	notice string
}

// readShown is read, with tonight's points in place of the totals if the display asks for that.
func (s *Devices) readShown(ctx context.Context, req patrolcache.Request, d scores.Display) (reading, error) {
	r, err := s.read(ctx, req)
	if err != nil || !d.Tonight() {
		return r, err
	}
	points, err := s.cfg.Scores.OSM.PointsSince(ctx, scores.ScopeOf(req.UserID, req.SectionID).LedgerSection(), board.Morning(time.Now().In(s.cfg.Zone), 0))
	for i, p := range r.Patrols {
		r.Patrols[i].Score, r.Patrols[i].PendingDelta = points[p.PatrolID], 0
	}
	return r, err
}

// read gets a section's totals with the login of any of its leaders, beginning
// with req.UserID. It goes on to the next only for a reason that is one
// leader's own, so an outage of OSM costs no more calls with more leaders.
func (s *Devices) read(ctx context.Context, req patrolcache.Request) (reading, error) {
	first, err := s.readAs(ctx, req)
	if req.SectionID == scores.GameTeams || !cannotRead(err) && !s.outOfBudget(ctx, req, first, err) {
		return first, err
	}
	roster, rosterErr := s.cfg.Leaders.Roster(ctx)
	if rosterErr != nil {
		return first, rosterErr
	}
	tried := req.UserID
	for _, req.UserID = range slices.DeleteFunc(slices.Clone(roster.Listed[req.SectionID]), func(id int64) bool { return id == tried }) {
		next, nextErr := s.readAs(ctx, req)
		switch {
		case cannotRead(nextErr):
		case !s.outOfBudget(ctx, req, next, nextErr):
			return next, nextErr
		case cannotRead(err):
			first, err = next, nextErr // A budget comes back by itself, so this is the better thing to report.
		}
	}
	if !cannotRead(err) {
		return first, err
	}
	return s.lastKnown(ctx, req.SectionID, roster, err)
}

// cannotRead reports whether a leader's login has ended, or does not have the section.
func cannotRead(err error) bool {
	return errors.Is(err, osmclient.ErrRevoked) || errors.Is(err, patrolcache.ErrNoAccess)
}

// outOfBudget reports whether a read fell short because OSM is limiting the leader, or boards have reached the reserve for awards.
func (s *Devices) outOfBudget(ctx context.Context, req patrolcache.Request, r reading, err error) bool {
	return (r.Stale || err != nil) && errors.Is(s.cfg.Guard.Check(ratelimit.ForBoard(ctx), req.UserID, osmclient.EndpointPatrols), osmclient.ErrRateLimited)
}

// readAs reads with one leader's login. Unlike the cache, it returns ErrRevoked rather than old totals.
func (s *Devices) readAs(ctx context.Context, req patrolcache.Request) (r reading, err error) {
	if req.SectionID == scores.GameTeams {
		r.Scores, err = s.cfg.Scores.Scores(ctx, req)
		r.sectionName, r.level = "Game teams", ratelimit.LevelNone
		return r, err
	}
	checkLogin := func() error {
		if ended, err := s.cfg.Access.Logins.NeedsSignIn(ctx, req.UserID); ended || err != nil {
			return cmp.Or(err, osmclient.ErrRevoked)
		}
		return nil
	}
	if err := checkLogin(); err != nil {
		return r, err
	}
	// A refusal by OSM is left to the cache, which asks again from time to time and so notices its end.
	account, err := s.cfg.Access.Account(ctx, req.UserID)
	if err != nil && !errors.Is(err, credentials.ErrNotFound) {
		return r, err
	}
	section, listed := account.Section(req.SectionID)
	if !listed {
		return r, patrolcache.ErrNoAccess
	}
	r.sectionName = section.Name
	if r.Scores, err = s.cfg.Scores.Scores(ctx, req); r.Stale || err != nil {
		// This read may be what found the login revoked.
		if err = cmp.Or(checkLogin(), err); err != nil {
			return r, err
		}
	}
	state, err := s.cfg.Guard.State(ctx, req.UserID)
	r.level = state.Level
	return r, err
}

// lastKnown returns the totals that were last read, with the awards that are waiting, or cause if there are none.
// It returns none of a group that is not allowed, nor of a section that is in no leader's profile, since only a profile names its group.
func (s *Devices) lastKnown(ctx context.Context, sectionID int64, roster board.Roster, cause error) (r reading, err error) {
	if suspended, err := s.cfg.Access.Suspended(ctx, sectionID, roster.Listed[sectionID]...); suspended || err != nil {
		return r, cmp.Or(err, errOtherGroup)
	}
	snapshot, ok := s.cfg.Access.Cache.Peek(ctx, sectionID)
	if !ok || len(roster.Listed[sectionID]) == 0 {
		return r, cause
	}
	r = reading{sectionName: roster.SectionNames[sectionID], level: ratelimit.LevelNone, notice: roster.SignInAdvice(sectionID)}
	r.Freshness = patrolcache.Freshness{FetchedAt: snapshot.FetchedAt, ExpiresAt: time.Now().Add(askAgain), FromCache: true, Stale: true}
	r.Patrols, err = s.cfg.Scores.OSM.CachedScores(ctx, sectionID)
	return r, err
}

// Results returns the scores for a reveal that begins now. Each includes the points that are on their way to OSM.
// It returns none if the reveal is of saved standings, which the display has already.
func (s *Devices) Results(ctx context.Context, userID int64, scope scores.Scope) (fixed scores.Hiding, err error) {
	_, d, err := s.cfg.Settings.GetWithDisplay(ctx, scope)
	if err != nil || d.Hiding.Saved != nil {
		return fixed, err
	}
	r, err := s.readShown(ctx, patrolcache.Request{UserID: userID, SectionID: scope.SectionID, Board: true}, d)
	fixed.Tonight = d.Tonight()
	for _, p := range r.Patrols {
		p.Score, p.PendingDelta, p.HasPending = p.Score+p.PendingDelta, 0, false
		fixed.Results = append(fixed.Results, scores.ToPatrol(p))
	}
	return fixed, explain(err)
}
