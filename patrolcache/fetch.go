package patrolcache

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
)

// Reading is one reply of OSM.
type Reading struct {
	Patrols   []osmclient.Patrol
	RepliedAt time.Time
	// Terms are the section's terms as they were known at the time, in any order.
	Terms []osmclient.Term
}

// Read reads the section from OSM now, whatever is cached, and keeps the result
// as its snapshot. It is for a caller that is about to write, so unlike a
// snapshot its totals are never older ones.
func (c *Cache) Read(ctx context.Context, userID, sectionID int64, versions Versions) (Reading, error) {
	account, err := c.listing(ctx, userID, sectionID)
	if err != nil {
		return Reading{}, err
	}
	known := c.load(ctx, sectionID).Terms.merge(account, sectionID)
	f := c.fetch(ctx, Request{UserID: userID, SectionID: sectionID}, known, versions)
	if errors.Is(f.err, ErrNotInTerm) {
		// An award is waiting for a term to be added, so look again next time.
		c.remember(ctx, sectionID, func(e *entry) { e.Terms.DroppedAt = c.cfg.Now().Add(time.Nanosecond) })
	}
	return f.reading, f.err
}

// fetched is the result of one attempt to read a section from OSM.
type fetched struct {
	err   error
	terms terms
	// reading, snapshot and freshFor are set if err is nil.
	reading  Reading
	snapshot Snapshot
	freshFor time.Duration
	// called is set once OSM has been asked for the patrols, and termsFailed if err came from reading the terms.
	called, termsFailed bool
	// entry is the section's entry afterwards.
	entry entry
}

// fetch reads the section from OSM and records the result, good or bad.
func (c *Cache) fetch(ctx context.Context, req Request, known terms, versions Versions) fetched {
	var f fetched
	f.terms, f.err = c.currentTerms(ctx, known, req)
	if f.termsFailed = f.err != nil; !f.termsFailed {
		f.err = c.readPatrols(ctx, req, versions, &f)
	}
	if errors.Is(f.err, osmclient.ErrInvalidRequest) && f.terms.ReadAt.Equal(known.ReadAt) {
		c.retryInNewTerm(ctx, req, versions, &f)
	}
	c.remember(context.WithoutCancel(ctx), req.SectionID, func(e *entry) {
		if !f.terms.ReadAt.Before(e.Terms.ReadAt) {
			e.Terms = f.terms
		}
		if req.Refresh {
			e.RefreshedAt = c.cfg.Now()
		}
		if f.err == nil {
			e.succeed(req.UserID, f)
		} else if ctx.Err() == nil || errors.Is(context.Cause(ctx), errReadTimeout) {
			c.fail(e, req.UserID, f)
		}
		f.entry = *e
	})

	if observe := c.cfg.Observer.Fetched; observe != nil {
		observe(req.SectionID, f.err)
	}
	if _, ends, ok := f.terms.section().CurrentTerm(c.cfg.Now(), c.cfg.Zone); ok && c.cfg.Observer.InTerm != nil {
		c.cfg.Observer.InTerm(req.SectionID, ends)
	}
	return f
}

// retryInNewTerm follows a read that OSM called invalid, perhaps because its term
// was deleted. It reads the terms again, and then the patrols if the term has changed.
func (c *Cache) retryInNewTerm(ctx context.Context, req Request, versions Versions, f *fetched) {
	req.Refresh = true
	fresh, err := c.currentTerms(ctx, f.terms, req)
	if err != nil {
		f.err = err
		return
	}
	f.terms = fresh
	if termID, _ := c.termID(fresh, req.InTermOnly); termID != f.snapshot.TermID {
		f.err = c.readPatrols(ctx, req, versions, f)
	}
}

func (c *Cache) readPatrols(ctx context.Context, req Request, versions Versions, f *fetched) error {
	termID, err := c.termID(f.terms, req.InTermOnly)
	if err != nil {
		return err
	}
	return c.cfg.Credentials.Do(ctx, req.UserID, func(auth osmclient.Auth) error {
		var noted map[int64]int64
		if versions != nil {
			if noted, err = versions(ctx); err != nil {
				return err
			}
		}
		f.snapshot = Snapshot{TermID: termID, ReadBy: req.UserID, FetchedAt: c.cfg.Now()}
		f.called = true
		patrols, _, err := c.cfg.OSM.Patrols(ctx, auth, req.SectionID, termID)
		if err != nil {
			return err
		}
		f.reading = Reading{Patrols: patrols, RepliedAt: c.cfg.Now(), Terms: f.terms.List}
		// State's error is about the service block, which has no bearing on the slowdown.
		state, _ := c.cfg.OSM.State(ctx, req.UserID)
		f.freshFor = c.cfg.TTL * time.Duration(state.Slowdown)
		for _, p := range patrols {
			f.snapshot.Patrols = append(f.snapshot.Patrols, Patrol{Patrol: p, Version: noted[p.ID]})
		}
		return nil
	})
}

