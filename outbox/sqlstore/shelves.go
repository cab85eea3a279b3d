package sqlstore

import (
	"slices"

	"github.com/patrolsync/patrolsync/outbox"
)

// A shelf is a range of an index that holds a topic's messages in the order of
// their enqueueing. Every message is on exactly one of its dialect's shelves.
type shelf struct {
	from, where string
	// holds lists the statuses that its messages can have: just one, unless the first is pending.
	holds []outbox.Status
}

// resting are the statuses that only an operator changes. Each has one shelf, to itself.
var resting = []outbox.Status{outbox.StatusHeld, outbox.StatusDead, outbox.StatusAcked}

func postgresShelves() (all []shelf) {
	add := func(where string, holds ...outbox.Status) { all = append(all, shelf{"outbox_messages", where, holds}) }
	add("gate = 'ready' AND priority = 0", outbox.StatusPending, outbox.StatusClaimed)
	add("gate = 'ready' AND priority <> 0", outbox.StatusPending, outbox.StatusClaimed)
	add("gate = 'keyed'", outbox.StatusPending, outbox.StatusClaimed)
	for _, gate := range []string{"timed", "linger", "parked", "blocked"} {
		add("gate = '"+gate+"'", outbox.StatusPending)
	}
	add("gate = 'lead'", outbox.StatusClaimed)
	add("gate = 'taken'", outbox.StatusClaimed)
	for _, status := range resting {
		add("gate = '"+string(status)+"'", status)
	}
	return all
}

func sqliteShelves() (all []shelf) {
	add := func(from, where string, holds ...outbox.Status) { all = append(all, shelf{from, where, holds}) }
	add("outbox_messages INDEXED BY outbox_ready", "status = 'pending' AND gate = 'ready' AND priority = 0", outbox.StatusPending)
	add("(SELECT token, value FROM outbox_leases, json_each(seqs)) CROSS JOIN outbox_messages NOT INDEXED",
		"seq = value AND lease_token = token AND status = 'claimed'", outbox.StatusClaimed)
	// SQLite uses a partial index only for a query that repeats its condition.
	const indexed = "status <> 'claimed' AND (status <> 'pending' OR gate <> 'ready' OR priority <> 0)"
	for _, status := range append([]outbox.Status{outbox.StatusPending}, resting...) {
		add("outbox_messages INDEXED BY outbox_by_status", "status = '"+string(status)+"' AND "+indexed, status)
	}
	return all
}

// shelvesOf returns the shelves on which a message in one of the statuses can be.
func (d dialect) shelvesOf(statuses ...outbox.Status) (found []shelf) {
	for _, s := range d.shelves {
		if slices.ContainsFunc(s.holds, func(status outbox.Status) bool { return slices.Contains(statuses, status) }) {
			found = append(found, s)
		}
	}
	return found
}
