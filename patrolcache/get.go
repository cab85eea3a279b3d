package patrolcache

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/ratelimit"
)

const (
	// refreshEvery is the least time between two reads of a section that leaders ask for.
	refreshEvery = 10 * time.Second
	// fallbackAfter is how long a caller waits for another's read before it serves the old snapshot.
	fallbackAfter = 3 * time.Second
	readLockTTL   = 10 * time.Second
	// readTimeout bounds a read, which its caller cannot cancel. Without it, a reader on
	// a dead connection to a database would keep the section's lock from every replica.
	readTimeout = time.Minute
)

var errReadTimeout = errors.New("the read of the section took too long")

// Request asks for a section on behalf of a leader, whose login reads OSM if need be.
type Request struct {
	UserID    int64
	SectionID int64
	// Refresh reads the terms and the scores from OSM now, unless that was
	// done for the section in the last 10 seconds.
	Refresh bool
	// Board says that the read is for a scoreboard, and so must leave the end
	// of the leader's budget for writes.
	Board bool
	// InTermOnly asks for ErrNotInTerm between terms, rather than the latest term's patrols.
	InTermOnly bool
}

// Result is a snapshot and how far to trust it.
type Result struct {
	Snapshot Snapshot
	Freshness
	// Changed is true if this call read patrols that differ from the snapshot before.
	Changed bool
	// Terms are the section's terms as they are now known, in any order.
	Terms []osmclient.Term
}

// Freshness describes the age of what is served.
type Freshness struct {
	FetchedAt time.Time
	// ExpiresAt is when to ask again. It always lies ahead.
	ExpiresAt time.Time
	// FromCache is false if this call read OSM.
	FromCache bool
	// Stale is true if the snapshot is past its time and OSM could not be read.
	Stale bool
}

// Get returns the section's snapshot, reading OSM if it is not fresh and nobody
// else is doing so. The user's right is checked first.
//
// Its errors are ErrNoAccess and ErrNotInTerm and, only if there is no snapshot
// to fall back on, those of osmclient.
func (c *Cache) Get(ctx context.Context, req Request, versions Versions) (Result, error) {
	if req.Board {
		ctx = ratelimit.ForBoard(ctx)
	}
	result, err := c.get(ctx, req, versions)
	if err == nil && c.cfg.Observer.Served != nil {
		c.cfg.Observer.Served(req.SectionID, result.Freshness)
	}
	return result, err
}

func (c *Cache) get(ctx context.Context, req Request, versions Versions) (Result, error) {
	account, err := c.Authorize(ctx, req.UserID, req.SectionID)
	if err != nil {
		return Result{}, err
	}
	v := c.look(ctx, req, account)
	if result, done, err := v.answer(ctx); done {
		return result, err
	}

	unlock, err := c.lock(ctx, req.SectionID, v.Snapshot != nil)
	if err != nil {
		return v.fallback(err)
	}
	defer unlock()
	v = c.look(ctx, req, account)
	if result, done, err := v.answer(ctx); done {
		return result, err
	}

	// The read goes on if the caller leaves. Otherwise impatient callers would
	// each start one, and a hanging OSM would never be backed off from.
	detached, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), readTimeout, errReadTimeout)
	defer cancel()
	previous := v.Snapshot
	f := c.fetch(detached, v.req, v.Terms, versions)
	v.entry = f.entry
	if f.err != nil {
		c.log.WarnContext(ctx, "could not read the section", "event", "fetch_failed", "section_id", req.SectionID, "user_id", req.UserID, "error", f.err)
		return v.fallback(f.err)
	}
	result := v.serve(v.FreshUntil)
	result.FromCache, result.Changed = false, previous == nil || !samePatrols(previous.Patrols, v.Snapshot.Patrols)
	return result, nil
}

