package driver

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

const (
	// heartbeat is how often an idle worker records that it is there.
	heartbeat = time.Minute
	// clockSlack is the largest step back of the clock that is ignored.
	clockSlack = time.Second
)

// claim answers the claims, in their order.
func (t *change) claim(ctx context.Context, calls []*call, skimming *bool) error {
	if calls = t.admit(calls); len(calls) == 0 {
		return nil
	}
	if err := t.followRate(ctx, calls); err != nil {
		return err
	}
	if !t.exists() {
		// Until it has committed, nobody keeps the news of a delete for it, so a row that it made now could outlive its message.
		for _, c := range calls {
			c.result.More = true
		}
		return nil
	}
	if _, err := t.expire(ctx, t.now); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{t.forgetDeleted, t.review, t.ringTimers} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	p := &picker{change: t, calls: calls}
	if err := p.read(ctx, *skimming); err != nil {
		return err
	}
	if err := p.pick(ctx); err != nil {
		return err
	}
	*skimming = len(p.window) > 2*max(p.fromWindow, minWindow)
	return p.answer(ctx)
}

// watchClock keeps leases, backoffs and pauses to about their length when the clock has stepped back.
func (t *change) watchClock(ctx context.Context) error {
	if t.now >= t.Clock-clockSlack.Microseconds() {
		return nil
	}
	for _, l := range t.leases {
		if l.ExpiresAt > t.now+l.TTL && l.EndedAt == 0 {
			l.ExpiresAt = t.now + l.TTL
			t.changed = append(t.changed, l.Lease)
		}
	}
	t.startReview()
	_, err := t.readLane(ctx, 0, math.MaxInt32)
	for _, k := range t.inHand {
		early := max(0, k.PausedAt-t.now)
		k.PausedAt, k.PausedUntil = k.PausedAt-early, k.PausedUntil-early
	}
	t.Claimed, t.RateAsked, t.moved = min(t.Claimed, t.now), min(t.RateAsked, t.now), true
	return err
}

// openStatuses are those of the rows that a review visits, in its order.
var openStatuses = []outbox.Status{outbox.StatusPending, outbox.StatusHeld, outbox.StatusDead}

func (t *change) startReview() { t.Review = Place{0, 1} }

// review takes the next chunk of the open rows in hand, which is enough for saving to give their keys the right
// bounds. It follows a migration, a change of Ordered, and a step back of the clock. Nothing goes out until it ends.
func (t *change) review(ctx context.Context) error {
	for budget := chunk; !t.Review.isEnd() && budget > 0; {
		found, err := t.tx.Find(ctx, &t.Cursor, Filter{Status: openStatuses[t.Review.Major], After: t.Review.Minor - 1, Before: endless, Limit: budget})
		if err != nil {
			return err
		}
		rows, err := t.needRows(ctx, seqsOf(found))
		if err != nil {
			return err
		}
		for _, r := range rows {
			if early := r.ChangedAt - t.now; early > 0 && r.Wake != 0 && (r.ClaimedBy != "" || r.Attempts > 0 || r.Line == Lingering) {
				r.ChangedAt, r.DueAt, r.Wake, r.dirty = t.now, r.DueAt-early, r.Wake-early, true
			}
		}
		if budget -= len(found); budget == 0 {
			t.Review.Minor = found[len(found)-1].Seq + 1
		} else if t.Review = (Place{t.Review.Major + 1, 1}); int(t.Review.Major) == len(openStatuses) {
			t.Review = Place{}
		}
	}
	return nil
}

