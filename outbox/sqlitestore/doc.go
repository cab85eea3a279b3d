// Package sqlitestore is an outbox store on SQLite, version 3.38 or later.
//
// It takes the caller's [*sql.DB] and registers no driver, so it works beside
// whichever one the program has. The pool needs a busy timeout, and should use
// the write-ahead log. With modernc.org/sqlite that is:
//
//	file:outbox.db?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate
//
// [Store.EnqueueTx] stores messages in the caller's transaction, so they exist
// if and only if it commits. Programs in any language can do the same in SQL:
//
//	INSERT INTO outbox_messages (topic, payload) VALUES ('forward', '{"reading": 21.5}');
//
// An enqueue wakes the workers of the same Store. Others find the messages at
// their next poll. Delays and leases run on the machine's clock.
//
// A claim costs about the same however many messages are acked, held, dead, delayed or
// stuck behind a dead one. The first claims that meet such messages set them aside,
// 5,000 to a transaction, and other writers get their turn in between. Stats reads
// every message that is not yet acked.
package sqlitestore
