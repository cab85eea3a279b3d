// Package outbox delivers messages that were stored in the same transaction as
// the change that caused them.
//
// A program enqueues a [Message] in a store. A [Worker] claims batches of one
// topic under a lease and gives them to a [Handler], whose error decides what
// becomes of each message:
//
//	nil                  acked
//	any error, a panic   retried after a [Backoff]; dead once its attempts are spent
//	[Permanent]          dead at once
//	[Defer], [Pause]     pending until a time, with no attempt spent
//	[PauseKey]           likewise, and so is every other message of its key
//	[Hold]               held until [Admin.Release], with no attempt spent
//	[Results]            one of the above for each message
//
// Wrapping an error with fmt.Errorf keeps its outcome. When errors.Join combines
// different outcomes for a batch of several messages, the mildest holds for all: the
// longest deferral, then a hold, then a retry, then Permanent. For a single message,
// the first Permanent, Hold or deferral in the error holds.
//
// Delivery is at least once, so a handler must be idempotent. The messages of
// one key are never in two batches at once, across all workers of a store. [Each]
// makes a handler from a function of one message.
//
// The stores are in the packages pgstore, sqlitestore and memstore, and sqlstore
// picks one of the first two at run time. To write another, see the packages
// driver and outboxtest.
package outbox
