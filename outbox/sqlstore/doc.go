// Package sqlstore is an outbox store and a locker on Postgres (13 or later) or
// SQLite, whichever a *sql.DB turns out to be. It passes each call to package
// pgstore or sqlitestore. A program that only ever uses one database links less
// by importing that package instead.
//
// [Store.EnqueueTx] stores messages in the caller's transaction, so they exist
// if and only if it commits. Programs in any language can do the same in SQL:
//
//	INSERT INTO outbox_messages (topic, payload) VALUES ('forward', '{"reading": 21.5}');
//
// They may also set id, partition_key, event_type, tenant_id, headers (a JSON
// object), priority, occurred_at and available_at. On SQLite a time is ISO 8601
// text. The other columns belong to the store.
package sqlstore
