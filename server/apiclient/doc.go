// Package apiclient calls a patrolsync server over HTTP. It is generated from
// docs/openapi.json by `make generate`.
//
// Use [NewClientWithResponses], whose methods decode each status into a field of
// its own. A leader's routes need the session cookie, in the HTTP client's jar,
// and a write needs the session's CSRF token too; a board's need its bearer
// token. Add those headers with a [RequestEditorFn].
//
// The routes are a promise and the Go names here are not: the generator may
// change a method's parameters when its route gains an optional one.
package apiclient
