package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// suspectAfter is how many expired leases make a message a suspect: one that may
// be killing its process, and so must not share it with healthy messages.
const suspectAfter = 2

// A picker deals messages to the claims of one transaction.
type picker struct {
	*change
	calls []*call
	// need is how many messages the claims could take in all.
	need   int
	perKey bool

	// window is the unread messages after the cursor, up to the seq through.
	window  []*row
	through int64
	// unread says that the log goes on after the window, and behind that nothing may go out yet.
	unread, behind bool

	offers []offer
	// worst is the last rank that may go out, since something of that rank may not be in hand.
	worst int64
	// loads is how many keys the next call of load reads.
	loads int
	// batches has the messages of each call, and fromWindow counts those that came from the window.
	batches    [][]*row
	fromWindow int
}

// An offer is a key with something due, or a due message that has no key. The best comes first.
type offer struct {
	key *key
	row *row
	// rank is the negative of the priority, and place goes by age or by turns.
	rank, place, turn int64
}

func compareOffers(a, b offer) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.place, b.place), cmp.Compare(a.turn, b.turn))
}

// offerOf ranks a key by its best due message. Under PerKey, a key that has had a
// batch goes behind the messages that were there when the batch ended.
func (p *picker) offerOf(k *key) (offer, bool) {
	best := k.bound(Due, func(r *row) bool { return !r.gone })
	o := offer{key: k, rank: best.Major, place: best.Minor}
	if p.perKey && k.Behind > 0 {
		o.place, o.turn = k.Behind, cmp.Or(k.stored.Queued.Minor, endless)
	}
	return o, !best.isEnd() && p.free(k)
}

// gather lists the offers: the first keys of the queue, the first rows with no key, and all else that is in hand.
func (p *picker) gather(ctx context.Context) error {
	keys, keyless := p.need, p.need
	if p.perKey {
		keys, keyless = len(p.calls), len(p.calls)
	}
	keys = min(max(keys, minWindow), chunk)
	if !p.unread {
		p.worst = endless
	}
	for lane := 1; lane < len(lanes); lane++ {
		queued, err := p.readLane(ctx, lane, keys)
		if err != nil {
			return err
		}
		if len(queued) == keys {
			p.more, p.worst = true, min(p.worst, p.Queue[lane].Major)
		}
	}
	// Those that are leased still have pending rows, which may come first.
	if err := p.loadLines(ctx, []*key{p.keys[""]}, keyless+len(p.leased)); err != nil {
		return err
	}
	p.offers = p.offerSpace.take(len(p.keys[""].rows) + len(p.inHand))[:0]
	for _, r := range p.keys[""].rows {
		if at := r.In(Due); !at.isEnd() && !r.taken && !r.gone {
			p.offers = append(p.offers, offer{row: r, rank: at.Major, place: at.Minor})
		}
	}
	for _, k := range p.inHand[1:] {
		if o, ok := p.offerOf(k); ok {
			p.offers = append(p.offers, o)
		}
	}
	slices.SortFunc(p.offers, compareOffers)
	return nil
}

// known is the seq up to which every unread message of a key is in hand or has a row.
func (p *picker) known(k *key) int64 { return max(p.through, k.Scouted) }

// outruns reports whether a key has a row that is ahead of messages which it may not pass, and which are yet to be read.
func (p *picker) outruns(k *key) bool {
	return p.Ordered && slices.ContainsFunc(k.rows, func(r *row) bool { return r.Seq > p.known(k) && r.open() })
}

// scout sets aside the next unread messages of a key, so that an urgent one can bring its elders along.
// One that has committed since the window was read may have a late elder, so it is left for the next read, which finds both.
func (p *picker) scout(ctx context.Context, k *key, limit int) error {
	last := max(p.Ahead, p.Scout)
	found, err := p.tx.Find(ctx, &p.Cursor, Filter{Key: k.stored.Name, Unread: true, AsRead: true, After: max(p.Seq, k.Scouted), Before: last + 1, Limit: limit})
	if err != nil {
		return err
	}
	if k.Scouted = last; len(found) == limit {
		k.Scouted = found[limit-1].Seq
	}
	_, err = p.holdRecords(ctx, found, true)
	return err
}

func (p *picker) needsLoad(o offer) bool {
	return o.key != nil && !o.key.loaded && (o.key.From != [lineCount]Place{} || p.outruns(o.key))
}

