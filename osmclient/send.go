package osmclient

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
)

// request is a call that is ready to send.
type request struct {
	endpoint Endpoint
	path     string // from its first slash, with the query
	bearer   Secret
	post     bool
	form     string
	// needsForm says that the request can change nothing without its form. That
	// is not known of every endpoint, since some may act on the query alone.
	needsForm bool
}

// send makes one request. It returns an error only if no reply came.
//
// It goes to the transport, not an http.Client, so no redirect is followed. A
// POST has no GetBody, without which net/http cannot send it again.
func (c *HTTP) send(ctx context.Context, call request) (reply, error) {
	if err := ctx.Err(); err != nil {
		return reply{}, noReply(call.endpoint, err, true)
	}
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.cfg.BaseURL+call.path, nil)
	if err != nil {
		return reply{}, noReply(call.endpoint, err, true)
	}
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", c.cfg.UserAgent)
	if !call.bearer.IsZero() {
		req.Header.Set("Authorization", "Bearer "+call.bearer.Reveal())
	}
	body := &watchedBody{form: call.form, unread: strings.NewReader(call.form)}
	if call.post {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if call.form != "" {
		req.Body, req.ContentLength = body, int64(len(call.form))
	}

	resp, err := c.cfg.Transport.RoundTrip(req)
	if err != nil {
		unsent := call.post && body.withdraw() && (call.needsForm || neverConnected(err))
		return reply{}, noReply(call.endpoint, err, unsent)
	}
	defer func() { _ = resp.Body.Close() }()
	return readReply(call.endpoint, resp, c.cfg.Now()), nil
}

func neverConnected(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return ok && (network.Op == "dial" || network.Op == opProxyConnect) || untrusted
}

// watchedBody proves that a POST never left, whatever the transport and its
// error: all that a write says is in its body, so one that nobody has read, and
// nobody can read any more, has changed nothing.
type watchedBody struct {
	mu        sync.Mutex
	form      string
	unread    io.Reader
	read      bool
	withdrawn bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.withdrawn {
		return 0, http.ErrBodyReadAfterClose
	}
	b.read = true
	return b.unread.Read(p)
}

func (b *watchedBody) Close() error { return nil }

// Peek lets osmtest see what a request says before it chooses to be unreachable.
func (b *watchedBody) Peek() string { return b.form }

// withdraw stops all further reading, and reports whether there was none so far.
func (b *watchedBody) withdraw() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.withdrawn = true
	return !b.read
}

func noReply(endpoint Endpoint, cause error, unsent bool) error {
	return &Error{Endpoint: endpoint, Kind: ErrUnavailable, Unsent: unsent, Detail: describe(cause), Cause: cause}
}

// describe repeats only errors that are known to be safe, since net/http quotes
// a reply that it cannot parse.
func describe(err error) string {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Error()
	}
	if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certificate.Error()
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "timed out"
	case errors.Is(err, context.Canceled):
		return "canceled"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the connection was closed"
	default:
		return "the connection failed"
	}
}
