// Package osmtest is a fake Online Scout Manager, for tests and demonstrations.
//
// A [Fake] is an http.Handler, and [Fake.Client] reaches the same fake with no
// socket or goroutine, so it works inside a testing/synctest bubble. It has
// OAuth with PKCE and single-use refresh tokens, a sign-in page, a budget for
// each user, scopes, failures on demand (see [Fault]), and any endpoint that a
// test adds (see [Endpoint]).
//
// It is strict, because invalid requests get an application blocked by the real
// OSM: each is refused and kept in [Fake.Violations], and fails a test that
// made its fake with [NewT].
//
// The same calls in the same order give the same replies, tokens included.
package osmtest
