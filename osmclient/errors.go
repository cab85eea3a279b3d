package osmclient

import (
	"errors"
	"fmt"
	"time"
)

// The kinds of failure, for [errors.Is]. Each [*Error] has exactly one.
var (
	// ErrBlocked means that OSM has blocked the application, for every user.
	// Calling on can make that permanent.
	ErrBlocked = errors.New("OSM has blocked this application")
	// ErrRateLimited means that this user must wait: see [RetryAt].
	ErrRateLimited = errors.New("this user has reached OSM's rate limit")
	// ErrTokenDead means that the access token has ended: refresh it, once.
	ErrTokenDead = errors.New("OSM no longer accepts the access token")
	// ErrRevoked means that OSM refused a refresh token or a sign-in code, so
	// the leader must sign in again.
	ErrRevoked = errors.New("the leader must sign in to OSM again")
	// ErrInvalidClient means that the application's own id or secret is wrong.
	// No leader's login is affected.
	ErrInvalidClient = errors.New("OSM does not accept this application's client id and secret")
	// ErrForbidden means that the login is good but has no right to the section.
	ErrForbidden = errors.New("this user has no right to the section in OSM")
	// ErrRefused is a 200 whose body says "status": false. It does not prove
	// that a write was not applied.
	ErrRefused = errors.New("OSM reported an error")
	// ErrInvalidRequest is a 400 or a 422, or an argument too wrong to send.
	ErrInvalidRequest = errors.New("the request is not valid")
	// ErrGone is a 410: the endpoint was removed.
	ErrGone = errors.New("OSM has removed this endpoint")
	// ErrUnavailable means that OSM could not be reached or is down: no line, no
	// DNS, a TLS failure, no reply or an empty one, a page of HTML such as a Wi-Fi
	// login, a redirect, a 5xx, or any status with no other meaning.
	ErrUnavailable = errors.New("OSM is unavailable")
	// ErrBadReply means that a reply is too large or not of the expected shape.
	ErrBadReply = errors.New("OSM's reply was not understood")
)

// Error is a failed call. Its text holds no token and nothing of a reply's body.
type Error struct {
	Endpoint Endpoint
	// Kind is one of this package's Err variables.
	Kind error
	// Status is the HTTP status, or 0 if no reply came.
	Status int
	// Unsent says that the request provably never left.
	Unsent bool
	// Until is when a user who is [ErrRateLimited] may call again.
	Until time.Time
	// Detail says more, in words that are safe to log.
	Detail string
	// Cause is the error underneath, if any. It is not part of the text, since
	// a transport's error can quote what it was sent.
	Cause error
}

// Error implements error.
func (e *Error) Error() string {
	text := fmt.Sprintf("osm %s: %v", e.Endpoint, e.Kind)
	if !e.Until.IsZero() {
		text += " until " + e.Until.UTC().Format(time.RFC3339)
	}
	if e.Status != 0 {
		text += fmt.Sprintf(" (status %d)", e.Status)
	}
	if e.Unsent {
		text += " (not sent)"
	}
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	return text
}

// Is reports whether target is the error's Kind.
func (e *Error) Is(target error) bool { return target == e.Kind }

// Unwrap returns the Cause.
func (e *Error) Unwrap() error { return e.Cause }

// NotApplied reports whether err proves that a write did not happen and never
// will: it never left, or OSM answered with a 4xx or called the token dead.
// After any other error, of this package or not, the write is in doubt.
func NotApplied(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && (e.Unsent || e.Status/100 == 4 || errors.Is(e.Kind, ErrTokenDead))
}

// RetryAt returns when the user may call again, if err is [ErrRateLimited].
func RetryAt(err error) (time.Time, bool) {
	if e, ok := errors.AsType[*Error](err); ok && errors.Is(e.Kind, ErrRateLimited) {
		return e.Until, true
	}
	return time.Time{}, false
}

// KindName names the kind of err for a log or a metric: blocked, rate_limited,
// token_dead, revoked, invalid_client, forbidden, refused, invalid_request,
// gone, unavailable, bad_reply, or other. It is empty for nil.
func KindName(err error) string {
	if err == nil {
		return ""
	}
	for _, r := range []struct {
		kind error
		name string
	}{
		{ErrBlocked, "blocked"}, {ErrRateLimited, "rate_limited"}, {ErrTokenDead, "token_dead"},
		{ErrRevoked, "revoked"}, {ErrInvalidClient, "invalid_client"}, {ErrForbidden, "forbidden"},
		{ErrRefused, "refused"}, {ErrInvalidRequest, "invalid_request"}, {ErrGone, "gone"},
		{ErrUnavailable, "unavailable"}, {ErrBadReply, "bad_reply"},
	} {
		if errors.Is(err, r.kind) {
			return r.name
		}
	}
	return "other"
}
