package forward_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/forward"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

// failures are the ways in which an endpoint is down that a message could also cause.
var failures = map[string]http.HandlerFunc{
	"silent":  func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	"dropped": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	"portal":  func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in") },
	"401":     answer(401), "404": answer(404), "502": answer(502), "504": answer(504),
}

func answer(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

// box is a worker with default settings, whose endpoint is on a network in memory. It needs virtual time.
type box struct {
	store     *memstore.Store
	sender    *forward.Sender
	unplugged atomic.Bool
	requests  atomic.Int32

	mu      sync.Mutex
	arrived []string
}

// newBox gives a request to failure if fails says so of its events' ids.
func newBox(t *testing.T, cfg outbox.Config, failure http.Handler, fails func(ids []string) bool) *box {
	b, network := &box{store: memstore.New(memstore.Config{})}, &pipes{accepted: make(chan net.Conn)}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Events []forward.Event }
		body, _ := io.ReadAll(r.Body)
		assert.NoError(t, json.Unmarshal(body, &request))
		var ids []string
		for _, e := range request.Events {
			ids = append(ids, e.ID)
		}
		if b.requests.Add(1); fails(ids) {
			failure.ServeHTTP(w, r)
			return
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.arrived = append(b.arrived, ids...)
	})}
	go func() { _ = server.Serve(network) }()
	var err error
	b.sender, err = forward.NewSender(forward.Config{URL: "http://cloud.test"})
	require.NoError(t, err)
	transport := b.sender.Transport()
	transport.Proxy, transport.DisableKeepAlives = nil, true
	transport.DialContext = func(ctx context.Context, kind, address string) (net.Conn, error) {
		if b.unplugged.Load() {
			return nil, syscall.ECONNREFUSED
		}
		return network.dial(ctx, kind, address)
	}
	cfg.Topic, cfg.Handler = "forward", b.sender
	worker, err := outbox.NewWorker(b.store, cfg)
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, worker.Run(t.Context())) })
	t.Cleanup(func() { running.Wait(); _ = server.Close() })
	return b
}

func TestAnOutageSpendsNoAttempt(t *testing.T) {
	outages := map[string]http.HandlerFunc{"unplugged": nil, "503": answer(503), "429": answer(429)}
	for name, failure := range failures {
		outages[name] = failure
	}
	for name, failure := range outages {
		for setting, cfg := range map[string]outbox.Config{"ordered": {Ordered: true}, "a timeout": {HandlerTimeout: 5 * time.Second, MaxAttempts: 1}} {
			t.Run(name+" with "+setting, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					end, messages := time.Now().Add(15*time.Minute), numbered(120)
					b := newBox(t, cfg, failure, func([]string) bool { return time.Now().Before(end) })
					b.unplugged.Store(failure == nil)
					for i := range messages {
						messages[i].Key = fmt.Sprint("k", i%3)
					}
					require.NoError(t, b.store.Enqueue(t.Context(), messages...))
					time.Sleep(time.Until(end) - time.Millisecond)
					require.Error(t, b.sender.Health())
					require.Less(t, b.requests.Load(), int32(600))

					time.Sleep(time.Millisecond)
					b.unplugged.Store(false)
					time.Sleep(time.Minute)
					require.NoError(t, b.sender.Health())
					require.Equal(t, map[string]int{"acked/0": 120}, tally(outboxtest.Enqueued(t, b.store, "forward")))
					b.mu.Lock()
					defer b.mu.Unlock()
					require.Len(t, b.arrived, 120)
					for i := 3; cfg.Ordered && i < len(messages); i++ {
						require.Less(t, slices.Index(b.arrived, messages[i-3].ID), slices.Index(b.arrived, messages[i].ID))
					}
				})
			})
		}
	}
}

func TestMessagesThatLookLikeAnOutageDieAlone(t *testing.T) {
	for name, failure := range failures {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBox(t, outbox.Config{MaxAttempts: 3}, failure, func(ids []string) bool {
					return slices.ContainsFunc(ids, func(id string) bool { return strings.HasPrefix(id, "bad") })
				})
				messages := numbered(60)
				messages[0].ID, messages[1].ID, messages[2].ID = "bad0", "bad1", "bad2"
				require.NoError(t, b.store.Enqueue(t.Context(), messages[:20]...))
				for _, m := range messages[20:] {
					time.Sleep(time.Minute)
					require.NoError(t, b.store.Enqueue(t.Context(), m))
				}
				time.Sleep(time.Minute)
				require.Equal(t, map[string]int{"acked/0": 57, "dlq/3": 3}, tally(outboxtest.Enqueued(t, b.store, "forward")))
			})
		})
	}
}
