package sqlitestore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// A pending message's gate says whether claims look at it. These are the gates
// of one that is due, and the first migration describes the rest.
const (
	// gateReady is for a message that claims look at.
	gateReady = "ready"
	// gateParked is for a message whose key is leased, paused or waiting for its turn.
	gateParked = "parked"
	// gateBlocked is for one behind an earlier message of its key that is not due.
	gateBlocked = "blocked"
)

// picker chooses one batch, and sets aside the messages that it meets and cannot take.
type picker struct {
	t      *writeTx
	req    outbox.ClaimRequest
	budget driver.Budget
	full   bool

	batch   []candidate
	entries []outbox.Entry // the contents of batch
	// gates has each key that was met: the gate for its messages, or "" if they are in the batch.
	gates map[string]string
	aside map[string][]candidate // by gate
	// changed says that the next claim will not see what this one saw.
	changed bool
}

func newPicker(t *writeTx, req outbox.ClaimRequest) *picker {
	const usualBatch = 100
	return &picker{
		t: t, req: req, budget: driver.Budget{Max: req.MaxBytes},
		entries: make([]outbox.Entry, 0, min(req.Limit, usualBatch)), gates: map[string]string{}, aside: map[string][]candidate{},
	}
}

// offer scans the columns that selectOffers lists.
type offer struct {
	candidate
	due     column.Int
	entry   outbox.Entry
	targets []any
}

func (o *offer) scan(rows *sql.Rows, topic string) error {
	if o.targets == nil {
		o.targets = append([]any{&o.seq, (*column.Int)(&o.expiries), &o.due}, column.Content(&o.entry)...)
	}
	o.entry = outbox.Entry{Message: outbox.Message{Topic: topic}}
	return rows.Scan(o.targets...)
}

// turn is the first row of outbox_turns. Its key is empty if there is none.
type turn struct {
	key      string
	priority int
	behind   int64
}

func (n turn) comesBefore(o *offer) bool {
	return n.key != "" && (n.priority > o.entry.Priority || n.priority == o.entry.Priority && n.behind < o.seq)
}

// pick goes through the ready messages that the statement among lists, but
// gives up after about a chunk that it cannot take.
func (p *picker) pick(ctx context.Context, among statement) error {
	next, err := p.nextTurn(ctx)
	if err != nil {
		return err
	}
	var o offer
	met, limit := 0, p.req.Limit+chunk
	err = p.t.each(ctx, among, p.t.topic)(func(rows *sql.Rows) error {
		if err := o.scan(rows, p.t.topic); err != nil {
			return err
		}
		if next.comesBefore(&o) {
			return errEnough
		}
		if err := p.consider(ctx, &o); err != nil {
			return err
		}
		if met++; p.full || p.req.PerKey && len(p.batch) > 0 || met == limit {
			return errEnough
		}
		return nil
	})
	if err = errors.Join(err, p.setAside(ctx)); err != nil || len(p.batch) > 0 || met == limit || next.key == "" {
		return err
	}
	return p.takeTurn(ctx, next.key)
}

func (p *picker) nextTurn(ctx context.Context) (next turn, err error) {
	if p.req.PerKey {
		err = p.t.row(ctx, stmtNextTurn, p.t.topic).Scan(&next.key, &next.priority, &next.behind)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return next, nil
	}
	return next, err
}

// takeTurn takes the messages of a key whose turn has come. If it has none to
// give, it loses its turn and is left to the usual rules.
func (p *picker) takeTurn(ctx context.Context, key string) error {
	if gate, err := p.takeKey(ctx, key, sql.NullInt64{}); err != nil || gate == "" {
		return err
	}
	p.changed = true
	if _, err := p.t.exec(ctx, stmtEndTurn, p.t.topic, key); err != nil {
		return err
	}
	return p.t.unpark(ctx, key)
}

// consider takes a ready message, with the others of its key, or sets it aside.
func (p *picker) consider(ctx context.Context, o *offer) (err error) {
	key := o.entry.Key
	if key == "" {
		p.take(o)
		return nil
	}
	gate, met := p.gates[key]
	if !met {
		gate, err = p.takeKey(ctx, key, sql.NullInt64{Int64: int64(o.entry.Priority), Valid: p.req.PerKey})
		p.gates[key] = gate
	}
	if gate != "" {
		p.aside[gate] = append(p.aside[gate], o.candidate)
	}
	return err
}

// takeKey adds the key's due messages to the batch, or else returns the gate
// for them. If priority is valid, a key that waits for a turn of at least that
// priority is not taken.
func (p *picker) takeKey(ctx context.Context, key string, priority sql.NullInt64) (gate string, err error) {
	var waits bool
	if err := p.t.row(ctx, stmtKeyWaits, p.t.topic, key, priority).Scan(&waits); err != nil || waits {
		return gateParked, err
	}
	query, before := stmtKeyDue, len(p.batch)
	if p.req.Ordered {
		query = stmtKeyInOrder
	}
	var o offer
	err = p.t.each(ctx, query, p.t.topic, key)(func(rows *sql.Rows) error {
		if err := o.scan(rows, p.t.topic); err != nil {
			return err
		}
		if o.due != 0 {
			o.lead = len(p.batch) == before
			p.take(&o)
		}
		if o.due == 0 || p.full {
			return errEnough
		}
		return nil
	})
	if len(p.batch) == before && !p.full {
		return gateBlocked, err
	}
	return "", err
}

func (p *picker) take(o *offer) {
	if p.full = !p.budget.Take(driver.Size(o.entry.Message)); !p.full {
		p.batch, p.entries = append(p.batch, o.candidate), append(p.entries, o.entry)
		p.full = len(p.batch) == p.req.Limit
	}
}

func (p *picker) setAside(ctx context.Context) error {
	for gate, messages := range p.aside {
		p.changed = true
		if err := p.t.setGate(ctx, messages, gate); err != nil {
			return err
		}
	}
	return nil
}
