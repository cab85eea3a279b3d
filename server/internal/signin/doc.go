// Package signin decides who sent a request: signing in with OSM, leaders' sessions
// and helpers' passes, the admission of each request, and the socket that lasts as
// long as a session. The routes that it admits callers to are in packages leader and board.
package signin
