// Package clock recognises a stored time that was taken from a wrong clock.
package clock

import "time"

// maxSkew is how far apart the clocks of replicas may be.
const maxSkew = time.Minute

// InFuture reports whether stamp, the time of something that has happened, is
// well after now. Then the clock has been put back since, and the age of what was
// stamped is unknown. Believing the stamp would keep it new until the clock caught up.
func InFuture(stamp, now time.Time) bool { return stamp.Sub(now) > maxSkew }
