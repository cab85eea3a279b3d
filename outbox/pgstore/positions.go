package pgstore

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// The horizon is sampled after this many claims if the worker is idle, and
	// after four times as many if not. Until then claims step over their own dead rows.
	claimsPerSample = 4
	// It is sampled at once when a claim's first row lies this far beyond it.
	outrunBy = 100
	// A look from the start finds whatever a position has hidden. One comes after
	// this long, or after lookShare times as long as the last one took.
	shortestLookGap = 10 * time.Second
	lookShare       = 100
	// maxBands lets eight priorities have positions of their own. Each band costs every claim a probe.
	maxBands = 17
	// shortSpan is how far each call reads after one has run out of time, until the position has caught up.
	shortSpan = 500_000
)

// A band is a range of priorities, with the lowest numbers at which a claim may
// find a message with no key, a message with one, and a turn.
type band struct {
	Top    int64 `json:"top"`
	Bottom int64 `json:"bottom"`
	Ready  int64 `json:"ready"`
	Keyed  int64 `json:"keyed"`
	Turn   int64 `json:"turn"`
}

// A position is where the claims of a topic start to read. It is outbox_claim's p_from.
type position struct {
	Epoch string `json:"epoch"`
	// Safe is the seq at or below which every message is committed or never will be.
	Safe int64 `json:"safe"`
	// Time is the position among delays, pauses and the ends of leases.
	Time int64 `json:"time"`
	// Lease is where to look for the next lease to end. It decides only how long an idle worker sleeps.
	Lease int64  `json:"lease"`
	Edit  int64  `json:"edit"`
	Bands []band `json:"bands"`
	// Span, unless it is 0, is how far past each position a call may read.
	Span int64 `json:"span,omitempty"`

	// nextLook is when to go back to the start. catchingUp lasts from then until a
	// call has passed all that it can, and spent is how long those calls have taken.
	nextLook   time.Time
	catchingUp bool
	spent      time.Duration
}

// A reader is a way of claiming. Each passes over different messages, so each has its own position.
type reader struct {
	topic           string
	ordered, perKey bool
}

// findings are the first rows that a claim found from its position. Where it found none, a field is nil.
type findings struct {
	// Stale says that the position was from another epoch, and went unused.
	Stale bool `json:"stale"`
	// Behind says that it stopped in a long run of messages that it could not take.
	Behind bool   `json:"behind"`
	Time   *int64 `json:"time"`
	Lease  int64  `json:"lease"`
	Edit   *int64 `json:"edit"`
	// Bands leaves out those in which it found nothing.
	Bands []bandFindings `json:"bands"`
}

type bandFindings struct {
	Top   int64  `json:"top"`
	Ready *int64 `json:"ready"`
	Keyed *int64 `json:"keyed"`
	Turn  *int64 `json:"turn"`
	// Priority is the highest that it found.
	Priority int64 `json:"priority"`
}

// A look is one call of outbox_claim that is under way.
type look struct {
	// from is the position as the look began.
	from     position
	began    time.Time
	position *position
	// limit is as far as its findings may move the position.
	limit mark
}

// positions lets claims skip the index entries of delivered messages, which stay
// for as long as anything holds vacuum back. Nothing here is stored, and losing it
// costs only a look from the start. docs/postgres-internals.md says why it hides no message.
type positions struct {
	db *database
	// sampling is a lock, so that samples are applied in the order in which they were taken.
	sampling chan struct{}

	mu      sync.Mutex
	epoch   string
	sampled mark
	writers map[string]writer
	claims  int // since the last sample
	outrun  bool
	readers map[reader]*position
	looks   map[*look]bool
}

func (p *positions) of(r reader) *position {
	if p.readers == nil {
		p.readers, p.looks = map[reader]*position{}, map[*look]bool{}
	}
	if p.readers[r] == nil {
		p.readers[r] = &position{Bands: []band{{Top: math.MaxInt32, Bottom: 1}, {}, {Top: -1, Bottom: math.MinInt32}}}
	}
	return p.readers[r]
}

