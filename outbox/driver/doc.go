// Package driver turns a database into an outbox store. It is for the authors of
// stores: a program that only enqueues and delivers does not need it.
//
// All the rules of delivery are here, in [Store]. Below it, a [Log] keeps the
// messages and each subscription's progress, and knows no rule. Package memstore
// is a complete Log to copy, and outboxtest.TestStore is the suite to pass.
//
// A message is written once. A subscription has a [Cursor] that moves along its
// topic, and most messages go straight from there into a [Lease]. One that cannot
// go at once gets a [Row], and its key a [Key], until its turn comes.
//
//	store.go      the calls of a worker, which share commits
//	change.go     the rows and keys that one transaction has in hand
//	intake.go     what a claim does first: timers, deletions, and reading the log
//	pick.go       who gets which messages: priority, keys, order, turns, suspects
//	finish.go     the end of a lease
//	inspect.go    the status of a message, listings and counts
//	edit.go       the operator's actions
//	retention.go  deleting what every subscription has finished with
//	subscribe.go  making, changing and removing subscriptions
package driver
