package main

import (
	"context"
	"fmt"
	"io"
	"slices"
)

// The contenders' names.
const (
	nameOurs         = "patrolsync"
	nameOursFree     = "patrolsync, no snapshot"
	nameOursLarge    = "patrolsync, batches of 1,000"
	nameOursOrdered  = "patrolsync, ordered"
	nameFloor        = "floor"
	nameRiver        = "River"
	nameRiverCopy    = "River, InsertManyFast"
	nameRiverTuned   = "River, tuned"
	nameRiverDefault = "River, defaults"
	nameWatermill    = "Watermill"
	nameMillTuned    = "Watermill, tuned"
	nameMillDefault  = "Watermill, defaults"
)

// heldScenario is the one that the timeline draws.
const heldScenario = "held"

// A scenario is one piece of work, done by each contender in turn.
type scenario struct {
	name, title string
	unit        unit
	contenders  []contender
	targets     []target
}

type contender struct {
	name     string
	messages int
	// prepare runs once, and trial in each round.
	prepare func(ctx context.Context, l *lab, messages int) (t trial, release func(), err error)
}

type trial func(ctx context.Context) (sample, error)

// A target bounds the ratio of two contenders' medians: from below for a rate, and from above otherwise.
// If to is empty, the median is itself the ratio.
type target struct {
	of, to string
	ratio  float64
}

func scenarios(scale float64) []scenario {
	n := func(messages int) int { return max(10, int(float64(messages)*scale)) }
	backlog, crowd := n(100_000), n(1_000_000)
	enqueue := func(name, title string, callers, messages int, ofFloor float64) scenario {
		return scenario{name, title, perSecond, []contender{
			{nameOurs, messages, onPostgres(ours{}.open, enqueueEach(callers))},
			{nameRiver, messages, onPostgres(riverSettings{}.open, enqueueEach(callers))},
			{nameWatermill, messages, onPostgres(millSettings{}.open, enqueueEach(callers))},
			{nameFloor, messages, onPostgres(openFloor, enqueueEach(callers))},
		}, []target{{nameOurs, nameRiver, 1.2}, {nameOurs, nameFloor, ofFloor}}}
	}
	return []scenario{
		enqueue("enqueue1", "Enqueue, 1 caller", 1, n(3000), 0.8),
		enqueue("enqueue8", "Enqueue, 8 callers", 8, n(8000), 0.9),
		{"bulk", "Bulk enqueue", perSecond, []contender{
			{nameOurs, backlog, onPostgres(ours{}.open, enqueueBulk)},
			{nameRiver, backlog, onPostgres(riverSettings{}.open, enqueueBulk)},
			{nameRiverCopy, backlog, onPostgres(riverSettings{copy: true}.open, enqueueBulk)},
			{nameWatermill, backlog, onPostgres(millSettings{}.open, enqueueBulk)},
			{nameFloor, backlog, onPostgres(openFloor, enqueueBulk)},
		}, []target{{nameOurs, nameRiver, 2}, {nameOurs, nameWatermill, 1}}},
		{"drain", "Drain until acked", perSecond, []contender{
			{nameOurs, backlog, onPostgres(ours{}.open, drain)},
			{nameOursLarge, backlog, onPostgres(ours{batch: 1000}.open, drain)},
			{nameOursOrdered, backlog, onPostgres(ours{keys: backlog / 10}.open, drain)},
			{nameRiverTuned, backlog, onPostgres(tunedRiver.open, drain)},
			{nameRiverDefault, n(3000), onPostgres(riverSettings{}.open, drain)},
			{nameMillTuned, backlog, onPostgres(tunedMill.open, drain)},
			{nameMillDefault, n(10_000), onPostgres(millSettings{}.open, drain)},
			{nameFloor, backlog, onPostgres(openFloor, drain)},
		}, []target{{nameOurs, nameRiverTuned, 2}, {nameOurs, nameMillTuned, 1}, {nameOurs, nameFloor, 0.85}, {nameOursOrdered, nameRiverTuned, 1.5}}},
		{heldScenario, "Drain with a snapshot held", perSecond, []contender{
			{nameOursFree, backlog, onPostgres(ours{}.open, drain)},
			{nameOurs, backlog, onPostgres(ours{}.open, drainHeld)},
			{nameOursOrdered, backlog, onPostgres(ours{keys: backlog / 10}.open, drainHeld)},
			{nameRiverTuned, backlog, onPostgres(tunedRiver.open, drainHeld)},
			{nameMillTuned, backlog, onPostgres(tunedMill.open, drainHeld)},
			{nameFloor, backlog, onPostgres(openFloor, drainHeld)},
		}, []target{{nameOurs, nameOursFree, 0.8}, {nameOurs, nameRiverTuned, 2}}},
		{"pages", "Pages for each message with a snapshot held", times, []contender{
			{"no keys", 5 * backlog, pager{}.prepare},
			{"ordered", 5 * backlog, pager{ours: ours{keys: 500}}.prepare},
			{"retries and delays", 5 * backlog, pager{troubled: true}.prepare},
		}, []target{{"no keys", "", 1.5}, {"ordered", "", 1.5}, {"retries and delays", "", 1.5}}},
		{"latency", "Commit to handler when idle, p99", milliseconds, []contender{
			{nameOurs, n(300), onPostgres(ours{}.open, latency)},
			{nameRiverTuned, n(300), onPostgres(tunedRiver.open, latency)},
			{nameRiverDefault, n(100), onPostgres(riverSettings{}.open, latency)},
			{nameMillTuned, n(100), onPostgres(tunedMill.open, latency)},
			{nameMillDefault, n(100), onPostgres(millSettings{}.open, latency)},
		}, []target{{nameOurs, nameRiverTuned, 1}}},
		{"sqlite", "Drain on SQLite", perSecond, []contender{
			{nameOurs, backlog, onSQLite(ours{}.openSQLite)},
			{nameFloor, backlog, onSQLite(openSQLiteFloor)},
		}, []target{{nameOurs, nameFloor, 0.6}}},
		{"crowd", "A claim of 100 beside other rows", milliseconds, []contender{
			{"none", 0, beside(ackedRows, false)},
			{"acked", crowd, beside(ackedRows, false)},
			{"delayed", crowd, beside(delayedRows, false)},
			{"none, ordered", 0, beside(blockedRows, true)},
			{"blocked, ordered", crowd, beside(blockedRows, true)},
		}, []target{{"acked", "none", 1.5}, {"delayed", "none", 1.5}, {"blocked, ordered", "none, ordered", 1.5}}},
		{"backlog", "Drain ten times the backlog", perSecond, []contender{
			{"patrolsync, 1×", backlog, onPostgres(ours{}.open, drainWeighed)},
			{"patrolsync, 10×", 10 * backlog, onPostgres(ours{}.open, drainWeighed)},
		}, []target{{"patrolsync, 10×", "patrolsync, 1×", 0.91}}}, // At that rate, it takes 11 times as long.
		{"replicas", "Drain with replicas", perSecond, []contender{
			{"1 replica", backlog / 2, onPostgres(ours{}.open, drain)},
			{"3 replicas", backlog / 2, onPostgres(ours{replicas: 3}.open, drain)},
			{"1 replica, 50 ms handler", backlog / 5, onPostgres(ours{delay: slowHandler}.open, drain)},
			{"3 replicas, 50 ms handler", backlog / 5, onPostgres(ours{delay: slowHandler, replicas: 3}.open, drain)},
		}, nil},
	}
}

