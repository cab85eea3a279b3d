package forward

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/split"
)

const (
	maxReplySize = 4 << 20
	maxQuoteSize = 200
	longestWait  = 24 * time.Hour
)

// errBinaryUnconfirmed keeps an endpoint that knows only "payload" from acking
// an event in which it found none.
var errBinaryUnconfirmed = outbox.Permanent(outbox.WithCode("binary_unsupported",
	errors.New(`the payload is binary, and the endpoint's reply lacks "binary": true to say that it reads payload_base64`)))

// Config sets up a [Sender]. Only URL is required.
type Config struct {
	// URL is the http or https endpoint. No error or log line repeats it.
	URL string
	// Token, if set, is sent as a bearer token.
	Token string
	// Timeout bounds each request. One that runs out of time is sent again in
	// smaller parts. The default is 30 s.
	Timeout time.Duration
	// Client sends the requests, but follows no redirect. The default is like
	// [http.DefaultClient], and also pings HTTP/2 connections to find those that have
	// gone silent. In a client of your own, set [http.HTTP2Config.SendPingTimeout].
	Client *http.Client
	// Now is the clock against which a Retry-After date is read, if the reply has
	// no Date. The default is [time.Now].
	Now func() time.Time
}

// Sender is an [outbox.Handler] that posts each batch, in requests of about
// 2 MiB at most. It is safe for concurrent use.
type Sender struct {
	cfg      Config
	client   http.Client
	limit    split.Limit
	progress split.Progress
	suspects suspects
}

// NewSender checks cfg, and sends nothing yet.
func NewSender(cfg Config) (*Sender, error) {
	cfg.URL, cfg.Token = strings.TrimSpace(cfg.URL), strings.TrimSpace(cfg.Token)
	if u, err := url.Parse(cfg.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("forward: the URL must be http:// or https:// and a host, as in https://example.org/events")
	}
	if strings.ContainsFunc(cfg.Token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, errors.New("forward: the token must be printable ASCII")
	}
	cfg.Timeout = cmp.Or(max(cfg.Timeout, 0), 30*time.Second)
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	s := &Sender{cfg: cfg}
	if cfg.Client != nil {
		s.client = *cfg.Client
	} else {
		s.client = defaultClient(cfg.Timeout)
	}
	// A redirected POST becomes a GET, whose 200 would ack what nobody received.
	s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return s, nil
}

// CloseIdleConnections closes the client's connections that are not in use.
func (s *Sender) CloseIdleConnections() { s.client.CloseIdleConnections() }

// Handle implements [outbox.Handler].
func (s *Sender) Handle(ctx context.Context, batch []outbox.Delivery) error {
	batch, c := s.suspects.putLast(batch), &call{Sender: s}
	send := func(part []outbox.Delivery) error { return c.send(ctx, part) }
	if slices.ContainsFunc(batch, func(d outbox.Delivery) bool { return d.LastAttempt }) {
		return split.Err(sendLast(batch, s.limit.Fit, send))
	}
	return split.Err(split.Send(batch, s.limit.Fit, send))
}

// Health returns an error while messages wait for the endpoint and none has got
// through for 30 s. It suits a readiness check.
func (s *Sender) Health() error { return s.progress.Health(s.cfg.Timeout) }

func (s *Sender) post(ctx context.Context, part []outbox.Delivery) error {
	body, err := encode(part)
	if err != nil {
		return split.RefusedError{Cause: err}
	}
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Timeout)
	defer cancel()
	ctx, dialing := watchDialing(ctx)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.cfg.URL, bytes.NewReader(body))
	if err != nil {
		return unreachable(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	if s.cfg.Token != "" {
		req.Header.Set("Authorization", "Bearer "+s.cfg.Token)
	}
	if slices.ContainsFunc(part, keepsOrder) {
		req.Header.Set(orderedHeader, "true")
	}
	res, err := s.client.Do(req)
	if err != nil && dialing.Load() {
		return downError{error: unreachable(err)}
	} else if err != nil {
		return doubtError{unreachable(err)}
	}
	defer res.Body.Close()
	body, err = io.ReadAll(io.LimitReader(res.Body, maxReplySize+1))
	switch {
	case res.StatusCode == http.StatusBadRequest && len(part) == 1 && part[0].Binary():
		// An endpoint that reads only JSON payloads says only that the payload is missing.
		return split.RefusedError{Cause: fmt.Errorf("the payload is binary, which the endpoint may not read: %w", s.failure(res, body))}
	case res.StatusCode/100 != 2:
		return s.failure(res, body)
	case err != nil:
		return doubtError{unreachable(err)}
	}
	return s.accepted(part, body)
}

func unreachable(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err // The rest is the URL, which may hold a key.
	}
	return outbox.WithCode("unreachable", fmt.Errorf("the endpoint did not answer: %w", err))
}

