// Package dedupe makes a consumer idempotent: it remembers which events each
// consumer has processed, so that a second delivery has no second effect.
//
// There are three ways, which differ in what a crash does:
//
//	a SQL store's OnceTx and MarkTx    nothing, for effects in that database
//	[Deduper.Once]                     between the effect and the mark, it repeats the effect
//	[Deduper.CheckAndMarkProcessed]    between the mark and the effect, it loses the effect
//
// The stores are in the packages memdedupe, sqldedupe, pgdedupe and redisdedupe. Any
// kv.Store is one too, and dedupetest checks another.
package dedupe
