package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// AloneAfter is how many expired leases make a message a suspect: one that may
// be killing its process, and so must not share it with healthy messages.
const AloneAfter = 2

// ExpiredAlone is the last error of a suspect whose lease expired while it was
// the only message in it. No other expiry spends an attempt.
const ExpiredAlone = "the lease expired while the message ran alone: it may be killing its process"

// CheckClaim refuses a request that could lease nothing.
func CheckClaim(req outbox.ClaimRequest) error {
	if req.Limit <= 0 || req.TTL <= 0 || req.MaxAttempts <= 0 {
		return errors.New("a claim needs a positive Limit, TTL and MaxAttempts")
	}
	return nil
}

// ShortOfTime reports whether a claim has used half of its time, and so should return
// [outbox.Claim.More]. To run into the deadline would look like a database that is down.
func ShortOfTime(ctx context.Context, began time.Time) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) < time.Since(began)
}

// CheckOutcomes refuses outcomes that would leave a message claimed.
func CheckOutcomes(lease outbox.Lease, outcomes []outbox.Outcome) error {
	if len(outcomes) != len(lease.Entries) {
		return fmt.Errorf("%d outcomes were given for %d messages", len(outcomes), len(lease.Entries))
	}
	for _, o := range outcomes {
		if o.Status == outbox.StatusClaimed || !known(o.Status) {
			return fmt.Errorf("an outcome cannot have the status %q", o.Status)
		}
	}
	return nil
}

// Isolate keeps suspects apart from other messages. It takes a batch in the
// order of delivery, and returns the start of it that may be leased and the
// value for [outbox.Claim.Alone].
//
// A batch ends before its first suspect. If that comes first, an idle worker gets
// it along with the suspects behind it that have as many expiries, up to what
// [outbox.ClaimRequest.Suspects] allows, and a busy worker gets nothing.
func Isolate[T any](batch []T, req outbox.ClaimRequest, expiries func(T) int) (kept []T, alone bool) {
	switch i := slices.IndexFunc(batch, func(m T) bool { return expiries(m) >= AloneAfter }); {
	case i < 0:
		return batch, false
	case i > 0:
		return batch[:i], false
	case !req.Idle:
		return nil, true
	}
	first := expiries(batch[0])
	n, most := 1, min(len(batch), req.Suspects>>(3*min(first-AloneAfter, 20)))
	for n < most && expiries(batch[n]) == first {
		n++
	}
	return batch[:n], true
}

// Size is the bytes of a message's payload and headers.
func Size(m outbox.Message) int {
	size := len(m.Payload)
	for name, value := range m.Headers {
		size += len(name) + len(value)
	}
	return size
}

// Budget bounds a batch or a page in bytes.
type Budget struct {
	// Max is [outbox.ClaimRequest.MaxBytes] or [outbox.MaxPageBytes]. Zero means no limit.
	Max int

	used, count int
}

// Take counts a message of that [Size], and reports whether it fits. The first
// always does, and once one has not, no other does.
func (b *Budget) Take(size int) bool {
	b.used += size
	b.count++
	return b.Max <= 0 || b.count == 1 || b.used <= b.Max
}
