// Package pgstore is an outbox store on Postgres 13 or later. It links pgx and
// no other driver, and takes a [*pgxpool.Pool] or a [*sql.DB].
//
// [Store.EnqueueTx] and [Store.EnqueueSQLTx] store messages in the caller's
// transaction, so they exist if and only if it commits. Programs in any language
// can do the same in SQL:
//
//	INSERT INTO outbox_messages (topic, payload) VALUES ('forward', '{"reading": 21.5}');
//
// A commit wakes the workers by LISTEN and NOTIFY, for which a store opens one connection
// beside the pool, so a program should make one store and share it. With a driver other than pgx, behind a pooler in
// transaction mode, and for plain SQL, workers find new messages at their next poll.
//
// A claim costs the same however long a pg_dump or another long transaction
// keeps vacuum from removing the rows that were delivered before it.
//
// docs/outbox/databases.md is for whoever runs the database. The rest of this comment is for
// whoever changes this package, and builds on the comment of package [driver].
//
// # Tables
//
//	outbox_messages       each message, with seq, its number, and xid, its transaction's id
//	outbox_subscriptions  each subscription
//	outbox_cursors        how far a subscription has read, its open leases and its bounds
//	outbox_leases         each batch: its messages, keys, owner and expiry
//	outbox_acks           the messages of an open lease that handlers' transactions have acked
//	outbox_waiting        each [driver.Row]
//	outbox_keys           each [driver.Key]
//	outbox_deletions      each DELETE of messages that a subscription has yet to hear of
//	outbox_origin         the cluster and the table to which the xids belong
//
// A cursor or a key is not updated but replaced, under a rising revision. It is read backwards
// along its index, which meets the live row before those that vacuum has yet to remove.
//
// # Late commits
//
// A transaction can draw a low seq, and commit after a cursor has passed that number. To find
// such a late message, each cursor keeps the snapshot under which it last read. The function
// outbox_passed is the one test: a cursor has passed a message if the message's seq is not beyond
// the cursor's, and that snapshot could see the message's xid.
//
// One statement reads the late messages, the next messages and the new snapshot. Late messages
// can belong only to transactions that were open in the old snapshot or began after it, and an
// index on xid finds them. So no open transaction holds up a claim. More than 5,000 late messages
// get their rows a page at a time, and nothing goes out until the last has one, which keeps the order.
//
// # Restores and failovers
//
// An xid means nothing in another cluster. When the function outbox_check sees that the cluster or
// the table has changed, it briefly locks out producers and begins a new era, with the last seq
// as its floor. Each cursor first takes the old era's late messages. From then on, no copied message
// up to the floor counts as late. If the sequence of seq is behind its table, outbox_check moves the
// sequence on, and renumbers the messages that were inserted meanwhile. If it was set back and
// has caught up before that check, those messages are late, and are found as any other.
//
// After a failover that loses commits, the ids of leases are used again. The token that fences
// out a lease's earlier holder is therefore random.
//
// # Connections
//
// After a call finds its connection silent or read-only, the next call checks all idle connections
// at once, and closes those that are read-only or take 2 s. The listening connection is checked
// within 10 s. If its login is refused, as when a password has expired, it takes over a connection
// of the pool. Postgres ends a session that freezes for 3 s while it holds a subscription's lock.
//
// Handlers may hold every connection of the pool, so a renewal waits for a second at most and then
// opens a connection of its own. On database/sql it raises MaxOpenConns by one to do so.
//
// Commits that notify cannot share a flush. So in a burst a producer notifies once every 5 ms, and
// above 1,000 transactions a second as seldom as every 25 ms.
//
// # The planner
//
// A queue's statistics are always out of date, and Postgres keeps a plan that it made for an empty
// table. So each of the store's transactions, which run at READ COMMITTED, turns off sequential scans
// and sorts, and each statement is written so that only one index fits. A list is looked up one value
// at a time, since before version 17 Postgres may treat "= ANY" on an index's second column as a filter.
package pgstore
