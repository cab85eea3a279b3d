package patrolcache

import "context"

// HasRefused reports whether OSM answered the user's last read of the section by
// saying that they have no right to it, though their profile may still list it.
// A later read that succeeds ends that. It makes no call to OSM, so it is false
// too once the Store has forgotten the section, or after [Cache.Drop].
func (c *Cache) HasRefused(ctx context.Context, userID, sectionID int64) bool {
	_, refused := c.load(ctx, sectionID).Refused[userID]
	return refused
}
