// Package outboxtest has helpers for testing programs that use an outbox, and
// the conformance suites for writing a backend of your own.
//
// [Enqueued] and [Drain] need no database and never sleep when they are given a
// memstore. [TestStore] and [TestLocker] are the suites that every backend in
// this module passes.
package outboxtest
