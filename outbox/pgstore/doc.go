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
// docs/postgres.md is for whoever runs the database, and docs/outbox-internals.md
// for whoever changes this package.
package pgstore
