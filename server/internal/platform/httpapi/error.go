// Package httpapi is what every HTTP listener of the programs shares: the
// error model, huma's set-up, the limits on bodies and on callers' rates, the
// OpenAPI document with its page, and serving.
package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"strconv"
	"time"
)

// Error is the body of every error reply. Its message is safe to show.
type Error struct {
	Code    string `json:"error" doc:"A stable code, for programs." example:"invalid_request"`
	Message string `json:"message" doc:"What happened and what to do, for people." example:"updates[0].points must be between -1000 and 1000"`
	Field   string `json:"field,omitempty" doc:"The field or parameter that the message is about, for a form to mark." example:"name"`

	RetryAfter   int       `json:"retry_after,omitempty" doc:"With a 429: the seconds to wait, as in Retry-After."`
	BlockedUntil time.Time `json:"blocked_until,omitzero" doc:"With a 429: when the wait ends."`

	status int
}

// Errorf returns an error reply.
func Errorf(status int, code, format string, args ...any) *Error {
	return &Error{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid is the reply to bad input. The message names the field.
func Invalid(format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, "invalid_request", format, args...)
}

// About names the field that the error is about, and returns the error.
func (e *Error) About(field string) *Error {
	e.Field = field
	return e
}

// About is [Error.About] for an error that may be no reply, or nil. It leaves those as they are.
func About(field string, err error) error {
	if reply, ok := errors.AsType[*Error](err); ok {
		return reply.About(field)
	}
	return err
}

// NotFound is the reply for a route or a record that does not exist.
func NotFound(what string) *Error {
	return Errorf(http.StatusNotFound, "not_found", "There is no such %s.", what)
}

// RateLimited is the reply to a caller who must wait.
func RateLimited(why string, wait time.Duration) *Error {
	seconds := max(1, int(math.Ceil(wait.Seconds())))
	e := Errorf(http.StatusTooManyRequests, "rate_limited", "%s Try again in %s.", why, roughly(seconds))
	e.RetryAfter = seconds
	e.BlockedUntil = time.Now().Add(wait + time.Second).UTC().Truncate(time.Second)
	return e
}

// roughly says a wait as a person would, and never makes it shorter.
func roughly(seconds int) string {
	switch {
	case seconds == 1:
		return "a second"
	case seconds < 90:
		return fmt.Sprintf("%d seconds", seconds)
	}
	return fmt.Sprintf("%d minutes", (seconds+59)/60)
}

// Internal hides cause from the caller, and leaves it for the request's log line.
func Internal(ctx context.Context, cause error) *Error {
	if record, ok := ctx.Value(recordKey{}).(*record); ok {
		record.cause = cause
	}
	return Errorf(http.StatusInternalServerError, "internal_error", "The server had a fault. Try again shortly.")
}

func tooLarge() *Error {
	return Errorf(http.StatusRequestEntityTooLarge, "request_too_large", "The body is over the limit of %d KiB. Send less at once.", MaxBody>>10)
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// GetStatus implements huma.StatusError.
func (e *Error) GetStatus() int { return e.status }

// GetHeaders implements huma.HeadersError.
func (e *Error) GetHeaders() http.Header {
	if e.RetryAfter == 0 {
		return nil
	}
	return http.Header{"Retry-After": {strconv.Itoa(e.RetryAfter)}}
}

// Write sends the error from a plain handler or a middleware.
func (e *Error) Write(w http.ResponseWriter) {
	maps.Copy(w.Header(), e.GetHeaders())
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.status)
	_ = json.NewEncoder(w).Encode(e) // It fails only if the caller has gone.
}
