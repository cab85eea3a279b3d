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
//	Cleanup   [MaxAge]
//
// The rest is optional, and each part has its own suite in outboxtest:
//
//	binary payloads            [PrepareBinary]                TestBinary
//	paused keys                [outbox.KeyPauser]             TestKeyPauser
//	the list of topics         [outbox.TopicLister]           TestTopicLister
//	the operator's actions     [outbox.Editor], [CheckAction] TestEditor
//	limits in bytes            [Budget]                       TestBounds
//	suspects in groups         [Isolate]                      TestSuspects
//	keys that take turns       [outbox.ClaimRequest]          TestTurns
package driver