// load reads the lines of the next few keys among the offers, and ranks those again. One key may
// fill a batch, or it may take a hundred, so it begins with few and takes more at each call.
func (p *picker) load(ctx context.Context, offers []offer, limit int) error {
	p.loads = cmp.Or(8*p.loads, max(4, len(p.calls)))
	var keys []*key
	end := 0
	for ; end < len(offers) && len(keys) < p.loads; end++ {
		if p.needsLoad(offers[end]) {
			keys = append(keys, offers[end].key)
		}
	}
	if err := p.loadLines(ctx, keys, limit); err != nil {
		return err
	}
	for _, k := range keys {
		if p.outruns(k) {
			if err := p.scout(ctx, k, limit); err != nil {
				return err
			}
		}
	}
	for i, o := range offers[:end] {
		if o.key != nil {
			offers[i], _ = p.offerOf(o.key)
		}
	}
	slices.SortFunc(offers, compareOffers)
	return nil
}

// messagesOf returns what an offer would give, in the order of delivery.
func (p *picker) messagesOf(o offer) []*row {
	if o.key == nil {
		if o.row.taken {
			return nil
		}
		return append(p.listSpace.take(1)[:0], o.row)
	}
	k := o.key
	if _, ok := p.offerOf(k); !ok {
		return nil
	}
	place := func(r *row) Place { return r.In(r.Line) }
	// A row cannot go if one that is not in hand may come before it.
	stops := func(r *row) bool { return place(r).Compare(k.From[Due]) > 0 || place(r).Compare(k.From[Lingering]) > 0 }
	if p.Ordered {
		place = func(r *row) Place { return r.In(Open) }
		stops = func(r *row) bool { return r.Line == Open || place(r).Compare(k.From[Open]) > 0 || r.Seq > p.known(k) }
	}
	rows := slices.DeleteFunc(append(p.listSpace.take(len(k.rows))[:0], k.rows...), func(r *row) bool { return r.gone || !r.open() || !p.Ordered && r.Line == Open })
	slices.SortFunc(rows, func(a, b *row) int { return place(a).Compare(place(b)) })
	if i := slices.IndexFunc(rows, stops); i >= 0 {
		rows = rows[:i]
	}
	return rows[:min(len(rows), p.allowance(k))]
}

// fill returns the best batch for a request.
func (p *picker) fill(ctx context.Context, req *outbox.ClaimRequest) ([]*row, error) {
	batch, bytes := p.listSpace.take(min(req.Limit, len(p.rows)))[:0], 0
	for i := 0; i < len(p.offers) && (len(batch) == 0 || !req.PerKey && len(batch) < req.Limit); i++ {
		for p.needsLoad(p.offers[i]) {
			if err := p.load(ctx, p.offers[i:], min(req.Limit, outbox.MaxBatchSize)); err != nil {
				return nil, err
			}
		}
		if p.offers[i].rank > p.worst {
			break
		}
		rows := p.messagesOf(p.offers[i])
		if len(rows) > 1 && req.KeyLimit != nil {
			rows = rows[:min(len(rows), max(1, req.KeyLimit(rows[0].Key)))]
		}
		if len(rows) == 0 && i == 0 {
			p.offers, i = p.offers[1:], -1
		}
		for _, r := range rows {
			if bytes += r.Size; len(batch) == req.Limit || len(batch) > 0 && req.MaxBytes > 0 && bytes > req.MaxBytes {
				return batch, nil
			}
			batch = append(batch, r)
		}
	}
	return batch, nil
}

// isolate keeps suspects apart from other messages. A batch ends before its first suspect. If that comes
// first, an idle worker gets it with the suspects behind it that have as many expiries, and a busy worker gets nothing.
func isolate(batch []*row, req *outbox.ClaimRequest) (kept []*row, alone bool) {
	switch i := slices.IndexFunc(batch, func(r *row) bool { return r.Expiries >= suspectAfter }); {
	case i < 0:
		return batch, false
	case i > 0:
		return batch[:i], false
	case !req.Idle:
		return nil, true
	}
	first := batch[0].Expiries
	n, most := 1, min(len(batch), req.Suspects>>(3*min(first-suspectAfter, 20)))
	for n < most && batch[n].Expiries == first {
		n++
	}
	return batch[:n], true
}

