package forward_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/memdedupe"
	"github.com/patrolsync/patrolsync/outbox/forward"
)

func newReceiver(t *testing.T, cfg forward.ReceiverConfig, apply func(forward.Event) error) *forward.Receiver {
	cfg.Deduper, cfg.AllowAnyone = dedupe.New(memdedupe.New(nil), dedupe.Config{}), cfg.Token == ""
	cfg.Apply = func(_ context.Context, e forward.Event) error { return apply(e) }
	receiver, err := forward.NewReceiver(cfg)
	require.NoError(t, err)
	return receiver
}

func post(h http.Handler, method, token, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "/", strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "bearer "+token)
	h.ServeHTTP(w, r)
	return w
}

func TestReceiverAppliesEachTenantsEventOnce(t *testing.T) {
	const body = `{"events": [{"tenant_id": "a", "event_id": "b:c", "payload": 1}, {"tenant_id": "a:b", "event_id": "c", "payload": 2},
		{"tenant_id": "a", "event_id": "c", "payload": null}, {"tenant_id": "a", "event_id": "c", "payload": 4}]}`
	var (
		applied  []string
		receiver *forward.Receiver
		failure  = assert.AnError
	)
	receiver = newReceiver(t, forward.ReceiverConfig{}, func(e forward.Event) error {
		if string(e.Payload) == "2" && failure != nil {
			meanwhile := post(receiver, "POST", "", body)
			require.Equal(t, "503 1", fmt.Sprint(meanwhile.Code, " ", meanwhile.Header().Get("Retry-After")))
			return failure
		}
		applied = append(applied, string(e.Payload))
		return nil
	})
	failed := post(receiver, "POST", "", body)
	require.Equal(t, 500, failed.Code)
	require.NotContains(t, failed.Body.String(), failure.Error())
	failure = nil
	for range 2 {
		require.Equal(t, 200, post(receiver, "POST", "", body).Code)
	}
	require.Equal(t, []string{"1", "2", "null"}, applied)
}

func TestReceiverRefusesBadRequests(t *testing.T) {
	receiver := newReceiver(t, forward.ReceiverConfig{Token: "t", MaxBodySize: 200}, func(forward.Event) error {
		t.Error("nothing may be applied")
		return nil
	})
	for _, c := range [][4]string{
		{"GET", "t", ``, `405 .*POST`},
		{"POST", "wrong", `{"events": [{"event_id": "a", "payload": 1}]}`, `401 .*token`},
		{"POST", "t", strings.Repeat(" ", 201), `413 .*200 bytes`},
		{"POST", "t", `{"events": [`, `400 .*not JSON`},
		{"POST", "t", `{}`, `400 .*no \\"events`},
		{"POST", "t", `{"events": [{"event_id": "a", "payload": 1}, {"payload": 1}]}`, `400 .*events\[1\] needs`},
		{"POST", "t", `{"events": [{"event_id": "\u0000", "payload": 1}]}`, `400 .*NUL`},
	} {
		w := post(receiver, c[0], c[1], c[2])
		require.Regexp(t, c[3], fmt.Sprint(w.Code, " ", w.Body))
	}
}

func TestAReceiverIsNotOpenByAccident(t *testing.T) {
	for want, cfg := range map[string]forward.ReceiverConfig{
		"needs a Deduper": {Token: "t"}, "needs a Token": {Idempotent: true}, "or AllowAnyone": {Idempotent: true, Token: " \n"},
		"both": {Idempotent: true, Token: "t", AllowAnyone: true},
	} {
		cfg.Apply = func(context.Context, forward.Event) error { return nil }
		_, err := forward.NewReceiver(cfg)
		require.ErrorContains(t, err, want)
	}
}

// downStore is a deduper's store that cannot be reached.
type downStore struct{ dedupe.Store }

func (downStore) CompareAndSwap(context.Context, string, []byte, []byte, time.Duration) (bool, error) {
	return false, assert.AnError
}

func TestAReceiverWhoseStorageIsDownCostsNoAttempt(t *testing.T) {
	noMarks, err := forward.NewReceiver(forward.ReceiverConfig{
		AllowAnyone: true, Deduper: dedupe.New(downStore{}, dedupe.Config{}), Apply: func(context.Context, forward.Event) error { return nil },
	})
	require.NoError(t, err)
	noDatabase := newReceiver(t, forward.ReceiverConfig{}, func(forward.Event) error { return fmt.Errorf("%w: no database", forward.ErrUnavailable) })
	for _, receiver := range []http.Handler{noMarks, noDatabase} {
		require.Equal(t, map[string]int{"pending/0": 2}, tally(drain(t, receiver, forward.Config{}, false, numbered(2)...)))
	}
}

func TestARejectedEventKeepsBackItsKeyOnlyWhenOrdered(t *testing.T) {
	for ordered, want := range map[bool]string{false: "m0 m4 m6 m1 m3 m5 m7 ", true: "m0 m1 m3 m5 m7 "} {
		messages, applied := numbered(8), ""
		for i := range messages {
			messages[i].Key = fmt.Sprint("k", i%2)
		}
		entries := drain(t, newReceiver(t, forward.ReceiverConfig{}, func(e forward.Event) error {
			if e.ID == "m2" {
				return forward.Reject("too hot")
			}
			applied += e.ID + " "
			return nil
		}), forward.Config{}, ordered, messages...)
		require.Equal(t, want, applied)
		require.Equal(t, outbox.StatusDead, entries[2].Status)
		require.Contains(t, entries[2].LastError, "too hot")
	}
}

func TestLargePayloadsFitTheReceiver(t *testing.T) {
	messages, requests := numbered(9), 0
	for i := range messages {
		messages[i].Payload = []byte(`"` + strings.Repeat("x", outbox.MaxPayloadSize-2) + `"`)
	}
	receiver := newReceiver(t, forward.ReceiverConfig{}, func(forward.Event) error { return nil })
	entries := drain(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests++
		assert.Less(t, r.ContentLength, int64(3<<20))
		receiver.ServeHTTP(w, r)
	}), forward.Config{}, false, messages...)
	require.Equal(t, outbox.StatusAcked, entries[8].Status)
	require.Equal(t, 9, requests)
}

func TestAnEventThatBreaksTheEndpointDiesAlone(t *testing.T) {
	for name, fail := range map[string]func() error{"error": func() error { return assert.AnError }, "panic": func() error { panic("oops") }} {
		for _, bad := range []string{"m0", "m37", "m99"} {
			receiver := newReceiver(t, forward.ReceiverConfig{}, func(e forward.Event) error {
				if e.ID == bad {
					return fail()
				}
				return nil
			})
			for _, e := range exhaust(t, receiver, numbered(100)) {
				if e.ID == bad {
					require.Equal(t, "dlq 3 attempts_exhausted http_500", fmt.Sprint(e.Status, " ", e.Attempts, " ", e.Reason, " ", e.ErrorCode))
				} else {
					require.Equal(t, outbox.StatusAcked, e.Status, "%s with %s in %s", e.ID, name, bad)
				}
			}
		}
	}
}
