package patrolcache

import (
	"context"
	"maps"
	"strconv"
	"time"

	"github.com/patrolsync/patrolsync/internal/clock"
	"github.com/patrolsync/patrolsync/internal/kv/kvjson"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/kv"
)

// Store keeps the snapshots. Any [kv.Store] is one, but the cache asks less of
// it: it never deletes, and always gives a ttl. The store may forget at any time,
// which loses nothing that OSM cannot supply again.
type Store interface{ kv.Store }

// storeTimeout bounds each use of the Store, so that one which has gone silent
// counts as one that has failed.
const storeTimeout = 5 * time.Second

// allUsers is the key of an outage that every user would meet.
const allUsers int64 = 0

// entry is the stored format: all that is known of a section.
type entry struct {
	// Revision rises with each change. It follows the clock, so that it also rises after the Store has been emptied.
	Revision int64 `json:"revision,omitempty"`

	Snapshot   *Snapshot `json:"snapshot,omitempty"`
	FreshUntil time.Time `json:"freshUntil,omitzero"`
	Terms      terms     `json:"terms,omitzero"`
	// Outages has the reads that are failing. A failure of one user's login is kept
	// under their id, so that other leaders still read. Any other is under allUsers.
	Outages map[int64]outage `json:"outages,omitempty"`
	// RefreshedAt is when a leader last asked for a read.
	RefreshedAt time.Time `json:"refreshedAt,omitzero"`
	// Refused has, by user id, when OSM last answered that the user has no right to the section.
	Refused map[int64]time.Time `json:"refused,omitempty"`
}

// outageFor returns the user's own outage or everyone's, whichever ends later.
// It may have ended already.
func (e entry) outageFor(userID int64) outage {
	if own := e.Outages[userID]; own.RetryAt.After(e.Outages[allUsers].RetryAt) {
		return own
	}
	return e.Outages[allUsers]
}

// outage counts consecutive failed reads. No replica reads again before RetryAt.
type outage struct {
	Failures int       `json:"failures"`
	RetryAt  time.Time `json:"retryAt"`
	BadReply bool      `json:"badReply,omitempty"`
}

func (o outage) err() error {
	kind := osmclient.ErrUnavailable
	if o.BadReply {
		kind = osmclient.ErrBadReply
	}
	return &osmclient.Error{Endpoint: osmclient.EndpointPatrols, Kind: kind, Unsent: true, Detail: "the last read failed and the next is not due"}
}

func key(sectionID int64) string { return "patrols:" + strconv.FormatInt(sectionID, 10) }

// load never fails: without its Store the cache works for this process alone.
func (c *Cache) load(ctx context.Context, sectionID int64) entry {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	e, err := kvjson.Get[entry](ctx, c.cfg.Store, key(sectionID))
	if err != nil {
		c.log.DebugContext(ctx, "using this process's copy", "event", "store_failed", "section_id", sectionID, "error", err)
	}
	return c.unexpired(c.local.newest(sectionID, e))
}

// unexpired drops a snapshot that is past FallbackTTL, since failed reads keep its entry alive.
func (c *Cache) unexpired(e entry) entry {
	if e.Snapshot != nil && c.cfg.Now().Sub(e.Snapshot.FetchedAt) >= c.cfg.FallbackTTL {
		e.Snapshot = nil
	}
	return c.withoutFuture(e)
}

// withoutFuture makes stale whatever was stored before the clock was put back. The
// snapshot and the terms still serve as a fallback, and a refusal holds until the next read.
func (c *Cache) withoutFuture(e entry) entry {
	now := c.cfg.Now()
	stale := now.Add(-c.cfg.TTL)
	if e.Snapshot != nil && clock.InFuture(e.Snapshot.FetchedAt, now) {
		e.Snapshot.FetchedAt, e.FreshUntil = stale, time.Time{}
	}
	if clock.InFuture(e.Terms.ReadAt, now) || clock.InFuture(e.Terms.DroppedAt, now) {
		e.Terms = terms{List: e.Terms.List}
	}
	if clock.InFuture(e.RefreshedAt, now) {
		e.RefreshedAt = time.Time{}
	}
	for userID, at := range e.Refused {
		if clock.InFuture(at, now) {
			e.Refused[userID] = stale
		}
	}
	// No wait after a failure is longer than the TTL.
	maps.DeleteFunc(e.Outages, func(_ int64, o outage) bool { return clock.InFuture(o.RetryAt.Add(-c.cfg.TTL), now) })
	return e
}

// update changes the entry in the Store, and keeps a copy of the result in this
// process. If the Store fails, it changes only the copy.
func (c *Cache) update(ctx context.Context, sectionID int64, change func(*entry)) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	apply := func(e entry) entry {
		e = c.unexpired(e)
		change(&e)
		return e
	}
	stored, err := kvjson.Update(ctx, c.cfg.Store, key(sectionID), func(e entry) (entry, time.Duration) {
		e = c.local.newest(sectionID, e)
		next := apply(e)
		next.Revision = max(e.Revision+1, c.cfg.Now().UnixMicro())
		return next, c.cfg.FallbackTTL
	})
	if err != nil {
		c.local.change(sectionID, apply)
		return err
	}
	c.local.newest(sectionID, stored)
	return nil
}

// remember is update for a caller that can do without the Store, so a failure is only logged.
func (c *Cache) remember(ctx context.Context, sectionID int64, change func(*entry)) {
	if err := c.update(ctx, sectionID, change); err != nil {
		c.log.WarnContext(ctx, "caching in this process only", "event", "store_failed", "section_id", sectionID, "error", err)
	}
}
