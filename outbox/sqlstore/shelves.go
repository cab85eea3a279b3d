package sqlstore

import "github.com/patrolsync/patrolsync/outbox"

// A shelf is where to read some of the messages in one status, in the order of their
// enqueueing and with no scan. Every message is on exactly one of its dialect's shelves.
type shelf struct{ from, where string }

// resting are the statuses that only an operator changes. Each has just one shelf.
var resting = []outbox.Status{outbox.StatusHeld, outbox.StatusDead, outbox.StatusAcked}

func postgresShelves() map[outbox.Status][]shelf {
	const leased = `(SELECT * FROM outbox_messages WHERE id = ANY (ARRAY(
		SELECT unnest(outbox_leased(topic, token, addresses)) FROM outbox_leases)) OFFSET 0) AS leased`
	all := map[outbox.Status][]shelf{outbox.StatusClaimed: {{leased, "status = 'claimed'"}}}
	for _, where := range []string{
		"gate = 'ready' AND priority = 0", "gate = 'ready' AND priority <> 0",
		"gate = 'keyed'", "gate = 'timed'", "gate = 'linger'", "gate = 'parked'", "gate = 'blocked'",
	} {
		all[outbox.StatusPending] = append(all[outbox.StatusPending], shelf{"outbox_messages", where + " AND status = 'pending'"})
	}
	for _, status := range resting {
		all[status] = []shelf{{"outbox_messages", "gate = '" + string(status) + "'"}}
	}
	return all
}

func sqliteShelves() map[outbox.Status][]shelf {
	const (
		leased = "(SELECT token, value FROM outbox_leases, json_each(seqs)) CROSS JOIN outbox_messages NOT INDEXED"
		// SQLite uses a partial index only for a query that repeats its condition.
		indexed = "status <> 'claimed' AND (status <> 'pending' OR gate <> 'ready' OR priority <> 0)"
	)
	all := map[outbox.Status][]shelf{
		outbox.StatusClaimed: {{leased, "seq = value AND lease_token = token AND status = 'claimed'"}},
		outbox.StatusPending: {{"outbox_messages INDEXED BY outbox_ready", "status = 'pending' AND gate = 'ready' AND priority = 0"}},
	}
	for _, status := range append([]outbox.Status{outbox.StatusPending}, resting...) {
		all[status] = append(all[status], shelf{"outbox_messages INDEXED BY outbox_by_status", "status = '" + string(status) + "' AND " + indexed})
	}
	return all
}
