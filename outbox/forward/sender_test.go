package forward_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/forward"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

var now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

const backoff = 3 * time.Minute

// drain forwards messages to an endpoint, on a clock that stands still.
func drain(t *testing.T, endpoint http.Handler, cfg forward.Config, ordered bool, messages ...outbox.Message) []outbox.Entry {
	t.Helper()
	server := httptest.NewServer(endpoint)
	defer server.Close()
	clock := func() time.Time { return now }
	cfg.URL, cfg.Now = server.URL+"/events?key=s3cret", clock
	sender, err := forward.NewSender(cfg)
	require.NoError(t, err)
	store := memstore.New(memstore.Config{Now: clock})
	require.NoError(t, store.Enqueue(t.Context(), messages...))
	outboxtest.Drain(t, store, outbox.Config{
		Topic: "forward", Handler: sender, Ordered: ordered, Now: clock, Backoff: func(int) time.Duration { return backoff },
	})
	return outboxtest.Enqueued(t, store, "forward")
}

func numbered(n int) (messages []outbox.Message) {
	for i := range n {
		messages = append(messages, outbox.Message{ID: fmt.Sprint("m", i), Topic: "forward", Payload: []byte(strconv.Itoa(i))})
	}
	return messages
}

func TestRequest(t *testing.T) {
	entries := drain(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.Equal(t, "POST application/json Bearer t0ken", r.Method+" "+r.Header.Get("Content-Type")+" "+r.Header.Get("Authorization"))
		assert.Equal(t, `{"events":[{"event_id":"a\"","tenant_id":"barn","event_type":"reading","occurred_at":"2026-03-01T12:00:00Z",`+
			`"headers":{"traceparent":"00-1"},"payload":{ "b": "<&>", "a": 1.50 }},`+
			`{"event_id":"m0","tenant_id":"","event_type":"","occurred_at":"2026-03-01T12:00:00Z","payload":0}]}`, string(body))
	}), forward.Config{Token: " t0ken\n"}, false, outbox.Message{
		ID: `a"`, Topic: "forward", Tenant: "barn", Type: "reading", Headers: map[string]string{"traceparent": "00-1"},
		Payload: []byte(`{ "b": "<&>", "a": 1.50 }`),
	}, numbered(1)[0])
	require.Equal(t, outbox.StatusAcked, entries[0].Status)
}

func TestReplies(t *testing.T) {
	const acked, retried, waits, dead = "acked/0/", "pending/1/3m0s", "pending/0/", "dlq/1/"
	for _, c := range []struct {
		status           int
		body, retryAfter string
		first, second    string
	}{
		{status: 200, first: acked},
		{status: 204, first: acked},
		{status: 202, body: "\ufeff{\"ok\": true, \"rejected\": null}\r\n", first: acked},
		{status: 200, body: `[]`, first: acked},
		{status: 200, body: `{"rejected": [{"event_id": "m1", "reason": "no"}]}`, first: acked, second: dead},
		{status: 200, body: `{"rejected": [{"event_id": "M1"}]}`, first: retried},
		{status: 200, body: `{"rejected": ["m1"]}`, first: retried},
		{status: 200, body: `<html>Sign in to the Wi-Fi</html>`, first: waits},
		{status: 200, body: `OK`, first: retried},
		{status: 200, body: strings.Repeat(" ", 4<<20) + "<html>", first: retried},
		{status: 429, retryAfter: "120", first: "pending/0/2m0s"},
		{status: 503, retryAfter: now.Add(time.Hour).Format(http.TimeFormat), first: "pending/0/1h0m0s"},
		{status: 429, retryAfter: "0", first: "pending/0/1s"},
		{status: 429, retryAfter: "99999999999999999999", first: "pending/0/24h0m0s"},
		{status: 429, retryAfter: "soon", first: waits},
		{status: 503, first: waits},
		{status: 500, retryAfter: "120", first: retried},
		{status: 401, first: waits},
		{status: 404, first: waits},
		{status: 302, first: waits},
		{status: 307, first: waits},
		{status: 502, first: waits},
		{status: 504, first: waits},
		{status: 530, first: waits},
		{status: 409, first: retried},
		{status: 400, first: dead},
		{status: 413, first: dead},
		{status: 422, body: "t0ken is not allowed", first: dead},
	} {
		t.Run(fmt.Sprintf("%d %.40s %s", c.status, strings.TrimSpace(c.body), c.retryAfter), func(t *testing.T) {
			entries := drain(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/events" {
					w.Header()["Date"] = nil
					w.Header().Set("Location", "/elsewhere")
					w.Header().Set("Retry-After", c.retryAfter)
					w.WriteHeader(c.status)
					_, _ = io.WriteString(w, c.body)
				}
			}), forward.Config{Token: "t0ken"}, false, numbered(2)...)
			for i, want := range []string{c.first, cmp.Or(c.second, c.first)} {
				got := fmt.Sprintf("%s/%d/", entries[i].Status, entries[i].Attempts)
				if entries[i].Status == outbox.StatusPending && want != waits {
					got += entries[i].DueAt.Sub(now).String()
				}
				require.Equal(t, want, got)
				require.NotContains(t, entries[i].LastError, "t0ken")
			}
		})
	}
}

