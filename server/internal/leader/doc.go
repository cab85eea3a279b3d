// Package leader is what a leader's browser talks to: signing in with OSM,
// sessions, the routes about points under /api/admin, and the socket on which
// the app hears of changes. It translates between HTTP and the libraries, which
// hold the rules. The routes by which a leader manages boards are in package board.
package leader
