package forward_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/forward"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

// uplink is an endpoint that accepts whatever reaches it in time.
type uplink struct {
	bytesPerSecond, uploaded, requests int
}

func (u *uplink) RoundTrip(r *http.Request) (*http.Response, error) {
	start := time.Now()
	defer func() { u.uploaded += int(time.Since(start).Seconds() * float64(u.bytesPerSecond)) }()
	u.requests++
	select {
	case <-r.Context().Done():
		return nil, r.Context().Err()
	case <-time.After(time.Duration(r.ContentLength) * time.Second / time.Duration(u.bytesPerSecond)):
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	}
}

func sized(n, size int) []outbox.Message {
	messages := numbered(n)
	for i := range messages {
		messages[i].Payload = []byte(`"` + strings.Repeat("x", size) + `"`)
	}
	return messages
}

// through returns a function that tries messages once each, over link. It needs virtual time.
func through(t *testing.T, link *uplink) func([]outbox.Message) []outbox.Entry {
	sender, err := forward.NewSender(forward.Config{URL: "http://cloud.test", Client: &http.Client{Transport: link}})
	require.NoError(t, err)
	return func(messages []outbox.Message) []outbox.Entry {
		store := memstore.New(memstore.Config{})
		require.NoError(t, store.Enqueue(t.Context(), messages...))
		outboxtest.Drain(t, store, outbox.Config{Topic: "forward", Handler: sender, Backoff: func(int) time.Duration { return time.Hour }})
		return outboxtest.Enqueued(t, store, "forward")
	}
}

func tally(entries []outbox.Entry) map[string]int {
	counts := map[string]int{}
	for _, e := range entries {
		counts[fmt.Sprint(e.Status, "/", e.Attempts)]++
	}
	return counts
}

func TestATimeoutShrinksThePartsUntilTheLinkIsQuickAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &uplink{bytesPerSecond: 480_000 / 8}
		send := through(t, link)
		require.Equal(t, map[string]int{"acked/0": 100}, tally(send(sized(100, 20_000))))
		require.Less(t, link.uploaded, 4_000_000, "one request is lost")
		link.uploaded = 0
		send(sized(100, 20_000))
		require.Less(t, link.uploaded, 2_100_000, "the sender remembers")

		link.bytesPerSecond *= 100
		send(sized(100, 20_000))
		link.requests = 0
		send(sized(100, 20_000))
		require.Equal(t, 1, link.requests)
	})
}

func TestAMessageTooLargeForTheLinkFailsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		messages := sized(20, 100)
		messages[5].Payload = sized(1, 1_000_000)[0].Payload
		entries := through(t, &uplink{bytesPerSecond: 10_000})(messages)
		require.Equal(t, map[string]int{"acked/0": 19, "pending/0": 1}, tally(entries))
	})
}

func TestAnEndpointThatHangsIsNotAskedAboutEachMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &uplink{bytesPerSecond: 1}
		send := through(t, link)
		require.Equal(t, map[string]int{"pending/0": 100}, tally(send(numbered(100))))
		require.LessOrEqual(t, link.requests, 9)
		link.requests = 0
		send(numbered(100))
		require.Equal(t, 2, link.requests)
	})
}

// pipes is a network in memory, whose open connections can be silenced.
type pipes struct {
	accepted chan net.Conn
	// dialled counts the connections, and those up to silenced lose what the client writes.
	dialled, silenced atomic.Int32
}

func (p *pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.accepted; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p *pipes) Close() error   { close(p.accepted); return nil }
func (p *pipes) Addr() net.Addr { return &net.UnixAddr{} }

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p.accepted <- server
	return &pipe{Conn: client, network: p, number: p.dialled.Add(1)}, nil
}

type pipe struct {
	net.Conn
	network *pipes
	number  int32
}

func (p *pipe) Write(b []byte) (int, error) {
	if p.number <= p.network.silenced.Load() {
		return len(b), nil
	}
	return p.Conn.Write(b)
}

func TestASilentHTTP2ConnectionIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, onlyHTTP2 := &pipes{accepted: make(chan net.Conn)}, new(http.Protocols)
		onlyHTTP2.SetUnencryptedHTTP2(true)
		server := &http.Server{Protocols: onlyHTTP2, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
		})}
		go func() { _ = server.Serve(network) }()
		defer server.Close()
		sender, err := forward.NewSender(forward.Config{URL: "http://cloud.test"})
		require.NoError(t, err)
		defer sender.CloseIdleConnections()
		transport := sender.Transport()
		transport.Protocols, transport.DialContext, transport.Proxy = onlyHTTP2, network.dial, nil

		batch := []outbox.Delivery{{Message: numbered(1)[0]}}
		require.NoError(t, sender.Handle(t.Context(), batch))
		network.silenced.Store(network.dialled.Load())
		failures := 0
		for range 30 {
			if sender.Handle(t.Context(), batch) != nil {
				failures++
			}
		}
		require.Equal(t, 2, failures)
	})
}

func TestAnUnorderedKeyThatKeepsFailingIsClaimedOnce(t *testing.T) {
	const n = 200
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnprocessableEntity) }))
	defer server.Close()
	sender, err := forward.NewSender(forward.Config{URL: server.URL})
	require.NoError(t, err)
	store, messages, claimed := memstore.New(memstore.Config{}), numbered(n), 0
	for i := range messages {
		messages[i].Key = "one key"
	}
	require.NoError(t, store.Enqueue(t.Context(), messages...))
	outboxtest.Drain(t, store, outbox.Config{
		Topic: "forward", Handler: sender, BatchSize: n,
		AfterBatch: func(_ context.Context, report outbox.Report) { claimed += len(report.Batch) },
	})
	require.Equal(t, map[string]int{"dlq/1": n}, tally(outboxtest.Enqueued(t, store, "forward")))
	require.Equal(t, n, claimed)
}

func TestBinaryPayloads(t *testing.T) {
	messages := numbered(4)
	for i, payload := range []string{"\x00\xff\n", "", `"valid JSON"`} {
		messages[i].ContentType, messages[i].Payload = "application/avro", []byte(payload)
	}
	var got []string
	apply := func(e forward.Event) error {
		got = append(got, e.ContentType+"|"+string(e.Payload)+"|"+string(e.Binary))
		return nil
	}
	entries := drain(t, newReceiver(t, forward.ReceiverConfig{Binary: true}, apply), forward.Config{}, false, messages...)
	require.Equal(t, map[string]int{"acked/0": 4}, tally(entries))
	require.Equal(t, []string{"application/avro||\x00\xff\n", "application/avro||", `application/avro||"valid JSON"`, "|3|"}, got)

	// These read only "payload". The strict one refuses an event that has none.
	onlyJSON := func(statusWithoutPayload int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			var request struct {
				Events []struct{ Payload json.RawMessage }
			}
			_ = json.NewDecoder(r.Body).Decode(&request)
			for _, e := range request.Events {
				if len(e.Payload) == 0 {
					w.WriteHeader(statusWithoutPayload)
					return
				}
			}
		}
	}
	got = nil
	for name, endpoint := range map[string]http.Handler{
		"not asked to": newReceiver(t, forward.ReceiverConfig{}, apply), "strict": onlyJSON(400), "lenient": onlyJSON(204),
	} {
		entries := drain(t, endpoint, forward.Config{}, false, messages...)
		require.Equal(t, map[string]int{"dlq/1": 3, "acked/0": 1}, tally(entries), name)
		require.Contains(t, entries[0].LastError, "the payload is binary", name)
		require.NotEmpty(t, entries[0].ErrorCode, name)
	}
	require.Equal(t, []string{"|3|"}, got)
}