// begin starts a look, which the caller must end.
func (p *positions) begin(ctx context.Context, r reader) (*look, error) {
	if err := p.sampleIfDue(ctx, 4*claimsPerSample); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	safe, limit := p.bounds()
	at, now := p.of(r), time.Now()
	if !at.catchingUp && !now.Before(at.nextLook) {
		at.catchingUp, at.spent = true, 0
		p.rewind(at, mark{})
	}
	l := &look{from: *at, began: now, position: at, limit: limit}
	l.from.Epoch, l.from.Safe, l.from.Bands = p.epoch, safe.Seq, slices.Clone(l.from.Bands)
	p.looks[l] = true
	p.claims++
	return l, nil
}

// abandon ends a look that failed. If it ran out of time, there may be more dead
// rows than one call can pass, so the next looks go a part of the way each.
func (p *positions) abandon(l *look, timedOut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.looks, l)
	if timedOut {
		l.position.Span = shortSpan
	}
}

// end moves the position up to what the look found, and reports whether its span stopped it short.
func (p *positions) end(l *look, found *findings) (short bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.looks, l)
	if found.Stale {
		if p.epoch == l.from.Epoch {
			p.epoch = ""
		}
		return false
	}
	at, next := l.position, l.limit.Seq+1
	at.Lease = found.Lease
	advance(&at.Time, found.Time, l.limit.Time)
	advance(&at.Edit, found.Edit, next)
	reach := func(from int64, first *int64) int64 {
		if l.from.Span == 0 || from+l.from.Span >= next {
			return next
		}
		short = short || first == nil
		return from + l.from.Span
	}
	for _, from := range l.from.Bands {
		var in bandFindings
		if i := slices.IndexFunc(found.Bands, func(f bandFindings) bool { return f.Top == from.Top }); i >= 0 {
			in = found.Bands[i]
		}
		for i := range at.Bands {
			// Another look may have split the band since this one began.
			if b := &at.Bands[i]; b.Top <= from.Top && b.Bottom >= from.Bottom {
				advance(&b.Ready, in.Ready, reach(from.Ready, in.Ready))
				advance(&b.Keyed, in.Keyed, reach(from.Keyed, in.Keyed))
				advance(&b.Turn, in.Turn, next)
			}
		}
	}
	for _, in := range found.Bands {
		at.split(in.Priority)
		for _, first := range []*int64{in.Ready, in.Keyed, in.Turn} {
			p.outrun = p.outrun || first != nil && *first > next+outrunBy
		}
	}
	if !short {
		at.Span = 0
	}
	if l.from.catchingUp && at.catchingUp {
		at.spent += time.Since(l.began)
		at.catchingUp = short || found.Behind
		at.nextLook = time.Now().Add(max(shortestLookGap, lookShare*at.spent))
	}
	return short
}

// advance moves a position up to the first row that was found, if any, but no further than limit.
func advance(at, first *int64, limit int64) {
	if first != nil {
		limit = min(limit, *first)
	}
	*at = max(*at, limit)
}

// split gives a priority a band of its own, whose positions can move while it has messages.
func (at *position) split(priority int64) {
	i := slices.IndexFunc(at.Bands, func(b band) bool { return b.Bottom <= priority })
	whole := at.Bands[i]
	if whole.Top == whole.Bottom || len(at.Bands)+2 > maxBands {
		return
	}
	above, own, below := whole, whole, whole
	above.Bottom, own.Top, own.Bottom, below.Top = priority+1, priority, priority, priority-1
	parts := slices.DeleteFunc([]band{above, own, below}, func(b band) bool { return b.Top < b.Bottom })
	at.Bands = slices.Replace(at.Bands, i, i+1, parts...)
}

// rewind moves a position back to a mark, and keeps the looks under way from undoing that.
func (p *positions) rewind(at *position, to mark) {
	at.Time, at.Lease, at.Edit = min(at.Time, to.Time), min(at.Lease, to.Time), min(at.Edit, to.Seq)
	for i := range at.Bands {
		b := &at.Bands[i]
		b.Ready, b.Keyed, b.Turn = min(b.Ready, to.Seq), min(b.Keyed, to.Seq), min(b.Turn, to.Seq)
	}
	for l := range p.looks {
		if l.position == at {
			l.limit = l.limit.atMost(to)
		}
	}
}
