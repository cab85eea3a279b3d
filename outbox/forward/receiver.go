package forward

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strings"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
)

// Reject is the error with which a receiver's function refuses an event for
// good. The sender is told the reason, and moves the message to its DLQ.
func Reject(reason string) error { return rejectedError(reason) }

// ErrUnavailable is wrapped by a receiver's function that can apply no event for now,
// as when its database is down. The sender waits, and spends no attempt.
var ErrUnavailable = errors.New("the receiver is unavailable")

type rejectedError string

func (e rejectedError) Error() string { return string(e) }

// DedupeID returns the id under which a [Receiver] marks e: its tenant, its id and
// its subscription, joined so that no others give the same.
func (e Event) DedupeID() string {
	id := fmt.Sprintf("%d:%s:%s", len(e.Tenant), e.Tenant, e.ID)
	if e.Subscription != "" {
		return fmt.Sprintf("s%d:%s:%s", len(e.Subscription), e.Subscription, id)
	}
	return id
}

// ReceiverConfig sets up a [Receiver]. Apply is required, with one of Deduper and
// Idempotent, and one of Token and AllowAnyone.
type ReceiverConfig struct {
	// Apply is called for each new event, in the order of the request. An error
	// from [Reject] refuses that event. Any other, or a panic, ends the request so that
	// it is sent again, with a 503 for [ErrUnavailable] and otherwise a 500. Its text
	// is logged, and not sent.
	Apply func(context.Context, Event) error
	// Deduper keeps Apply from seeing a tenant's event again once it has succeeded.
	Deduper *dedupe.Deduper
	// Idempotent says that Apply deduplicates by itself, as it does if it marks
	// [Event.DedupeID] in its own transaction.
	Idempotent bool
	// Token must come as a bearer token. Whoever has it may speak for any tenant.
	Token string
	// AllowAnyone takes events with no token, for a receiver that is mounted behind
	// the program's own authentication.
	AllowAnyone bool

	// Consumer names this receiver's marks. The default is "forward".
	Consumer string
	// Ordered treats every request as one from an ordered worker, which a [Sender]
	// says by itself. A rejected event then ends the request with a 422, so that no
	// later event of its key is applied ahead of it.
	Ordered bool
	// Binary says that Apply reads [Event.Binary]. Without it, an event with a
	// binary payload is rejected, and Apply sees only JSON.
	Binary bool
	// MaxBodySize bounds a request, in bytes. The default is 8 MiB.
	MaxBodySize int64
	// Logger hears of failures. The default discards.
	Logger *slog.Logger
}

// Receiver is the [http.Handler] that a [Sender] posts to.
type Receiver struct{ cfg ReceiverConfig }

// NewReceiver checks cfg.
func NewReceiver(cfg ReceiverConfig) (*Receiver, error) {
	cfg.Consumer, cfg.Token = cmp.Or(cfg.Consumer, "forward"), strings.TrimSpace(cfg.Token)
	switch {
	case cfg.Apply == nil:
		return nil, errors.New("forward: the receiver has no Apply")
	case cfg.Deduper == nil && !cfg.Idempotent:
		return nil, errors.New("forward: events can arrive twice, so the receiver needs a Deduper, or Idempotent if Apply is")
	case strings.Contains(cfg.Consumer, ":"):
		return nil, errors.New("forward: the receiver's Consumer holds a colon")
	case cfg.Token == "" && !cfg.AllowAnyone:
		return nil, errors.New("forward: the receiver needs a Token, or AllowAnyone if something else authenticates its senders")
	case cfg.Token != "" && cfg.AllowAnyone:
		return nil, errors.New("forward: the receiver has both a Token and AllowAnyone")
	}
	cfg.MaxBodySize = cmp.Or(max(cfg.MaxBodySize, 0), 8<<20)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("component", "forward")
	return &Receiver{cfg: cfg}, nil
}

// ServeHTTP implements [http.Handler].
func (rc *Receiver) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, body := rc.serve(w, r)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A sender that misses the reply sends again.
}

type problem struct {
	Error string `json:"error"`
}