func (s *Sender) failure(res *http.Response, body []byte) error {
	err := outbox.WithCode("http_"+strconv.Itoa(res.StatusCode),
		fmt.Errorf("the endpoint answered %d %s", res.StatusCode, http.StatusText(res.StatusCode)))
	switch res.StatusCode {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return split.RefusedError{Cause: fmt.Errorf("%w%s", err, s.quote(string(body)))}
	case http.StatusInternalServerError:
		return faultError{err}
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		if wait, ok := s.retryAfter(res.Header); ok {
			// Never less than a second, since this spends no attempt.
			return downError{err, min(max(wait, time.Second), longestWait)}
		}
		return downError{error: err}
	case http.StatusRequestTimeout, http.StatusBadGateway, http.StatusGatewayTimeout, http.StatusNetworkAuthenticationRequired,
		// These are about the token or the URL, or come from a proxy that has lost its backend.
		http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusProxyAuthRequired:
		return doubtError{err}
	}
	// A redirect may be to a Wi-Fi's sign-in page, and CDNs use 520 and up for an origin that is down.
	if res.StatusCode/100 == 3 || res.StatusCode >= 520 {
		return doubtError{err}
	}
	return err
}

func (s *Sender) retryAfter(h http.Header) (time.Duration, bool) {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second, true
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	// An edge box's own clock can be years out.
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = s.cfg.Now()
	}
	return until.Sub(now), true
}

// accepted reads a 2xx reply. One that cannot be understood acks nothing.
func (s *Sender) accepted(part []outbox.Delivery, body []byte) error {
	unclear := func(why string) error {
		return outbox.WithCode("bad_reply", errors.New("the endpoint's reply "+why))
	}
	if len(body) > maxReplySize {
		return unclear("is over 4 MiB")
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	var r reply
	switch {
	case bytes.HasPrefix(body, []byte("<")):
		return doubtError{unclear("is a web page, so it may come from a proxy or a sign-in page")}
	case len(body) > 0 && !json.Valid(body):
		return unclear("is neither empty nor JSON")
	case bytes.HasPrefix(body, []byte("{")) && json.Unmarshal(body, &r) != nil:
		return unclear(`has a "rejected" that is not a list of event_id and reason`)
	}
	verdicts := make(map[string]error, len(part)) // By event id, which is what the endpoint knows.
	for _, d := range part {
		verdicts[d.EventID()] = nil
	}
	for _, rejected := range r.Rejected {
		if _, sent := verdicts[rejected.ID]; !sent {
			return unclear("rejects an event that was not sent")
		}
		verdicts[rejected.ID] = outbox.Permanent(outbox.WithCode("rejected", errors.New("the endpoint rejected it"+s.quote(rejected.Reason))))
	}
	readsBinary, _ := r.Binary.(bool)
	results := make(outbox.Results, len(part))
	for _, d := range part {
		if results[d.ID] = verdicts[d.EventID()]; results[d.ID] == nil && d.Binary() && !readsBinary {
			results[d.ID] = errBinaryUnconfirmed
		}
	}
	return results
}

// quote returns the start of the endpoint's explanation, as the end of an error.
func (s *Sender) quote(reason string) string {
	if s.cfg.Token != "" {
		reason = strings.ReplaceAll(reason, s.cfg.Token, "[token]")
	}
	if reason = strings.TrimSpace(reason); reason == "" {
		return ""
	}
	return ": " + text.Clean(reason, maxQuoteSize)
}
