// Package scoresync takes leaders' awards to Online Scout Manager exactly once,
// or shows a person why it could not.
//
// OSM can only overwrite a total, so a write whose reply is lost cannot simply
// be repeated. Three rules make up for that:
//
//   - The [Ledger] alone says what is owed. An outbox message only wakes the
//     worker, so delivering one twice does no harm.
//   - The intent to write is committed, by compare-and-set on the patrol's
//     version, before the write is sent. It is sent once.
//   - A write that is not confirmed stays open, and holds its patrol, until a
//     read of OSM decides it. If no read can, its awards become a conflict for
//     a leader to settle.
//
// A write that was given up for lost can still land, so its target is watched
// for a day. If OSM's total goes back to it, the leaders are asked whether to
// put back what it erased. [Service.Undo] takes an award back at most once,
// whoever asks and however often.
//
// Each total that is changed in OSM is recorded in the history.
// [Service.SaveStandings] ends a term, and can take every total to zero.
//
// Build a [Service] with [New], keep [Service.Run] going, and call
// [Service.Submit].
package scoresync
