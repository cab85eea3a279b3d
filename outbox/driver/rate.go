package driver

import (
	"context"
	"math"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

const (
	// rateLapse is how long a subscription keeps its rate after the last claim that asked for one.
	rateLapse = 3 * heartbeat
	// ratePrecision is how many parts of a period are told apart, which bounds the size of a key's memo.
	ratePrecision = 64
)

// A rate limits each key of a subscription.
//
// A message may start at any moment of its lease, so it counts from the lease's end, and for one period
// after that. A key is in one lease at a time, so a claim sees everything that counts against it.
type rate struct {
	Messages int   `json:"messages"`
	Per      int64 `json:"per"`
}

// A spending is a number of a key's messages that had started by a time.
type spending struct {
	At       int64 `json:"at"`
	Messages int   `json:"n"`
}

// followRate gives the subscription the rate of the worker that started last. It holds for
// workers that ask for none as well, since any of them could break it.
func (t *change) followRate(ctx context.Context, calls []*call) error {
	before := t.Rate
	for _, c := range calls {
		asked := c.request.KeyRate
		if asked.Messages <= 0 {
			continue
		}
		if !c.request.Resuming || t.Rate == (rate{}) {
			t.Rate = rate{asked.Messages, micros.Of(asked.Per)}
		}
		if t.now-t.RateAsked >= heartbeat.Microseconds() {
			t.RateAsked = t.now
		}
	}
	if t.now-t.RateAsked > rateLapse.Microseconds() {
		t.Rate, t.RateAsked = rate{}, 0
	}
	if t.Rate == before {
		return nil
	}
	_, err := t.readLane(ctx, 0, math.MaxInt32) // Saving works out again how long each key waits.
	return err
}

// allowance forgets the spendings that no longer count, and returns how many of a key's messages may start now.
func (t *change) allowance(k *key) int {
	for len(k.Spent) > 0 && k.Spent[0].At+t.Rate.Per <= t.now {
		k.Spent = k.Spent[1:]
	}
	if t.Rate == (rate{}) {
		k.Spent = nil
		return math.MaxInt
	}
	left := t.Rate.Messages
	for i := range k.Spent {
		k.Spent[i].At = min(k.Spent[i].At, t.now) // The clock may have stepped back.
		left -= k.Spent[i].Messages
	}
	return max(0, left)
}

// rateWake returns when a key that no claim would take must be looked at again, or 0. That is when it may go on, if it has
// used up its rate. If it has nothing due, it is when its spendings can be forgotten.
func (t *change) rateWake(k *key) int64 {
	switch left := t.allowance(k); {
	case len(k.Spent) == 0:
		return 0
	case left == 0:
		return k.Spent[0].At + t.Rate.Per
	}
	return k.Spent[len(k.Spent)-1].At + t.Rate.Per
}

// spend counts the messages of an ended lease against their keys, which are in hand.
func (t *change) spend(e ending) {
	for i, run := range e.Runs {
		started := run.Length
		for j := 0; e.outcomes != nil && j < run.Length; j++ {
			if e.outcomes[run.First+j].Untried {
				started--
			}
		}
		if started == 0 {
			continue
		}
		k, part := t.keys[string(e.Keys[i])], max(1, t.Rate.Per/ratePrecision)
		if last := len(k.Spent) - 1; last >= 0 && k.Spent[last].At/part == t.now/part {
			started, k.Spent = started+k.Spent[last].Messages, k.Spent[:last]
		}
		k.Spent = append(k.Spent, spending{t.now, started})
	}
}

// A run is where one key's messages lie in a lease.
type run struct {
	First  int `json:"at"`
	Length int `json:"n"`
}

// runsOf returns the run of each key in a batch.
func runsOf(entries []outbox.Entry) (runs []run) {
	for i := range entries {
		switch key := entries[i].Key; {
		case key == "":
		case i > 0 && key == entries[i-1].Key:
			runs[len(runs)-1].Length++
		default:
			runs = append(runs, run{i, 1})
		}
	}
	return runs
}