func TestRetryAfterStopsTheWholeWorkerByTheEndpointsClock(t *testing.T) {
	entries := drain(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		theirs := now.AddDate(5, 0, 0)
		w.Header().Set("Date", theirs.Format(http.TimeFormat))
		w.Header().Set("Retry-After", theirs.Add(time.Minute).Format(http.TimeFormat))
		w.WriteHeader(http.StatusTooManyRequests)
	}), forward.Config{}, false, numbered(101)...)
	require.Equal(t, now.Add(time.Minute), entries[0].DueAt)
	require.Empty(t, entries[100].ClaimedBy, "the second batch is not tried")
}

func TestTimeout(t *testing.T) {
	entries := drain(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}), forward.Config{Timeout: 20 * time.Millisecond}, false, numbered(1)...)
	require.Zero(t, entries[0].Attempts)
	require.Equal(t, "unreachable", entries[0].ErrorCode)
	require.NotContains(t, entries[0].LastError, "s3cret")
}

func TestBadSettings(t *testing.T) {
	for _, cfg := range []forward.Config{{}, {URL: "example.org/s3cret"}, {URL: "http://a b/s3cret"}, {URL: "http://localhost", Token: "s3cret\nX: 1"}} {
		_, err := forward.NewSender(cfg)
		require.ErrorContains(t, err, "must be")
		require.NotContains(t, err.Error(), "s3cret")
	}
}

// exhaust forwards messages until each is acked or has used its three attempts.
func exhaust(t *testing.T, endpoint http.Handler, messages []outbox.Message) []outbox.Entry {
	t.Helper()
	server := httptest.NewServer(endpoint)
	defer server.Close()
	sender, err := forward.NewSender(forward.Config{URL: server.URL})
	require.NoError(t, err)
	store := memstore.New(memstore.Config{})
	require.NoError(t, store.Enqueue(t.Context(), messages...))
	outboxtest.Drain(t, store, outbox.Config{Topic: "forward", Handler: sender, MaxAttempts: 3, Backoff: func(int) time.Duration { return 0 }})
	return outboxtest.Enqueued(t, store, "forward")
}

func TestABrokenEndpointIsNotAskedAboutEachMessage(t *testing.T) {
	for status, most := range map[int]int64{500: 20, 501: 3} {
		for _, key := range []string{"", "one key"} {
			var requests atomic.Int64
			messages := numbered(100)
			for i := range messages {
				messages[i].Key = key
			}
			for _, e := range exhaust(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				w.WriteHeader(status)
			}), messages) {
				require.Equal(t, "dlq 3 attempts_exhausted", fmt.Sprint(e.Status, " ", e.Attempts, " ", e.Reason))
			}
			require.LessOrEqual(t, requests.Load(), most, "%d with the key %q", status, key)
		}
	}
}

func TestACopyForOneOfSeveralTopicsTravelsUnderTheSharedID(t *testing.T) {
	entries := drain(t, newReceiver(t, forward.ReceiverConfig{}, func(e forward.Event) error { return forward.Reject("no " + e.ID + "!") }),
		forward.Config{}, false, outbox.FanOut(numbered(1)[0], "forward", "audit")...)
	require.Equal(t, outbox.StatusDead, entries[0].Status)
	require.Contains(t, entries[0].LastError, "no m0!")
}
