// Package leader is the routes about points under /api/admin: scores, awards, the
// history, standings, settings, game teams, passes and links. It translates between
// HTTP and package scores, which with the libraries holds the rules.
package leader
