// Package scores is what leaders and boards both read: a leader's sections, the
// totals shown for each, how a section is shown, game teams, and the passes and
// links that share a section with people who have no OSM login. A leader's game
// teams are their section 0, and [Keeper] finds them in the ledger.
//
// The package knows no HTTP: the routes turn its errors into replies.
package scores
