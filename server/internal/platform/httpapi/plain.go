package httpapi

import (
	"context"
	"errors"
	"net/http"
)

// AsError returns the reply for a plain handler's error: its own if it is an *Error, and otherwise a 500.
func AsError(ctx context.Context, err error) *Error {
	if reply, ok := errors.AsType[*Error](err); ok {
		return reply
	}
	return Internal(ctx, err)
}

// BodyError returns the reply for a body that a plain handler could not read.
func BodyError(err error) *Error {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge()
	}
	return Invalid("body is incomplete or malformed. Send it again.")
}