// forgetDeleted drops the rows of deleted messages, which wakes the keys that they kept back.
func (t *change) forgetDeleted(ctx context.Context) error {
	if !t.deleted {
		return nil
	}
	seqs, err := t.tx.Deletions(ctx, &t.Cursor)
	if err != nil {
		return err
	}
	t.moved, t.more = true, t.more || len(seqs) > 0
	if _, err := t.needRows(ctx, seqs); err != nil {
		return err
	}
	// It goes by the rows in hand, which include those that this transaction has made and has yet to store.
	if seqs = slices.DeleteFunc(seqs, func(seq int64) bool { return t.rows[seq] == nil }); len(seqs) == 0 {
		return nil
	}
	for _, seq := range seqs {
		t.rows[seq].gone = true
	}
	// If somebody has set the sequence back, a new message may have such a number, and the old row has hidden it.
	found, err := t.tx.Find(ctx, &t.Cursor, Filter{Seqs: seqs})
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(m Record) bool { return !t.Wants(&m) })
	for i := range found {
		delete(t.rows, found[i].Seq)
	}
	_, err = t.holdRecords(ctx, found, true)
	return err
}

// ringTimers moves on the rows whose time has come, and takes in hand the keys whose pause or wait for their rate is over.
func (t *change) ringTimers(ctx context.Context) error {
	for some := 64; !t.Queue[0].isEnd() && t.Queue[0].Minor <= t.now; some *= 4 {
		if some > chunk && some > 64 {
			t.more = true
			break
		}
		if _, err := t.readLane(ctx, 0, some); err != nil {
			return err
		}
	}
	if t.Timers.isEnd() || t.Timers.Major > t.now {
		return nil
	}
	stored, err := t.tx.Timers(ctx, &t.Cursor, t.Timers, t.now, chunk)
	if err != nil {
		return err
	}
	rows, err := t.holdRows(ctx, stored)
	if err != nil {
		return err
	}
	for _, r := range rows {
		if r.Wake != 0 && r.Wake <= t.now {
			r.tick(t.now)
			r.dirty = true
		}
	}
	if len(stored) == chunk {
		t.Timers, t.more = stored[chunk-1].Timer().next(), true
		return nil
	}
	t.Timers = Place{t.now + 1, 1}
	return t.findNextTimer(ctx)
}

// findNextTimer raises the bound of the timers to the first that is stored.
func (t *change) findNextTimer(ctx context.Context) error {
	if t.Timers.isEnd() {
		return nil
	}
	next, err := t.tx.Timers(ctx, &t.Cursor, t.Timers, endless, 1)
	if t.Timers = (Place{}); len(next) > 0 {
		t.Timers = next[0].Timer()
	}
	return err
}

// readLane takes the first keys of a lane of the queue in hand, and raises its bound past them.
func (t *change) readLane(ctx context.Context, lane, limit int) ([]Key, error) {
	if t.Queue[lane].isEnd() {
		return nil, nil
	}
	keys, err := t.tx.Queue(ctx, &t.Cursor, t.Queue[lane], lanes[lane], limit)
	if err != nil {
		return nil, err
	}
	if t.Queue[lane] = (Place{}); len(keys) == limit {
		t.Queue[lane] = keys[limit-1].Queued // Pauses can end together, so the next key may have the same place.
	}
	return keys, t.holdKeys(keys)
}

// nextDue returns the time until a timer, a pause or a lease next ends, or 0 if none will.
func (t *change) nextDue(ctx context.Context) (time.Duration, error) {
	if err := t.findNextTimer(ctx); err != nil {
		return 0, err
	}
	stale := 0 // The Log has yet to hear how long these now wait.
	for _, k := range t.inHand {
		if k.stored.Queued.Major == pausedRank && k.stored.Queued.Compare(t.Queue[0]) >= 0 {
			stale++
		}
	}
	if _, err := t.readLane(ctx, 0, stale+1); err != nil {
		return 0, err
	}
	var next int64
	consider := func(at int64) {
		if at != 0 && (next == 0 || at < next) {
			next = at
		}
	}
	consider(t.Timers.Major)
	for _, k := range t.inHand {
		if k.PausedUntil > t.now {
			consider(k.PausedUntil)
		} else {
			consider(t.rateWake(k))
		}
		for _, r := range k.rows {
			if r.kept() && !r.taken {
				consider(r.Wake)
			}
		}
	}
	for _, l := range t.leases {
		consider(l.ExpiresAt)
	}
	if next == 0 {
		return 0, nil
	}
	// Something is overdue only while another transaction has locked it.
	const overdue = 10 * time.Millisecond
	if next <= t.now {
		return overdue, nil
	}
	return micros.Duration(next - t.now), nil
}

