// Package console is a web page for whoever is on call for an outbox. It shows
// each subscription's backlog, its dead messages grouped by error, and any message in
// full, and it can carry out every [outbox.Action].
//
// It has no authentication of its own, so mount it behind the program's. It works
// under any path, with or without [http.StripPrefix], since its links differ only in
// their queries. It needs no script and loads nothing from another host. Stored text
// is always shown as text, and another site can neither frame it nor trigger an action.
// Behind a proxy that does not use HTTPS, pass the Host header on, or the console
// takes its own forms for another site's.
//
// It asks before an action, unless that is on one message and neither deletes nor
// repeats it. The question counts up to 100,000 messages, and the action leaves out any
// that arrive afterwards. A double click or a reload acts once. After 10 s a long action
// shows its count and a button to go on.
//
// Errors that differ only in a UUID or in a number of four or more digits are one group.
// The groups count the oldest 10,000 dead messages, and a subscription's last error is
// looked for among the oldest 1,000 of each status.
package console

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// readTimeout bounds the store's work for one page.
const readTimeout = 20 * time.Second

// Config sets up a console. Its zero value shows every topic, and changes nothing.
type Config struct {
	// AllowActions adds the buttons that change messages.
	AllowActions bool
	// Topics, if set, are the only topics that can be seen or changed.
	Topics []string
	// ShowHeaders shows the values of a message's headers, which may hold a
	// destination's credentials. Without it, only traceparent's is shown.
	ShowHeaders bool
	// HidePayloads shows everything about a message but its payload.
	HidePayloads bool
	// Logger gets a line for each action, and the store's errors. The default discards.
	Logger *slog.Logger
	// Now is the clock against which ages are shown. The default is [time.Now].
	Now func() time.Time
}

type console struct {
	Config
	store  outbox.Admin
	recent recentActions
}

// New returns the console of a store.
func New(store outbox.Admin, cfg Config) http.Handler {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("component", "console")
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	return &console{Config: cfg, store: store}
}

// refusalError is an error whose text is for the operator.
type refusalError struct {
	status int
	text   string
}

func (e refusalError) Error() string { return e.text }

func refuse(status int, format string, args ...any) error {
	return refusalError{status, fmt.Sprintf(format, args...)}
}

func (c *console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	var err error
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		err = c.show(w, r)
	case http.MethodPost:
		err = c.act(w, r)
	default:
		header.Set("Allow", "GET, HEAD, POST")
		err = refuse(http.StatusMethodNotAllowed, "The console takes GET and POST.")
	}
	// A closed tab cancels the request, which is no fault of the store.
	if gone := errors.Is(err, context.Canceled) && r.Context().Err() != nil; err != nil && !gone {
		refusal := c.explain(r.Context(), err)
		c.render(w, r, refusal.status, "problem", refusal.text)
	}
}

func (c *console) explain(ctx context.Context, err error) refusalError {
	if refusal, ok := errors.AsType[refusalError](err); ok {
		return refusal
	}
	if errors.Is(err, outbox.ErrInvalidQuery) {
		return refusalError{http.StatusBadRequest, err.Error()}
	}
	if errors.Is(err, outbox.ErrNoSubscription) {
		return refusalError{http.StatusNotFound, err.Error()}
	}
	c.Logger.ErrorContext(ctx, "the store did not answer", "event", "store_failed", "error", err)
	return refusalError{http.StatusServiceUnavailable, "The store did not answer, and the program's log says why. An action may be partly done, and can be run again."}
}

func (c *console) show(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	v, err := c.parseView(r.URL.Query())
	if err != nil {
		return err
	}
	var subscriptions []subscription
	if v.Topic != "" {
		if subscriptions, err = c.subscriptions(ctx, v.Topic); err != nil {
			return err
		}
		// A link that names none leads to the first, which is the default one if the topic has that.
		v.Subscription = cmp.Or(v.Subscription, subscriptions[0].Subscription)
		if _, err := find(subscriptions, v); err != nil {
			return err
		}
	}
	var (
		name string
		page any
	)
	switch {
	case v.Topic == "":
		name = "topics"
		page, err = c.topics(ctx)
	case v.ID == "":
		name = "topic"
		page, err = c.topic(ctx, v, subscriptions)
	case r.URL.Query().Has("download"):
		return c.download(ctx, w, v)
	default:
		name = "message"
		page, err = c.message(ctx, v)
	}
	if err == nil {
		c.render(w, r, http.StatusOK, name, page)
	}
	return err
}

func (c *console) allows(topic string) bool {
	return len(c.Topics) == 0 || slices.Contains(c.Topics, topic)
}

func (c *console) render(w http.ResponseWriter, r *http.Request, status int, name string, page any) {
	var body bytes.Buffer
	err := pages.ExecuteTemplate(&body, name, frame{Page: page, AllowActions: c.AllowActions, Notice: notice(r.URL.Query()), Once: rand.Text(), now: c.Now()})
	if err != nil {
		c.Logger.ErrorContext(r.Context(), "cannot render a page", "event", "render_failed", "error", err)
		http.Error(w, "The page could not be rendered.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // It fails only if the browser has gone.
}
