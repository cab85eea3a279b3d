package driver_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

// This file is the model: the manual's rules, over a plain list of messages, with no cursor and no index.

type message struct {
	outbox.Message
	// number is its place in the order of enqueueing.
	number  int
	stored  time.Time
	deleted bool
}

// A delivery is a message's state in one subscription.
type delivery struct {
	*message
	status                      outbox.Status
	attempts, expiries, replays int
	// A pending message may go along with another from available on, and by itself from due on.
	available, due time.Time
	changed        time.Time
}

func (d *delivery) String() string {
	return fmt.Sprintf("%s (key %q, priority %d, %s)", d.ID, d.Key, d.Priority, d.status)
}

func (d *delivery) open() bool {
	return !d.deleted && d.status != outbox.StatusAcked && d.status != driver.StatusDiscarded
}

func (d *delivery) suspect() bool { return d.expiries >= 2 }

func (d *delivery) set(status outbox.Status, now time.Time, delay time.Duration) {
	d.status, d.changed, d.available, d.due = status, now, now.Add(delay), now.Add(delay)
}

type lease struct {
	outbox.Lease
	batch   []*delivery
	expires time.Time
	alone   bool
}

type subscription struct {
	outbox.Subscription
	// all is in the order of enqueueing.
	all    []*delivery
	leases []*lease
	pauses map[string]time.Time
	// keep is the retention of acked messages that it last applied.
	keep time.Duration
}

const maxAttempts = 3

// offer gives the subscription a message that has committed, if it wants it.
func (s *subscription) offer(m *message) {
	if m.deleted || m.stored.Before(s.Since) || len(s.Types) > 0 && !slices.Contains(s.Types, m.Type) {
		return
	}
	s.all = append(s.all, &delivery{message: m, status: outbox.StatusPending, available: m.AvailableAt, due: m.AvailableAt.Add(m.Linger)})
	slices.SortFunc(s.all, func(a, b *delivery) int { return cmp.Compare(a.number, b.number) })
}

func (s *subscription) where(test func(*delivery) bool) (found []*delivery) {
	for _, d := range s.all {
		if !d.deleted && d.status != driver.StatusDiscarded && test(d) {
			found = append(found, d)
		}
	}
	return found
}

func (s *subscription) find(id string) *delivery {
	if found := s.where(func(d *delivery) bool { return d.ID == id }); found != nil {
		return found[0]
	}
	return nil
}

func (s *subscription) pause(key string, until time.Time) {
	if key != "" && until.After(s.pauses[key]) {
		s.pauses[key] = until
	}
}

func (s *subscription) free(key string, now time.Time) bool {
	return key == "" || !s.pauses[key].After(now) && !slices.ContainsFunc(s.leases, func(l *lease) bool {
		return slices.ContainsFunc(l.batch, func(d *delivery) bool { return d.Key == key })
	})
}

// line returns the messages of a key that may be in a batch, in the order of delivery.
func (s *subscription) line(key string, now time.Time) []*delivery {
	if !s.free(key, now) {
		return nil
	}
	line := s.where(func(d *delivery) bool { return d.Key == key && d.open() })
	waits := func(d *delivery) bool { return d.status != outbox.StatusPending || d.available.After(now) }
	if s.Ordered && key != "" {
		if i := slices.IndexFunc(line, waits); i >= 0 {
			return line[:i]
		}
		return line
	}
	line = slices.DeleteFunc(line, func(d *delivery) bool { return waits(d) || key == "" && d.due.After(now) })
	slices.SortStableFunc(line, byPriority)
	return line
}

func byPriority(a, b *delivery) int { return cmp.Compare(b.Priority, a.Priority) }

// ready returns the messages that are due and that nothing keeps back, the best first.
func (s *subscription) ready(now time.Time) (ready []*delivery) {
	for _, key := range keys {
		ready = append(ready, slices.DeleteFunc(s.line(key, now), func(d *delivery) bool { return d.due.After(now) })...)
	}
	slices.SortFunc(ready, func(a, b *delivery) int { return cmp.Or(byPriority(a, b), cmp.Compare(a.number, b.number)) })
	return ready
}

// best returns the due message that gives a message's key its rank, or nil if the key has none.
func (s *subscription) best(d *delivery, now time.Time) *delivery {
	due := s.where(func(other *delivery) bool {
		return other.Key == d.Key && (d.Key != "" || other == d) && other.status == outbox.StatusPending && !other.due.After(now)
	})
	if due == nil {
		return nil
	}
	return slices.MinFunc(due, byPriority)
}

// expire frees the leases that have run out, and counts their messages.
func (s *subscription) expire(now time.Time) (freed int) {
	for _, l := range slices.Clone(s.leases) {
		if l.expires.After(now) {
			continue
		}
		outcomes := make([]outbox.Outcome, len(l.batch))
		for i, d := range l.batch {
			d.expiries++
			if outcomes[i] = (outbox.Outcome{Status: outbox.StatusPending, Spent: l.alone}); l.alone && d.attempts+1 >= maxAttempts {
				outcomes[i].Status = outbox.StatusDead
			}
		}
		freed += len(outcomes)
		s.finish(l, outcomes, now)
	}
	return freed
}

