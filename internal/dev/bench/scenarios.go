package main

import (
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// The names of the contenders that several scenarios have.
const (
	nameOurs       = "patrolsync"
	nameOrdered    = "patrolsync, ordered"
	nameFloor      = "floor"
	nameRiver      = "River"
	nameRiverTuned = "River, tuned"
	nameWatermill  = "Watermill"
	nameMillTuned  = "Watermill, tuned"
)

const (
	// flat is the least share of its rate that a drain may keep behind a snapshot, a longer backlog or a crowd.
	flat = 0.8
	// slowHandler stands for a destination across a network.
	slowHandler = 50 * time.Millisecond
)

func ordered(s shape) ours { return ours{config: outbox.Config{Ordered: true}, shape: s} }

func perKey(keys int) ours { return ours{config: outbox.Config{PerKey: true}, shape: dealt(keys)} }

// scenarios sizes each trial to take a second or two on two cores.
func scenarios(scale float64) []scenario {
	n := func(messages int) int { return max(10, int(float64(messages)*scale)) }
	on := func(name string, messages int, open opener, work workload) contender {
		return contender{name: name, messages: n(messages), trial: onPostgres(open, work)}
	}
	once := func(c contender) contender {
		c.once = true
		return c
	}
	// path drains one kind of work as it is, behind a snapshot, and with ten times the backlog.
	path := func(name, title string, messages int, o, tenfold ours) scenario {
		const base, held, long = "as it is", "a snapshot held", "ten times the backlog"
		return scenario{name, title, perSecond, []contender{
			on(base, messages, o.open, drain),
			on(held, messages, o.open, drainHeld),
			once(on(long, 10*messages, tenfold.open, drain)),
		}, []target{noSlower(base), atLeast(flat, held, base), atLeast(flat, long, base)}}
	}
	const (
		large, bare         = "patrolsync, batches of 2,000", "one SELECT"
		held, orderedHeld   = "patrolsync, a snapshot held", "patrolsync, ordered, a snapshot held"
		replicas, slowThree = "3 replicas", "3 replicas, 50 ms handler"
	)
	manyKeys := ordered(dealt(n(10_000)))
	return []scenario{
		{"drain", "Drain until acked", perSecond, []contender{
			on(nameOurs, 300_000, ours{}.open, drain),
			on(nameOrdered, 300_000, manyKeys.open, drain),
			on(large, 300_000, ours{config: outbox.Config{BatchSize: 2000}}.open, drain),
			on(held, 300_000, ours{}.open, drainHeld),
			on(orderedHeld, 300_000, manyKeys.open, drainHeld),
			on(nameMillTuned, 100_000, openWatermill, drain),
			on(nameRiverTuned, 30_000, openRiver, drain),
			on(nameFloor, 80_000, openFloor, drain),
			on(bare, 300_000, openBareSelect, drain),
		}, []target{
			atLeast(2, nameOurs, nameMillTuned), atLeast(4, nameOurs, nameMillTuned),
			atLeast(2, nameOrdered, nameMillTuned), atLeast(3, nameOrdered, nameMillTuned),
			atLeast(0.25, large, bare), atLeast(flat, held, nameOurs), atLeast(flat, orderedHeld, nameOrdered),
		}},
		{"backlog", "Drain ten times the backlog", perSecond, []contender{
			on("1×", 200_000, ours{}.open, drain),
			once(on("10×", 2_000_000, ours{}.open, drain)),
		}, []target{atLeast(flat, "10×", "1×")}},
		// The longer backlog has ten times the keys, so that its batches are no larger.
		path("perkey", "Drain with PerKey", 20_000, perKey(n(1000)), perKey(n(10_000))),
		path("failing", "Drain with a tenth failing once", 50_000, ours{failing: true}, ours{failing: true}),
		path("hotkeys", "Drain ten hot keys in order", 50_000, ordered(dealt(10)), ordered(dealt(10))),
		{"crowd", "Drain in order beside messages that wait", perSecond, []contender{
			on("none", 100_000, manyKeys.open, drain),
			once(on("delayed", 100_000, manyKeys.beside(n(200_000), delayed), drain)),
			once(on("blocked", 100_000, manyKeys.beside(n(200_000), blocked), drain)),
		}, []target{atLeast(flat, "delayed", "none"), atLeast(flat, "blocked", "none")}},
		{"replicas", "Drain with replicas", perSecond, []contender{
			on("1 replica", 200_000, ours{}.open, drain),
			on(replicas, 200_000, ours{replicas: 3}.open, drain),
			on("1 replica, 50 ms handler", 8000, ours{delay: slowHandler}.open, drain),
			on(slowThree, 24_000, ours{delay: slowHandler, replicas: 3}.open, drain),
		}, []target{noSlower(replicas), noSlower(slowThree)}},
		subscriptionsScenario(n(100_000)),
		ackScenario("acktx", "Ack in the handler's transaction", n(5000)),
		ackScenario("acktx10", "Ack in the handler's transaction, ten times the backlog", n(50_000)),
		cancelScenario(n(5000)),
		{"keyrate", "Drain with a rate for each key", perSecond, []contender{
			on("no rate", 50_000, ours{shape: dealt(n(10_000))}.open, drain),
			on("a rate", 50_000, rated(n(10_000)).open, drain),
			once(on("a rate, ten times the keys and backlog", 500_000, rated(n(100_000)).open, drain)),
		}, nil},
		{"function", "Enqueue by outbox_enqueue, 8 callers", perSecond, []contender{
			on("1×", 4000, openByFunction, enqueueEach),
			once(on("10×", 40_000, openByFunction, enqueueEach)),
		}, nil},
		{"dedupe", "Mark events with pgdedupe, 8 callers", perSecond, []contender{
			{name: "1×", messages: n(8000), trial: onItsOwn(markEach)},
			{name: "10×", messages: n(80_000), trial: onItsOwn(markEach), once: true},
		}, nil},
		{"periodic", "The latest of the periodic messages that fall due together", milliseconds, []contender{
			{name: "10 jobs", messages: n(10), trial: onItsOwn(lateness), once: true},
			{name: "100 jobs", messages: n(100), trial: onItsOwn(lateness), once: true},
		}, nil},
		{"together", "Producers and a worker together", perSecond, []contender{
			on(nameOurs, 50_000, ours{}.open, together),
			on(nameMillTuned, 50_000, openWatermill, together),
			on(nameRiverTuned, 15_000, openRiver, together),
		}, []target{atLeast(1, nameOurs, nameMillTuned), {of: nameOurs, bound: 700, most: true, column: walColumn}}},
		{"enqueue", "Enqueue, 8 callers", perSecond, []contender{
			on(nameOurs, 12_000, ours{}.open, enqueueEach),
			on(nameWatermill, 12_000, openWatermill, enqueueEach),
			on(nameRiver, 6000, openRiver, enqueueEach),
			on(nameFloor, 12_000, openFloor, enqueueEach),
		}, []target{atLeast(0.9, nameOurs, nameFloor)}},
		{"bulk", "Bulk enqueue", perSecond, []contender{
			on(nameOurs, 200_000, ours{}.open, enqueueBulk),
			on(nameWatermill, 150_000, openWatermill, enqueueBulk),
			on(nameRiver, 50_000, openRiver, enqueueBulk),
			on(nameFloor, 200_000, openFloor, enqueueBulk),
		}, []target{atLeast(1.5, nameOurs, nameWatermill)}},
		{"latency", "Commit to handler when idle, p99", milliseconds, []contender{
			on(nameOurs, 300, ours{}.open, latency),
			on(nameRiverTuned, 300, openRiver, latency),
			on(nameMillTuned, 100, openWatermill, latency),
		}, []target{
			{of: nameOurs, to: nameRiverTuned, bound: 1, most: true},
			{of: nameOurs, to: nameRiverTuned, bound: 1, most: true, column: p50Column},
		}},
		{"sqlite", "Drain on SQLite", perSecond, []contender{
			{name: nameOurs, messages: n(150_000), trial: onSQLite(ours{}.openSQLite)},
			{name: nameFloor, messages: n(100_000), trial: onSQLite(openSQLiteFloor)},
		}, []target{atLeast(1.5, nameOurs, nameFloor)}},
		{"shapes", "Drain other payloads and keys", perSecond, []contender{
			on("patrolsync, Zipf keys in order", 50_000, ordered(zipf).open, drain),
			on("patrolsync, one priority", 50_000, ours{shape: prioritised(1)}.open, drain),
			on("patrolsync, five priorities", 50_000, ours{shape: prioritised(5)}.open, drain),
			on("patrolsync, 4 kB", 20_000, padded(4000, ours{shape: described}.open), drain),
			on("Watermill, tuned, 4 kB", 10_000, padded(4000, openWatermill), drain),
			on("patrolsync, 64 kB", 2000, padded(64_000, ours{shape: described}.open), drain),
			on("Watermill, tuned, 64 kB", 1000, padded(64_000, openWatermill), drain),
		}, nil},
		{"relay", "Drain through the relay", perSecond, []contender{
			on("to HTTP", 100_000, openHTTPRelay, drainApart),
			on("to NATS JetStream", 40_000, openNATSRelay, drainApart),
		}, nil},
	}
}