// pick gives each claim its batch, and moves the cursor.
func (p *picker) pick(ctx context.Context) error {
	if !p.behind {
		if err := p.gather(ctx); err != nil {
			return err
		}
	}
	hungry := false
	for _, c := range p.calls {
		batch, err := p.fill(ctx, c.request)
		if err != nil {
			return err
		}
		batch, c.result.Alone = isolate(batch, c.request)
		for _, r := range batch {
			if r.taken = true; r.Key != "" {
				p.busy[r.Key], r.key.Behind = true, 0
			}
		}
		p.batches, hungry = append(p.batches, batch), hungry || len(batch) == 0 && !c.result.Alone
	}
	p.advance(hungry || p.perKey)
	return p.fetch(ctx)
}

// advance moves the cursor past the last message that was taken from the window, or past all
// of the window, and sets aside the messages that it passes and that were not taken.
func (p *picker) advance(all bool) {
	n := 0
	for i, r := range p.window {
		if all || r.taken && !r.dirty || i == n && r.dirty {
			n = i + 1
		}
	}
	for _, r := range p.window[:n] {
		if r.dirty = !r.taken; r.taken {
			p.fromWindow++
		}
	}
	seq := p.through
	if n < len(p.window) {
		seq = p.window[n].Seq - 1
	}
	p.moved, p.Seq = p.moved || seq != p.Seq, seq
}

// fetch reads the content of the taken messages that came without it. One that has been deleted is gone.
func (p *picker) fetch(ctx context.Context) error {
	var seqs []int64
	for _, batch := range p.batches {
		for _, r := range batch {
			if r.record == nil || r.record.Payload == nil {
				seqs, r.gone = append(seqs, r.Seq), true
			}
		}
	}
	if len(seqs) == 0 {
		return nil
	}
	found, err := p.tx.Find(ctx, &p.Cursor, Filter{Seqs: seqs, Content: true})
	for i := range found {
		r := p.rows[found[i].Seq]
		r.record, r.gone = &found[i], false
	}
	return err
}

// answer leases the batches, and tells each claim that has none when to come again.
func (p *picker) answer(ctx context.Context) error {
	for i, c := range p.calls {
		c.result.Ordered, c.result.Divisible = p.Ordered, true
		for _, r := range p.batches[i] {
			if r.gone && r.Key != "" {
				p.busy[r.Key] = false // Unless the lease holds it again, for another message.
			}
			p.more = p.more || r.gone
		}
		if batch := slices.DeleteFunc(p.batches[i], func(r *row) bool { return r.gone }); len(batch) > 0 {
			c.result.Lease = p.lease(c, batch)
		}
	}
	for _, c := range p.calls {
		if len(c.result.Lease.Entries) > 0 || c.result.Alone {
			continue
		}
		c.tries++
		if c.result.More = p.more || p.unread; !c.result.More {
			var err error
			if c.result.NextDue, err = p.nextDue(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *picker) lease(c *call, batch []*row) outbox.Lease {
	req := c.request
	p.Counter++
	l := &lease{
		// The token is random because a failover that loses commits uses an id again.
		Lease: Lease{ID: p.Counter, Token: strconv.FormatInt(p.Counter, 10) + "." + rand.Text(), Owner: req.Owner, ClaimedAt: p.now, Seqs: make([]int64, len(batch))},
		terms: terms{TTL: micros.Of(req.TTL), MaxAttempts: req.MaxAttempts, PerKey: req.PerKey, Alone: c.result.Alone && len(batch) == 1},
	}
	entries := slices.Grow(req.Room[:0], len(batch))[:len(batch)]
	for i, r := range batch {
		l.Seqs[i] = r.Seq
		entries[i] = outbox.Entry{Message: r.record.Message, Attempts: r.Attempts, Replays: r.Replays, EnqueuedAt: r.record.EnqueuedAt}
		if r.Key != "" && (i == 0 || r.Key != batch[i-1].Key) {
			l.Keys = append(l.Keys, keyName(r.Key))
		}
		if r.kept() {
			l.Rows++
		} else {
			l.Reach = p.Seq
		}
	}
	if p.Rate != (rate{}) {
		l.Runs = runsOf(entries)
	}
	l.ExpiresAt, l.Memo = p.now+l.TTL, encode(l.terms)
	p.hold(l, true)
	p.leases, p.begun = append(p.leases, l), append(p.begun, l.Lease)
	return outbox.Lease{Topic: p.topic, Subscription: p.Name, Token: l.Token, Entries: entries}
}
