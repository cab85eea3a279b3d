// Package sqlstore is an outbox store and a locker on Postgres (13 or later) or SQLite.
//
// [Store.EnqueueTx] stores messages in the caller's transaction, so they exist
// if and only if it commits. Programs in any language can do the same in SQL:
//
//	INSERT INTO outbox_messages (topic, payload) VALUES ('forward', '{"reading": 21.5}');
//
// They may also set id, partition_key, event_type, tenant_id, headers (a JSON
// object), priority, occurred_at and available_at. On SQLite a time is ISO 8601
// text. The other columns belong to the store.
//
// On Postgres a commit wakes the workers by LISTEN and NOTIFY, for which each
// worker opens one connection beside the pool. That needs the pgx driver; with
// another, and for plain SQL, workers find new messages at their next poll.
// Claims of messages with keys or delays take turns within a topic. Other claims
// run side by side, and neither a handler nor a producer makes any claim wait.
package sqlstore