// read takes in hand the window, which is the messages just after the cursor, and sets aside the late and the
// urgent ones. Each try that finds nothing to deliver reads further. Under PerKey a batch should have all that its
// key has due, so the window is as large as it can be.
func (p *picker) read(ctx context.Context, skimming bool) error {
	var messages, bytes, tries int
	for _, c := range p.calls {
		messages, tries = messages+min(c.request.Limit, outbox.MaxBatchSize), max(tries, c.tries)
		bytes += min(cmp.Or(max(c.request.MaxBytes, 0), outbox.MaxPageBytes), math.MaxInt32>>8)
		p.perKey = p.perKey || c.request.PerKey
	}
	p.need = messages
	req := ReadRequest{Limit: max(messages, min(max(messages, minWindow)<<(2*min(tries, 8)), chunk)), Chunk: chunk, Span: span, Scout: max(p.Scout, p.Seq)}
	if p.perKey {
		req.Limit = chunk
	}
	if !skimming && tries == 0 {
		req.Inline = bytes / req.Limit
	}
	req.Room = p.recordSpace.take(int(min(int64(req.Limit), max(0, p.head-p.Seq))))[:0]
	page, err := p.tx.Read(ctx, &p.Cursor, req)
	if err != nil {
		return err
	}
	p.Mark, p.through = page.Mark, p.Seq
	if p.behind = page.Behind || !p.Review.isEnd(); p.behind {
		page.Next, page.Urgent, p.moved = nil, nil, true
	} else if len(page.Next) == req.Limit {
		p.through = page.Next[req.Limit-1].Seq
	} else {
		p.through = max(p.Seq, page.Through)
	}
	p.unread = p.behind || p.through < p.head
	if p.window, err = p.holdRecords(ctx, page.Next, false); err != nil {
		return err
	}
	if !p.behind {
		page.Urgent = p.moveScout(page.Next, page.Urgent)
	}
	_, err = p.holdRecords(ctx, append(page.Late, page.Urgent...), true)
	return err
}

// moveScout moves the scout past the urgent messages, and returns those that need rows. While the whole window has
// one priority, that is the level. Messages of that priority then go out from the window, which costs far less.
func (p *picker) moveScout(window, urgent []Record) []Record {
	// The level rises only once the cursor has caught up, so the scout goes over no message more than twice.
	if p.Level == 0 && p.Seq >= p.Ahead && p.unread && !p.perKey && len(window) > 0 &&
		!slices.ContainsFunc(window, func(r Record) bool { return r.Priority != window[0].Priority }) {
		p.Level = max(0, window[0].Priority)
	}
	if len(urgent) > 0 {
		p.Scout = urgent[len(urgent)-1].Seq
	}
	if len(p.Types) > 0 && p.unread && len(urgent) < chunk {
		// Every claim of the backlog would otherwise step over the urgent messages of other types again.
		p.Scout = max(p.Scout, p.head)
	}
	p.Ahead = max(p.Ahead, p.Scout) // The scout has missed what commits from now on, so that must count as late.

	level := p.Level
	p.worst = -int64(level)
	if level > 0 && (!p.unread || slices.ContainsFunc(window, func(r Record) bool { return r.Priority < level })) {
		p.Level, p.Scout = 0, 0 // What the scout has passed over must come first, so it starts again.
	}
	return slices.DeleteFunc(urgent, func(r Record) bool { return r.Priority <= level })
}

func seqsOf(records []Record) []int64 {
	seqs := make([]int64, len(records))
	for i := range records {
		seqs[i] = records[i].Seq
	}
	return seqs
}