// lock makes the caller the only one to read the section. A caller that has a
// snapshot to fall back on waits only briefly.
func (c *Cache) lock(ctx context.Context, sectionID int64, hasFallback bool) (unlock func(), err error) {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	if hasFallback {
		defer time.AfterFunc(fallbackAfter, cancel).Stop()
	}
	return c.reading.Lock(waiting, "read:"+key(sectionID))
}

// view is a section's entry as loaded for one request, with the caller's account.
type view struct {
	*Cache
	entry
	req     Request
	account credentials.Account
}

func (c *Cache) look(ctx context.Context, req Request, account credentials.Account) view {
	e := c.load(ctx, req.SectionID)
	e.Terms = e.Terms.merge(account, req.SectionID)
	req.Refresh = req.Refresh && c.cfg.Now().Sub(e.RefreshedAt) >= refreshEvery
	return view{Cache: c, entry: e, req: req, account: account}
}

// answer settles the request without calling OSM, when the snapshot is fresh, the
// result is known already, or a call would be refused. Otherwise done is false.
func (v view) answer(ctx context.Context) (result Result, done bool, err error) {
	if !v.req.Refresh {
		now := v.cfg.Now()
		refusedAt, refused := v.Refused[v.req.UserID]
		if refused && now.Sub(refusedAt) < v.cfg.TTL && !v.account.ReadAt.After(refusedAt) {
			return Result{}, true, ErrNoAccess
		}
		termID, err := v.termID(v.Terms, v.req.InTermOnly)
		if err != nil && v.Terms.valid(now, v.cfg.Zone) {
			return Result{}, true, err
		}
		if err == nil && !refused && v.fresh(termID) {
			return v.serve(v.FreshUntil), true, nil
		}
		if outage := v.outageFor(v.req.UserID); now.Before(outage.RetryAt) {
			result, err := v.fallback(outage.err())
			return result, true, err
		}
	}
	err = v.cfg.OSM.Check(ctx, v.req.UserID, osmclient.EndpointPatrols)
	if absent, _ := v.cfg.Credentials.NeedsSignIn(ctx, v.req.UserID); absent {
		err = osmclient.ErrRevoked
	}
	if err != nil {
		result, err := v.fallback(err)
		return result, true, err
	}
	return Result{}, false, nil
}

func (v view) fresh(termID int64) bool {
	return v.Snapshot != nil && v.Snapshot.TermID == termID && v.cfg.Now().Before(v.FreshUntil)
}

// fallback serves the old snapshot, marked stale, in place of a failed read. A
// missing right or term is still reported, since no snapshot makes up for those.
func (v view) fallback(cause error) (Result, error) {
	_, refused := v.Refused[v.req.UserID]
	if refused || errors.Is(cause, ErrNoAccess) {
		return Result{}, ErrNoAccess
	}
	if v.Snapshot == nil {
		return Result{}, cause
	}
	if _, err := v.termID(v.Terms, v.req.InTermOnly); err != nil {
		return Result{}, err
	}
	now := v.cfg.Now()
	retryAt, limited := osmclient.RetryAt(cause)
	if !limited {
		retryAt = v.outageFor(v.req.UserID).RetryAt
	}
	if !retryAt.After(now) {
		retryAt = now.Add(v.cfg.TTL / 5)
	}
	// Another leader's login may bring new scores before this one's limit ends.
	result := v.serve(earliest(retryAt, now.Add(6*v.cfg.TTL)))
	result.Stale = true
	return result, nil
}

func (v view) serve(expiresAt time.Time) Result {
	if now := v.cfg.Now(); !expiresAt.After(now) {
		expiresAt = now.Add(v.cfg.TTL) // The read itself took longer than the TTL.
	}
	return Result{Snapshot: *v.Snapshot, Terms: v.Terms.List, Freshness: Freshness{FetchedAt: v.Snapshot.FetchedAt, ExpiresAt: expiresAt, FromCache: true}}
}

func samePatrols(a, b []Patrol) bool {
	return slices.EqualFunc(a, b, func(a, b Patrol) bool { return a.Patrol == b.Patrol })
}
