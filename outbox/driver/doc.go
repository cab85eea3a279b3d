// Package driver turns a database into an outbox store. It is for the authors of
// stores, and for whoever changes the rules of delivery: a program that only
// enqueues and delivers does not need it.
//
// All the rules of delivery are here, in [Store]. Below it, a [Log] keeps the
// messages and each subscription's progress, and knows no rule. Package memstore
// is a complete Log to copy, and outboxtest.TestStore is the suite to pass.
//
// # The log
//
// A message is written once, with a rising sequence number, and is never updated.
// Each subscription has a [Cursor] that moves along its topic. Most messages go
// straight from the cursor into a [Lease], the record of one batch, so delivering them
// costs no write of their own. When the batch ends, its lease stays as the record of
// who acked those messages and when.
//
// A message that cannot go at once, or that comes back from its handler, gets a [Row]
// with its status, attempts and due time. A key that has such rows, or is paused, gets
// a [Key]. A message's status is therefore decided in this order:
//
//  1. If it is in an open lease, it is claimed.
//  2. If it has a row, the row has its status.
//  3. If it is in a lease that has ended, it is acked.
//  4. If it is ahead of the cursor and the subscription wants it, it is pending.
//     Otherwise the subscription has skipped it.
//
// The method deliveries in inspect.go and each database's view outbox_deliveries both
// follow that order.
//
// # Terms
//
//	due        pending, with its delay, backoff and linger over
//	lingering  waiting only for its linger, so it may go along with a due message of its key
//	urgent     ahead of the cursor, with a priority above 0
//	late       committed after the cursor passed its number, which only Postgres allows
//	window     the messages after the cursor that one claim reads
//	stuck key  under Ordered, one whose oldest unfinished message is delayed, held or dead
//	free key   one that is not in an open lease, paused, stuck or over its rate
//	queue      the free keys that have due rows, by priority and then by when they joined
//	suspect    a message that has outlived two leases, and so may be killing its process
//
// # A claim
//
// A process gathers all the finishes and claims that are ready for one subscription into
// one transaction, which holds that subscription's lock. The transaction reads rows and
// keys, changes them in memory, and writes them at its end. The method lead in store.go
// runs it, and claim in intake.go calls these steps:
//
//  1. Finished and expired leases end, and each message that was not acked gets a row (finish.go).
//  2. The rows of deleted messages are dropped, and rows whose time has come become due (intake.go).
//  3. The window is read. Late and urgent messages are read too, and get rows at once (intake.go).
//  4. Each free key with something due makes one offer, and so does each due message with no
//     key. Offers come from the window and from the front of the queue, and are sorted by
//     priority and then by sequence number. Under PerKey, a key that has had a batch goes
//     behind the messages that were there at the time (pick.go).
//  5. Each claim takes the best offers until its batch is full. A key gives its due and
//     lingering messages together. Under Ordered it gives them oldest first, and stops at the
//     first that cannot go (pick.go).
//  6. The cursor moves past the last message that was taken. Any message that it passes and
//     that was not taken gets a row (pick.go).
//  7. A free key that still has due rows joins the queue. The rows, keys, leases and cursor
//     are written (change.go).
//
// If a claim gets nothing although the log goes on, the whole window gets rows, and the claim
// tries again with a larger window, of up to 5,000. So messages that cannot go delay the ones
// behind them only once. An idle claim writes nothing but a heartbeat each minute.
//
// Suspects run with no other batch beside them, in groups of a quarter of the batch size. Each
// further expiry divides the group by eight, and only a suspect that runs alone spends attempts.
//
// # Messages ahead of the cursor
//
// An urgent message must not wait for the cursor. So a second position, the scout, moves along an
// index of such messages, and gives each one a row. That row stays after the ack, which tells the
// cursor to skip the message when it arrives. If a whole backlog has one priority, the scout passes
// over it, and the messages go out from the window.
//
// Under Ordered, an urgent message must not overtake its own key, so that key's earlier messages
// get rows too. Under PerKey, a batch should have all that its key has due, so every message that
// is not taken at once gets a row.
//
// # Bounds
//
// While a long transaction is open, Postgres keeps every deleted row, and a scan from the start of
// an index visits them all. So each scan of due times, of the queue or of a key's rows starts from
// a stored lower bound. Rows are added only under the subscription's lock, by a transaction that
// also lowers the bound, so a bound never hides a row.
//
// A review visits every open row and sets the bounds again. One follows a migration, a change of
// Ordered, and a step back of the clock.
//
// # Acks in a handler's transaction
//
// A handler's transaction only notes its ack against the lease, so it needs no lock on the
// subscription. Whoever ends the lease, by a finish or an expiry, reads those notes, and they
// override any other outcome. A note is refused once the lease has ended or the message has left
// it, which rolls the handler's transaction back.
//
// # Where to change what
//
//	which message goes first, how keys take turns  compareOffers and offerOf in pick.go
//	what a key gives, and what stops it            messagesOf in pick.go
//	suspects                                       suspectAfter and isolate in pick.go
//	a key's rate                                   rate.go
//	what an outcome or an expiry does              record in finish.go
//	what leaves a lease while a message is slow    divide in finish.go, and ../release.go
//	when a delay or a linger ends                  firstRow and tick in change.go
//	acks in a transaction                          ack.go
//	listings and counts                            inspect.go
//	the operator's actions                         edit.go
//	what retention may delete                      deleteAcked in retention.go
//	making and removing subscriptions              subscribe.go
//	how many batches a worker has, and their size  ../dispatch.go and ../pace.go
//
// Every store follows such a change. Two tests must follow it too: the suite in outboxtest, which
// "go test ./outbox/memstore" runs with no database, and the model in model_test.go.
//
// A new database gets its store's schema.*.sql, and an older one gets the steps in that store's
// folder migrations. Change both, since a test compares their results, and never edit a released
// step. The JSON in the memo columns (memo.go) is a stored format too.
package driver