func (e *entry) succeed(userID int64, f fetched) {
	delete(e.Outages, allUsers)
	delete(e.Outages, userID)
	delete(e.Refused, userID)
	next := f.snapshot
	if e.Snapshot != nil {
		if e.Snapshot.FetchedAt.After(next.FetchedAt) {
			return // A read that began later has already come back.
		}
		next.Patrols = keepReadable(next.Patrols, e.Snapshot.Patrols)
	}
	e.Snapshot, e.FreshUntil = &next, next.FetchedAt.Add(f.freshFor)
}

// keepReadable gives each patrol whose total is unreadable the one it had before.
func keepReadable(patrols, previous []Patrol) []Patrol {
	patrols = slices.Clone(patrols)
	for i, p := range patrols {
		if !p.PointsUnreadable {
			continue
		}
		if j := slices.IndexFunc(previous, func(old Patrol) bool { return old.ID == p.ID }); j >= 0 {
			old := previous[j]
			patrols[i].Points, patrols[i].PointsUnreadable, patrols[i].Version = old.Points, old.PointsUnreadable, old.Version
		}
	}
	return patrols
}

// fail records what will keep the next caller from repeating a failed read.
// Limits, blocks and revocations need no record: they are refused locally.
func (c *Cache) fail(e *entry, userID int64, f fetched) {
	now, err := c.cfg.Now(), f.err
	switch {
	case refusedLocally(err), errors.Is(err, ErrNoAccess), errors.Is(err, ErrNotInTerm):
		return
	case !fromOSM(err):
		// Our own storage has failed. If that came after a call, the next caller would make the call again.
		if f.called || f.termsFailed {
			c.backOff(e, userID, err)
		}
		if f.termsFailed {
			e.Terms.ExcusedUntil = now.Add(c.cfg.TTL)
		}
		return
	case errors.Is(err, osmclient.ErrForbidden):
		maps.DeleteFunc(e.Refused, func(_ int64, at time.Time) bool { return now.Sub(at) > c.cfg.FallbackTTL })
		if e.Refused == nil {
			e.Refused = map[int64]time.Time{}
		}
		e.Refused[userID] = now
	case ofLogin(err):
		c.backOff(e, userID, err)
	default:
		c.backOff(e, allUsers, err)
	}
	if failedAt(err, osmclient.EndpointProfile) {
		e.Terms.ExcusedUntil = now.Add(c.cfg.TTL)
	}
	// The term may be what OSM objected to, so have the terms read again. The
	// nanosecond orders this after a profile that was read at the same instant.
	e.Terms.DroppedAt = now.Add(time.Nanosecond)
}

// backOff puts off the next read by one user, or by allUsers.
func (c *Cache) backOff(e *entry, whose int64, err error) {
	if e.Outages == nil {
		e.Outages = map[int64]outage{}
	}
	// The wait doubles from a twentieth of the TTL (15 s by default) up to the TTL.
	// All replicas share it, so there are no retries for jitter to spread out.
	backoff := outbox.Exponential{Initial: c.cfg.TTL / 20, Cap: c.cfg.TTL, Rand: func() float64 { return 0 }}
	failures := e.Outages[whose].Failures + 1
	e.Outages[whose] = outage{Failures: failures, RetryAt: c.cfg.Now().Add(backoff.Delay(failures)), BadReply: errors.Is(err, osmclient.ErrBadReply)}
}

func fromOSM(err error) bool {
	_, ok := errors.AsType[*osmclient.Error](err)
	return ok || errors.Is(err, osmclient.ErrRevoked)
}

func failedAt(err error, endpoint osmclient.Endpoint) bool {
	failure, ok := errors.AsType[*osmclient.Error](err)
	return ok && failure.Endpoint == endpoint
}

// ofLogin reports whether err is about one leader's login, so that another's may work.
func ofLogin(err error) bool {
	return errors.Is(err, osmclient.ErrTokenDead) || failedAt(err, osmclient.EndpointToken)
}

func refusedLocally(err error) bool {
	return errors.Is(err, osmclient.ErrRateLimited) || errors.Is(err, osmclient.ErrBlocked) || errors.Is(err, osmclient.ErrRevoked)
}
