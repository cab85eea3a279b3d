package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxotel"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

const (
	ordersEach = 300
	slowReply  = 500 * time.Millisecond
)

// customers is seven endpoints, each at the host of its name.
type customers struct {
	// wait is how the slow ones spend their time.
	wait func(time.Duration)

	mu       sync.Mutex
	requests map[string]int
	// slowTurns counts the slow ones' requests up to the healthy one's last.
	slowTurns int
}

func (c *customers) RoundTrip(r *http.Request) (*http.Response, error) {
	name := strings.TrimRight(r.URL.Host, "1234")
	c.mu.Lock()
	if c.requests[name]++; name == "healthy" {
		c.slowTurns = c.requests["slow"]
	}
	c.mu.Unlock()
	switch name {
	case "slow":
		c.wait(slowReply)
	case "limited":
		return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"600"}}, Body: http.NoBody}, nil
	case "down":
		return nil, errors.New("connection refused")
	}
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}

// crowd enqueues every customer's webhooks, the healthy one's last.
func crowd(t *testing.T, store outbox.Enqueuer, cfg outbox.Config, wait func(time.Duration)) (*customers, outbox.Config) {
	var messages []outbox.Message
	for _, customer := range []string{"slow1", "slow2", "slow3", "slow4", "limited", "down", "healthy"} {
		for range ordersEach {
			messages = append(messages, outbox.Message{Topic: topic, Key: customer, Payload: []byte("{}")})
		}
	}
	require.NoError(t, store.Enqueue(t.Context(), messages...))
	c := &customers{wait: wait, requests: map[string]int{}}
	return c, deliverWebhooks(cfg, c, func(_ context.Context, customer string) (string, []byte, error) {
		return "http://" + customer, []byte("a secret"), nil
	})
}

func TestAHealthyCustomerGetsEverythingWithinFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		c, cfg := crowd(t, store, outbox.Config{}, time.Sleep)
		worker, err := outbox.NewWorker(store, cfg)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		require.NoError(t, worker.Run(ctx))

		require.Equal(t, ordersEach, c.requests["healthy"])
		require.Equal(t, 1, c.requests["limited"])
		require.GreaterOrEqual(t, c.requests["slow"], 36, "the slow ones keep the four slots busy meanwhile")
		for _, e := range outboxtest.Enqueued(t, store, topic) {
			require.NotEqual(t, outbox.StatusDead, e.Status)
		}
	})
}

// connect returns a pool, and the name of a schema for the outbox that is dropped after the test.
func connect(t *testing.T) (*pgxpool.Pool, string) {
	pool, err := pgxpool.New(t.Context(), testenv.PostgresURL(t))
	require.NoError(t, err)
	schema := "outbox_" + strings.ToLower(rand.Text())
	t.Cleanup(func() {
		defer pool.Close()
		_, err := pool.Exec(context.Background(), "DROP SCHEMA IF EXISTS "+schema+" CASCADE")
		require.NoError(t, err)
	})
	return pool, schema
}

// Postgres has no virtual time, so this counts turns. In 5 s the four slots have
// time for 40 slow replies.
func TestCustomersTakeTurnsOnPostgres(t *testing.T) {
	pool, schema := connect(t)
	require.NoError(t, pgstore.Migrate(t.Context(), pool, pgstore.Config{Schema: schema}))
	store, err := pgstore.New(t.Context(), pool, pgstore.Config{Schema: schema})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var elapsed atomic.Int64
	start := time.Now()
	c, cfg := crowd(t, store, outbox.Config{Now: func() time.Time { return start.Add(time.Duration(elapsed.Load())) }}, func(d time.Duration) {
		if elapsed.Add(int64(d)) >= int64(40*slowReply) {
			stop()
		}
	})
	worker, err := outbox.NewWorker(store, cfg)
	require.NoError(t, err)
	require.ErrorIs(t, worker.Drain(ctx), context.Canceled)
	require.Equal(t, ordersEach, c.requests["healthy"])
	require.Equal(t, 12, c.slowTurns, "each slow customer has one turn for each of the healthy one's three batches")
	require.Equal(t, 1, c.requests["limited"])
}

func TestAnOrderIsSignedTracedCountedAndShown(t *testing.T) {
	pool, schema := connect(t)
	spans := tracetest.NewSpanRecorder()
	routes, worker, err := newShop(t.Context(), pool, schema, outboxotel.Tracer{Provider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}, outbox.Config{})
	require.NoError(t, err)
	call := func(method, path string) string {
		reply := httptest.NewRecorder()
		routes.ServeHTTP(reply, httptest.NewRequest(method, path, nil))
		return fmt.Sprint(reply.Code, " ", strings.TrimSpace(reply.Body.String()))
	}

	var verifier *webhooks.Webhook
	received := make(chan string, 2)
	acme := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.NoError(t, verifier.Verify(body, r.Header))
		received <- string(body)
	}))
	defer acme.Close()
	verifier, err = webhooks.NewWebhook(strings.TrimPrefix(call("PUT", "/customers/acme?url="+acme.URL), "200 "))
	require.NoError(t, err)

	require.Regexp(t, "^400 ", call("POST", "/customers/nobody/orders?cents=1"))
	order := call("POST", "/customers/acme/orders?cents=1250")
	require.Contains(t, order, `"cents":1250`)
	require.NoError(t, worker.Drain(t.Context()))
	require.Len(t, received, 1)
	require.Equal(t, order, "200 "+<-received)

	require.Len(t, spans.Ended(), 2)
	require.Equal(t, spans.Ended()[0].SpanContext().SpanID(), spans.Ended()[1].Parent().SpanID())
	require.Contains(t, call("GET", "/metrics"), `outbox_deliveries_total{outcome="succeeded",subscription="",topic="webhooks"} 1`)
	require.Contains(t, call("GET", "/console/?topic=webhooks&status=acked"), "order.placed")
}
