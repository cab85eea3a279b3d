// Package driver holds what every outbox store shares. It is for the authors of
// stores: a program that only enqueues and delivers does not need it. Package
// memstore is built on it, and is a complete example to copy.
//
// A store implements [outbox.Enqueuer], [outbox.Store] and [outbox.Admin], and
// passes outboxtest.TestStore. The helpers for each method are:
//
//	Enqueue   [Middleware], [Prepare], [Duplicates], and [Watchers] to wake workers
//	Claim     [CheckClaim], [Budget], [Isolate], [ShortOfTime]
//	Finish    [CheckOutcomes]
//	Watch     [Watchers]
//	List      [CheckTopic], [ParseQuery], [Budget], [Cursor]
//	Edit      [CheckAction]
//	Cleanup   [MaxAge]
package driver