func (s *subscription) finish(l *lease, outcomes []outbox.Outcome, now time.Time) {
	s.leases = slices.DeleteFunc(s.leases, func(other *lease) bool { return other == l })
	for i, d := range l.batch {
		o := outcomes[i]
		if d.set(o.Status, now, o.Delay); o.Spent {
			d.attempts++
		}
		s.pause(d.Key, now.Add(o.Pause))
	}
}

// checkBatch requires that the rules allow a batch, and leases it.
func (s *subscription) checkBatch(t *rapid.T, req outbox.ClaimRequest, claim outbox.Claim, now time.Time) *lease {
	l := &lease{Lease: claim.Lease, expires: now.Add(req.TTL), alone: claim.Alone && len(claim.Lease.Entries) == 1}
	byKey, bytes := map[string][]*delivery{}, 0
	for i, e := range l.Entries {
		d := s.find(e.ID)
		require.NotNil(t, d, "%s is not the subscription's", e.ID)
		require.Equal(t, d.Payload, e.Payload)
		require.Equal(t, d.attempts, e.Attempts, "the attempts of %v", d)
		require.Equal(t, d.replays, e.Replays, "the replays of %v", d)
		require.False(t, slices.Contains(l.batch, d), "%v is in the batch twice", d)
		require.True(t, slices.Contains(s.line(d.Key, now), d), "%v may not go now", d)
		require.NotNil(t, s.best(d, now), "%v lingers, and nothing of its key is due", d)
		require.Equal(t, claim.Alone, d.suspect(), "%v has outlived %d leases", d, d.expiries)
		if i > 0 {
			require.True(t, d.Key == "" || byKey[d.Key] == nil || l.batch[i-1].Key == d.Key, "the messages of a key are together")
			require.True(t, !req.PerKey || d.Key != "" && d.Key == l.batch[0].Key, "under PerKey a batch has one key")
		}
		l.batch, byKey[d.Key], bytes = append(l.batch, d), append(byKey[d.Key], d), bytes+len(d.Payload)
	}
	require.LessOrEqual(t, len(l.batch), req.Limit)
	require.True(t, len(l.batch) == 1 || req.MaxBytes == 0 || bytes <= req.MaxBytes, "the batch has %d bytes", bytes)
	require.True(t, !claim.Alone || req.Idle && len(l.batch) <= max(1, req.Suspects), "suspects run alone")
	for key, got := range byKey {
		line := s.line(key, now)
		if s.Ordered && key != "" {
			require.True(t, slices.Equal(line[:len(got)], got), "%v went out, of %v", got, line)
		}
	}
	for _, d := range l.batch {
		d.status = outbox.StatusClaimed
	}
	s.leases = append(s.leases, l)
	return l
}

// checkRank requires that a batch begins with the best there is: by priority, and then by age unless keys take turns.
// If there is more than a claim can see, a priority below 0 must still wait for the others, unless their key had a delay.
func (s *subscription) checkRank(t *rapid.T, req outbox.ClaimRequest, first *delivery, now time.Time, paged bool) {
	ready, got := s.ready(now), s.best(first, now)
	if paged {
		ready = slices.DeleteFunc(ready, func(d *delivery) bool {
			return s.where(func(o *delivery) bool { return o.Key == d.Key && o.open() && o.due.After(o.stored) }) != nil
		})
	}
	if len(ready) == 0 || got == nil || paged && got.Priority >= 0 {
		return
	}
	require.GreaterOrEqual(t, got.Priority, ready[0].Priority, "%v went before %v", got, ready[0])
	if got.Priority == ready[0].Priority && !req.PerKey && !paged {
		require.LessOrEqual(t, got.number, ready[0].number, "%v went before %v", got, ready[0])
	}
}

// checkEmpty requires that nothing could go, and that the worker is told to come back in time.
func (s *subscription) checkEmpty(t *rapid.T, claim outbox.Claim, now time.Time) {
	require.Empty(t, s.ready(now), "the claim was empty")
	var times []time.Time
	for _, d := range s.where((*delivery).open) {
		times = append(times, d.available, d.due, s.pauses[d.Key])
	}
	times = slices.DeleteFunc(times, func(at time.Time) bool { return !at.After(now) || len(s.ready(at)) == 0 })
	for _, l := range s.leases {
		times = append(times, l.expires)
	}
	if len(times) > 0 {
		require.Positive(t, claim.NextDue)
		require.LessOrEqual(t, claim.NextDue, slices.MinFunc(times, time.Time.Compare).Sub(now)+renewalSlack)
	}
}

// apply carries out an operator's action on messages that have its status.
func (s *subscription) apply(action outbox.Action, selected []*delivery, now time.Time) {
	for _, d := range selected {
		switch action {
		case outbox.ActionCancel, outbox.ActionDiscard:
			d.status = driver.StatusDiscarded
			continue
		case outbox.ActionRetry:
			delete(s.pauses, d.Key)
		case outbox.ActionReplay:
			d.attempts, d.expiries, d.replays = 0, 0, d.replays+1
		case outbox.ActionRedrive:
			d.attempts = 0
		default:
		}
		d.set(outbox.StatusPending, now, 0)
	}
}
