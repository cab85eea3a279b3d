package pgstore

import (
	"context"
	"math"
	"strings"
)

// A mark is a reading of the sequence, and of the database's clock in microseconds.
type mark struct {
	Seq  int64 `json:"seq"`
	Time int64 `json:"time"`
}

func (m mark) atMost(other mark) mark { return mark{min(m.Seq, other.Seq), min(m.Time, other.Time)} }

// A writer is an open transaction that has written to the outbox, or is about to.
type writer struct {
	// floor is below everything that it may commit.
	floor mark
	// lasting says that two samples have seen it. Positions then stop waiting for
	// it, and go back to its floor when it ends.
	lasting bool
}

// bounds returns the mark below every open writer, and the mark below all but the lasting ones.
func (p *positions) bounds() (safe, limit mark) {
	safe, limit = p.sampled, p.sampled
	for _, w := range p.writers {
		if safe = safe.atMost(w.floor); !w.lasting {
			limit = limit.atMost(w.floor)
		}
	}
	return safe, limit
}

// sampleIfDue reads the horizon if there have been that many claims since it last did,
// if positions are held back for want of it, or if a lasting writer may have ended.
func (p *positions) sampleIfDue(ctx context.Context, claims int) error {
	p.mu.Lock()
	_, limit := p.bounds()
	due := p.claims >= claims || p.outrun || p.epoch == "" || limit == mark{}
	for _, w := range p.writers {
		due = due || w.lasting
	}
	if due {
		p.claims, p.outrun = 0, false
	}
	p.mu.Unlock()
	if !due {
		return nil
	}

	select {
	case p.sampling <- struct{}{}:
		defer func() { <-p.sampling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var s sample
	if err := p.db.query(ctx, "SELECT "+p.db.qualify("outbox_horizon")+"()::text", nil, scanInto(jsonText{&s})); err != nil {
		return err
	}
	p.apply(s)
	return nil
}

// A sample is the result of outbox_horizon.
type sample struct {
	mark
	Epoch   string   `json:"epoch"`
	Writers []string `json:"writers"`
}

func (p *positions) apply(s sample) {
	p.mu.Lock()
	defer p.mu.Unlock()
	back := mark{math.MaxInt64, math.MaxInt64}
	if s.Epoch != p.epoch || s.Seq < p.sampled.Seq || s.Time < p.sampled.Time {
		p.epoch, p.sampled, p.writers, back = s.Epoch, mark{}, nil, mark{}
	}
	safe, _ := p.bounds()
	open := make(map[string]writer, len(s.Writers))
	for _, name := range s.Writers {
		switch w, known := p.writers[name]; {
		case known:
			open[name] = writer{floor: w.floor, lasting: true}
		case strings.HasPrefix(name, "prepared"): // It changed its name when it was prepared, so it may be any earlier writer.
			open[name] = writer{floor: safe}
		default:
			open[name] = writer{floor: p.sampled}
		}
	}
	for name, w := range p.writers {
		if _, still := open[name]; w.lasting && !still {
			back = back.atMost(w.floor)
		}
	}
	p.sampled, p.writers = s.mark, open
	for _, at := range p.readers {
		p.rewind(at, back)
	}
}