// measure interleaves the contenders, and starts each round one further on, so
// that a slow period of the machine does not fall on one of them alone.
func (s scenario) measure(ctx context.Context, l *lab, rounds int, log io.Writer) (result, error) {
	trials := make([]trial, len(s.contenders))
	for i, c := range s.contenders {
		t, release, err := c.prepare(ctx, l, c.messages)
		if err != nil {
			return result{}, fmt.Errorf("prepare %s, %s: %w", s.name, c.name, err)
		}
		defer release()
		trials[i] = t
	}
	r := result{scenario: s, samples: make([][]sample, len(trials))}
	for round := range s.rounds(rounds) {
		for turn := range trials {
			i := (round + turn) % len(trials)
			got, err := trials[i](ctx)
			if err != nil {
				return r, fmt.Errorf("%s, %s: %w", s.name, s.contenders[i].name, err)
			}
			r.samples[i] = append(r.samples[i], got)
			fmt.Fprintf(log, "%s, round %d, %s: %s\n", s.name, round+1, s.contenders[i].name, s.unit.format(got.value))
		}
	}
	r.load = loadAverage()
	return r, nil
}

func (s scenario) rounds(asked int) int {
	switch s.name {
	case "pages": // One round takes minutes, and its count of pages does not depend on the machine's speed.
		return 1
	case "enqueue1", "enqueue8", "sqlite": // A trial is over in two seconds, so one slow moment can decide it.
		return 2*asked + 1
	}
	return asked
}

func (s scenario) index(name string) int {
	return slices.IndexFunc(s.contenders, func(c contender) bool { return c.name == name })
}
