package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"
)

// MaxBody is the most bytes that a request's body may have.
const MaxBody = 64 << 10

type recordKey struct{}

// record is a reply under way, with what its log line needs.
type record struct {
	http.ResponseWriter
	status int
	cause  error
}

func (r *record) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController flush and hijack.
func (r *record) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// Handler serves mux with safe headers, the limit on bodies, errors in JSON,
// and a log line for each request.
func Handler(mux *http.ServeMux, log *slog.Logger) http.Handler {
	log = log.With("component", "http")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'")

		reply := &record{ResponseWriter: w, status: http.StatusOK}
		r = r.WithContext(context.WithValue(r.Context(), recordKey{}, reply))
		r.Body = http.MaxBytesReader(w, r.Body, MaxBody)
		fallback, route := mux.Handler(r)
		defer func(start time.Time) {
			if cause := recover(); cause != nil {
				Internal(r.Context(), fmt.Errorf("panic: %v\n%s", cause, debug.Stack())).Write(reply)
			}
			// The route and not the URL, which can hold a sign-in or pairing code.
			attrs := []any{"event", "request", "route", route, "status", reply.status, "duration", time.Since(start)}
			if reply.cause == nil || errors.Is(reply.cause, context.Canceled) && r.Context().Err() != nil {
				log.Debug("request served", attrs...)
				return
			}
			log.Error("request failed", append(attrs, "error", reply.cause)...)
		}(time.Now())

		switch {
		case route == "":
			fallback.ServeHTTP(&unrouted{ResponseWriter: reply}, r)
		case r.ContentLength > MaxBody:
			tooLarge().Write(reply)
		default:
			mux.ServeHTTP(reply, r)
		}
	})
}

// unrouted replaces ServeMux's plain-text 404 and 405.
type unrouted struct{ http.ResponseWriter }

func (u *unrouted) WriteHeader(status int) {
	switch status {
	case http.StatusNotFound:
		NotFound("route").Write(u.ResponseWriter)
	case http.StatusMethodNotAllowed:
		Errorf(status, "method_not_allowed", "This route takes %s.", u.Header().Get("Allow")).Write(u.ResponseWriter)
	default:
		u.ResponseWriter.WriteHeader(status)
	}
}

func (*unrouted) Write(p []byte) (int, error) { return len(p), nil }