func (rc *Receiver) serve(w http.ResponseWriter, r *http.Request) (status int, body any) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return http.StatusMethodNotAllowed, problem{"events are sent by POST"}
	}
	if !rc.admits(r) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return http.StatusUnauthorized, problem{"the bearer token is missing or wrong"}
	}
	raw, err := io.ReadAll(http.MaxBytesReader(w, r.Body, rc.cfg.MaxBodySize))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge, problem{fmt.Sprintf("the body is over the limit of %d bytes", rc.cfg.MaxBodySize)}
	} else if err != nil {
		// Not a 400, which would blame a message for a poor connection.
		return http.StatusRequestTimeout, problem{"the body did not arrive whole"}
	}
	events, err := decode(raw)
	if err != nil {
		return http.StatusBadRequest, problem{err.Error()}
	}

	var result reply
	ordered := rc.cfg.Ordered || r.Header.Get(orderedHeader) == "true"
	for _, e := range events {
		if e.Binary != nil {
			result.Binary = true
		}
		err := rc.apply(r.Context(), e)
		reason, rejected := errors.AsType[rejectedError](err)
		switch {
		case rejected && ordered:
			return http.StatusUnprocessableEntity, problem{text.Clean(string(reason), maxQuoteSize)}
		case rejected:
			result.Rejected = append(result.Rejected, rejection{ID: e.ID, Reason: text.Clean(string(reason), maxQuoteSize)})
		case errors.Is(err, dedupe.ErrInProgress):
			w.Header().Set("Retry-After", "1")
			return http.StatusServiceUnavailable, problem{"another delivery of an event is being applied"}
		case err != nil:
			rc.cfg.Logger.ErrorContext(r.Context(), "cannot apply an event", "event", "apply_failed",
				"event_id", e.ID, "tenant_id", e.Tenant, "event_type", e.Type, "error", err)
			if errors.Is(err, ErrUnavailable) {
				return http.StatusServiceUnavailable, problem{"events cannot be applied for now"}
			}
			return http.StatusInternalServerError, problem{"an event could not be applied"}
		}
	}
	return http.StatusOK, result
}

func (rc *Receiver) admits(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	want, got := sha256.Sum256([]byte(rc.cfg.Token)), sha256.Sum256([]byte(strings.TrimSpace(token)))
	return rc.cfg.AllowAnyone || strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(want[:], got[:]) == 1
}

func decode(raw []byte) ([]Event, error) {
	var request struct {
		Events []Event `json:"events"`
	}
	if err := json.Unmarshal(raw, &request); err != nil {
		return nil, fmt.Errorf("the body is not JSON with a list of events: %s", text.Clean(err.Error(), maxQuoteSize))
	}
	if request.Events == nil {
		return nil, errors.New(`the body has no "events"`)
	}
	for i, e := range request.Events {
		if len(e.Payload) > 0 {
			request.Events[i].ContentType, request.Events[i].Binary = "", nil
		}
		switch {
		case e.ID == "" || len(e.Payload) == 0 && (e.Binary == nil || e.ContentType == ""):
			return nil, fmt.Errorf("events[%d] needs an event_id and a payload", i)
		case len(e.Subscription) > outbox.MaxNameSize || !text.Storable(e.Subscription):
			return nil, fmt.Errorf("events[%d] has a subscription with a NUL or over %d bytes", i, outbox.MaxNameSize)
		case max(len(e.ID), len(e.Tenant)) > outbox.MaxNameSize || !text.Storable(e.ID+e.Tenant):
			return nil, fmt.Errorf("events[%d] has an event_id or tenant_id with a NUL or over %d bytes", i, outbox.MaxNameSize)
		}
	}
	return request.Events, nil
}

// apply recovers, since a sender takes a dropped connection for an outage.
func (rc *Receiver) apply(ctx context.Context, e Event) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	if err := ctx.Err(); err != nil {
		return err
	}
	if e.Binary != nil && !rc.cfg.Binary {
		return Reject("the payload is binary, and the receiver's Binary is not set")
	}
	if rc.cfg.Deduper == nil {
		return rc.cfg.Apply(ctx, e)
	}
	called := false
	_, err = rc.cfg.Deduper.Once(ctx, rc.cfg.Consumer, e.DedupeID(), func(ctx context.Context) error {
		called = true
		return rc.cfg.Apply(ctx, e)
	})
	if err != nil && !called {
		return fmt.Errorf("%w: %w", ErrUnavailable, err) // The deduper's store has failed.
	}
	return err
}
