package ops_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
)

// newAPI serves a topic with three dead messages, a, b and c, and a pending one.
// The topic "other" has one that is acked, one held and one delayed.
func newAPI(t *testing.T, edit func(*ops.Config)) func(request, body string, header ...string) (int, string) {
	store, registry := memstore.New(memstore.Config{}), ops.NewRegistry()
	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic: "t", Observer: ops.OutboxMetrics(registry, store, "t", ""),
		Handler: outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error { return outbox.Permanent(errors.New("refused")) }),
	})
	require.NoError(t, err)
	for _, id := range []string{"a", "b", "c", "pending"} {
		require.NoError(t, worker.Drain(t.Context()))
		require.NoError(t, store.Enqueue(t.Context(), outbox.Message{ID: id, Topic: "t", Key: "key-" + id, Payload: []byte(`{"n":1}`)}))
	}
	require.NoError(t, store.Enqueue(t.Context(),
		outbox.Message{ID: "acked", Topic: "other", Payload: []byte("1")}, outbox.Message{ID: "held", Topic: "other", Payload: []byte("1")},
		outbox.Message{ID: "later", Topic: "other", Type: "report", ContentType: "application/avro", Payload: []byte{0, 255}, AvailableAt: time.Now().Add(time.Hour)}))
	outboxtest.Drain(t, store, outbox.Config{Topic: "other", Handler: outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error {
		return outbox.Results{"held": outbox.Hold("unpaid", nil)}
	})})
	cfg := ops.Config{
		Addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, Store: store, Topic: "t", Wake: worker.Wake,
		Gatherer: registry, Logger: slog.New(slog.DiscardHandler),
	}
	edit(&cfg)
	api := ops.New(cfg)
	return func(request, body string, header ...string) (int, string) {
		method, path, _ := strings.Cut(request, " ")
		r, w := httptest.NewRequest(method, "http://localhost:9090"+path, strings.NewReader(body)), httptest.NewRecorder()
		for i := 0; i < len(header); i += 2 {
			r.Header.Set(header[i], header[i+1])
		}
		if host := r.Header.Get("Host"); host != "" {
			r.Host = host
		}
		api.ServeHTTP(w, r)
		return w.Code, w.Body.String()
	}
}

func TestRoutes(t *testing.T) {
	woken := 0
	call := newAPI(t, func(cfg *ops.Config) { cfg.Settings.AdminEnabled, cfg.Wake = true, func() { woken++ } })
	for _, step := range []struct {
		request, body string
		status        int
		want          string
	}{
		{"POST /api/v1/sync/trigger", "", 202, "triggered"},
		{"GET /api/v1/sync/state", "", 200, `"pending_count":1,"claimed_count":0,"held_count":0,"dlq_count":3,.*"last_success_at":null`},
		{"GET /metrics", "", 200, `(?s)outbox_dlq_total 3\n.*outbox_messages{status="dead",topic="t"} 3\n.*outbox_pending_total 1\n.*sync_send_failure_total 3\n`},
		{"GET /api/v1/sync/outbox?status=pending", "", 200, `^{"entries":\[{"id":"pending",.*"payload":{"n":1}.*"next":null}`},
		{"GET /api/v1/sync/outbox?key=key-b", "", 200, `^{"entries":\[{"id":"b",.*"next":null}`},
		{"GET /api/v1/sync/outbox?type=other", "", 200, `^{"entries":\[\],`},
		{"GET /api/v1/sync/dlq?limit=1", "", 200, `"id":"a".*"last_error":"[^"]*refused","dlq_reason":"permanent".*"next":"`},
		{"GET /api/v1/sync/outbox?status=lost", "", 400, `invalid_request.*status`},
		{"GET /api/v1/sync/outbox?limit=1001", "", 400, `invalid_request.*limit`},
		{"GET /api/v1/sync/outbox?cursor=x", "", 400, `invalid_request.*cursor`},
		{"POST /api/v1/sync/redrive", `{}`, 400, `nothing is selected`},
		{"POST /api/v1/sync/redrive", `{"ids":["a"],"allDlq":true}`, 400, `not both`},
		{"POST /api/v1/sync/discard", `{"ids":["\u0000"]}`, 400, `ids\[0\]`},
		{"POST /api/v1/sync/unclaim-stuck", `{"olderThanSeconds":-1}`, 400, `olderThanSeconds`},
		{"POST /api/v1/sync/unclaim-stuck", `{"olderThanSeconds":0}`, 200, `{"count":0}`},
		{"POST /api/v1/sync/discard", `{"ids":["a","pending"]}`, 200, `{"count":1}`},
		{"POST /api/v1/sync/redrive", `{"ids":["a","b"]}`, 200, `{"count":1}`},
		{"POST /api/v1/sync/redrive", `{"allDlq":true}`, 200, `{"count":1}`},
		{"GET /api/v1/sync/state", "", 200, `"pending_count":3,.*"dlq_count":0`},
		{"GET /api/v1/sync/topics", "", 200, `^{"topics":\[{"topic":"other","state":{"pending_count":1,.*{"topic":"t",`},
		{"GET /api/v1/sync/message?id=b", "", 200, `^{"id":"b",.*"payload":{"n":1}`},
		{"GET /api/v1/sync/message?id=later", "", 404, `not_found`},
		{"GET /api/v1/sync/message?id=later&topic=other", "", 200, `"payload":null,"content_type":"application/avro","payload_base64":"AP8="`},
		{"GET /api/v1/sync/state?topic=%00", "", 400, `invalid_request.*topic`},
		{"GET /api/v1/sync/outbox?topic=%00", "", 400, `invalid_request.*topic`},
		{"POST /api/v1/sync/retry?topic=other", `{"type":"report"}`, 200, `{"count":1}`},
		{"POST /api/v1/sync/cancel", `{"key":""}`, 400, `nothing is selected`},
		{"POST /api/v1/sync/cancel", `{"key":"key-b"}`, 200, `{"count":1}`},
		{"POST /api/v1/sync/replay?topic=other", `{"all":true}`, 200, `{"count":1}`},
		{"POST /api/v1/sync/release?topic=other", `{"reason":"unpaid"}`, 200, `{"count":1}`},
		{"GET /api/v1/sync/state?topic=other", "", 200, `"pending_count":3,.*"held_count":0`},
		{"GET /api/v1/sync/trigger", "", 405, `method_not_allowed.*POST`},
		{"GET /nothing", "", 404, `^{"error":"not_found","message":"[^"]+"}\n$`},
	} {
		status, body := call(step.request, step.body)
		assert.Equal(t, step.status, status, step.request)
		assert.Regexp(t, step.want, body, step.request)
		assert.Positive(t, woken)
	}
}

func TestWhoIsAdmitted(t *testing.T) {
	const state = "GET /api/v1/sync/state"
	public := func(cfg *ops.Config) { cfg.Addr = &net.TCPAddr{IP: net.IPv6zero} }
	local, open := newAPI(t, func(*ops.Config) {}), newAPI(t, public)
	locked := newAPI(t, func(cfg *ops.Config) { public(cfg); cfg.Settings.OpsToken, cfg.Settings.AdminEnabled = "sesame", true })
	status := func(code int, _ string) int { return code }

	assert.Equal(t, 200, status(local(state, "")))
	assert.Equal(t, 200, status(local(state, "", "Host", "[::1]:9090", "Sec-Fetch-Site", "none")))
	assert.Equal(t, 403, status(local(state, "", "Host", "other.example:9090")))
	assert.Equal(t, 403, status(local(state, "", "Sec-Fetch-Site", "cross-site")))
	assert.Equal(t, 403, status(local(state, "", "Origin", "http://other.example")))
	for _, request := range []string{"GET /api/v1/sync/dlq", "POST /api/v1/sync/redrive", "POST /api/v1/sync/discard", "POST /api/v1/sync/unclaim-stuck",
		"POST /api/v1/sync/cancel", "POST /api/v1/sync/retry", "POST /api/v1/sync/replay", "POST /api/v1/sync/release"} {
		assert.Equal(t, 404, status(local(request, "{}")), request)
		assert.Equal(t, 401, status(locked(request, "{}")), request)
	}
	assert.Equal(t, 403, status(open(state, "")))
	assert.Equal(t, 200, status(open("GET /metrics", "")))
	assert.Equal(t, 401, status(locked(state, "", "Authorization", "Bearer sesam")))
	assert.Equal(t, 200, status(locked(state, "", "Authorization", "bearer sesame", "Host", "other.example")))
	assert.Equal(t, 200, status(locked("GET /api/ready", "")))

	const console, redrive = "GET /console/", "POST /console/?topic=t&id=a&action=redrive"
	basic := func(password string) string {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+password))
	}
	assert.Equal(t, 200, status(local(console, "")))
	assert.Equal(t, 403, status(local(console, "", "Host", "other.example:9090")))
	assert.Equal(t, 403, status(local(redrive, "")), "it is read-only without INTERNAL_ADMIN_ENABLED")
	assert.Equal(t, 403, status(open(console, "")))
	assert.Equal(t, 401, status(locked(console, "")))
	assert.Equal(t, 401, status(locked(console, "", "Authorization", basic("sesam"))))
	assert.Equal(t, 200, status(locked(console, "", "Authorization", "Bearer sesame")))
	assert.Equal(t, 401, status(locked(state, "", "Authorization", basic("sesame"))))
	assert.Equal(t, 403, status(locked(redrive, "", "Authorization", basic("sesame"), "Sec-Fetch-Site", "cross-site")))
	assert.Equal(t, 303, status(locked(redrive, "", "Authorization", basic("sesame"))))
}

func TestPayloadsNeedTheAdminSetting(t *testing.T) {
	for _, admin := range []bool{false, true} {
		call := newAPI(t, func(cfg *ops.Config) { cfg.Settings.AdminEnabled = admin })
		for path, payload := range map[string]string{
			"/api/v1/sync/outbox": `{"n":1}`, "/api/v1/sync/outbox?status=dlq": `{"n":1}`, "/api/v1/sync/message?id=a": `{"n":1}`,
			"/api/v1/sync/outbox?topic=other": "AP8=", "/api/v1/sync/message?topic=other&id=later": "AP8=",
			"/console/?topic=t&id=a": "&#34;n&#34;", "/console/?topic=other&id=later": "00 ff", "/console/?topic=t&id=a&download": `{"n":1}`,
		} {
			status, body := call("GET "+path, "")
			assert.Equal(t, admin, strings.Contains(body, payload), path)
			assert.Equal(t, admin || !strings.HasSuffix(path, "download"), status == http.StatusOK, path)
		}
	}
}

func TestMetricsNameUsersOnlyToAnOperator(t *testing.T) {
	scrape := func(ip net.IP, token string, header ...string) string {
		status, body := newAPI(t, func(cfg *ops.Config) {
			cfg.Addr, cfg.Settings.OpsToken = &net.TCPAddr{IP: ip}, token
			cfg.Gatherer.(*prometheus.Registry).MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "blocked", ConstLabels: prometheus.Labels{"user_id": "u7"}}))
		})("GET /metrics", "", header...)
		return fmt.Sprint(status, " backlog:", strings.Contains(body, "outbox_pending_total 1"), " user:", strings.Contains(body, "u7"))
	}
	assert.Equal(t, "200 backlog:true user:true", scrape(net.IPv6loopback, ""))
	assert.Equal(t, "200 backlog:true user:false", scrape(net.IPv6loopback, "", "Host", "other.example"))
	assert.Equal(t, "200 backlog:true user:false", scrape(net.IPv6zero, ""))
	assert.Equal(t, "401 backlog:false user:false", scrape(net.IPv6zero, "sesame"))
	assert.Equal(t, "401 backlog:false user:false", scrape(net.IPv6loopback, "sesame", "Authorization", "Bearer sesam"))
	assert.Equal(t, "200 backlog:true user:true", scrape(net.IPv6zero, "sesame", "Authorization", "Bearer sesame"))
}

func TestReadinessNamesWhatIsDown(t *testing.T) {
	call := newAPI(t, func(cfg *ops.Config) {
		cfg.Checks = []ops.Check{
			{Name: "database", Ping: func(context.Context) error { return nil }},
			{Name: "broker", Ping: func(context.Context) error { return errors.New("private detail") }},
		}
	})
	status, body := call("GET /api/ready", "")
	assert.Equal(t, http.StatusServiceUnavailable, status)
	assert.JSONEq(t, `{"error": "not_ready", "message": "Not answering: broker."}`, body)
	status, _ = call("GET /api/health", "")
	assert.Equal(t, http.StatusOK, status)
}

type listing struct {
	outbox.Admin
	entries []outbox.Entry
}

func (l listing) Subscription(string) outbox.Admin { return l }

func (l listing) List(context.Context, string, outbox.Query) (outbox.Page, error) {
	return outbox.Page{Entries: l.entries}, nil
}

func TestWhatOnlyPlainSQLCanStoreSpoilsNoPage(t *testing.T) {
	deep := strings.Repeat("[", 10_001) + strings.Repeat("]", 10_001)
	call := newAPI(t, func(cfg *ops.Config) {
		cfg.Settings.AdminEnabled = true
		cfg.Store = listing{Admin: cfg.Store, entries: []outbox.Entry{
			{Message: outbox.Message{Payload: []byte(deep)}},
			{Message: outbox.Message{Payload: []byte("[\"caf\xe9\"]")}},
			{Message: outbox.Message{Payload: []byte("1"), OccurredAt: time.Date(-1, 12, 31, 23, 0, 0, 0, time.UTC)}},
		}}
	})
	status, body := call("GET /api/v1/sync/outbox", "")
	require.Equal(t, http.StatusOK, status)
	for _, want := range []string{`"payload":"` + deep + `"`, "\"payload\":[\"caf\ufffd\"]", `"occurred_at":"-0001-12-31T23:00:00Z"`} {
		assert.True(t, strings.Contains(body, want), "the page lacks %.50s", want) //nolint:testifylint // Contains would print the page.
	}
}

// slowStore takes 25 s over each chunk of an action, in which afterChunk runs.
type slowStore struct {
	outbox.Admin
	afterChunk func()
}

func (s slowStore) Subscription(string) outbox.Admin { return s }

func (s slowStore) Apply(ctx context.Context, topic string, action outbox.Action, selection outbox.Selection, progress func(int)) (int, error) {
	return s.Admin.Apply(ctx, topic, action, selection, func(n int) {
		time.Sleep(25 * time.Second)
		s.afterChunk()
		progress(n)
	})
}

func TestALongActionRepliesBeforeTheListenersTimeoutAndGoesOnWhereItStopped(t *testing.T) {
	for _, repeat := range []struct {
		withCursor bool
		after      time.Duration
	}{{true, 0}, {false, 0}, {true, 2 * time.Hour}} {
		synctest.Test(t, func(t *testing.T) {
			store, delivered := memstore.New(memstore.Config{}), 0
			require.NoError(t, store.Enqueue(t.Context(), slices.Repeat([]outbox.Message{{Topic: "t", Payload: []byte("1")}}, 2500)...))
			deliver := func() {
				outboxtest.Drain(t, store, outbox.Config{Topic: "t", Handler: outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
					delivered += len(batch)
					return nil
				}), Concurrency: 1})
			}
			deliver()
			call := newAPI(t, func(cfg *ops.Config) { cfg.Store, cfg.Settings.AdminEnabled = slowStore{store, deliver}, true })
			var first struct {
				Count int
				Next  string
			}
			_, body := call("POST /api/v1/sync/replay", `{"all":true}`)
			require.NoError(t, json.Unmarshal([]byte(body), &first))
			require.Equal(t, 2000, first.Count)
			require.NotEmpty(t, first.Next)
			if time.Sleep(repeat.after); !repeat.withCursor {
				first.Next = ""
			}
			_, body = call("POST /api/v1/sync/replay", `{"all":true,"cursor":"`+first.Next+`"}`)
			if repeat.after > 0 { // The store has forgotten the place, and spends a request on finding it.
				assert.JSONEq(t, `{"count":0,"next":"`+first.Next+`"}`, body)
				_, body = call("POST /api/v1/sync/replay", `{"all":true,"cursor":"`+first.Next+`"}`)
			}
			assert.JSONEq(t, `{"count":500}`, body, repeat)
			assert.Equal(t, 2*2500, delivered, repeat)
		})
	}
}

func TestRoutesOfSubscriptions(t *testing.T) {
	store := memstore.New(memstore.Config{})
	require.NoError(t, store.Enqueue(t.Context(), outbox.Message{ID: "a", Topic: "t", Payload: []byte("1")}))
	require.NoError(t, store.Subscribe(t.Context(), outbox.Subscription{Topic: "t", Name: "old"}))
	outboxtest.Drain(t, store, outbox.Config{Topic: "t", Subscription: "own", Handler: outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error { return nil })})
	call := newAPI(t, func(cfg *ops.Config) { cfg.Store, cfg.Subscription, cfg.Settings.AdminEnabled = store, "own", true })
	for _, step := range [][3]string{
		{"GET state", "", `^200 {"pending_count":0`},
		{"GET state?subscription=old", "", `^200 {"pending_count":1`},
		{"GET state?subscription=-", "", `^400 .*no such subscription`},
		{"GET outbox?subscription=odl", "", `^400 .*no such subscription`},
		{"GET state?subscription=%00", "", `^400 `},
		{"GET message?id=a&subscription=old", "", `^200 .*"status":"pending"`},
		{"GET outbox?since=2999-01-01T00:00:00Z", "", `^200 {"entries":\[\]`},
		{"GET topics", "", `^200 {"topics":\[{"topic":"t","state":{"pending_count":0,.*"name":"old",.*"last_claim_at":null,.*"pending_count":1,.*"name":"own"`},
		{"POST replay", `{"since":"2999-01-01T00:00:00Z"}`, `^200 {"count":0}`},
		{"POST replay?subscription=old", `{"since":"2001-01-01T00:00:00Z"}`, `^200 {"count":0}`},
		{"POST replay", `{"since":"2001-01-01T00:00:00Z"}`, `^200 {"count":1}`},
		{"POST unsubscribe", "", `^400 .*subscription`},
		{"POST unsubscribe?subscription=own", "", `^400 .*force`},
		{"POST unsubscribe?subscription=old", "", `^200 {"dropped":{"pending_count":1`},
		{"POST unsubscribe?subscription=old", "", `^400 .*no such subscription`},
		{"GET subscriptions", "", `^200 .*"subscriptions":\[{"name":"own"`},
	} {
		status, body := call(strings.Replace(step[0], " ", " /api/v1/sync/", 1), step[1])
		assert.Regexp(t, step[2], fmt.Sprint(status, " ", body), step[0])
	}
}

func TestABadCursorChangesNothing(t *testing.T) {
	call := newAPI(t, func(cfg *ops.Config) { cfg.Settings.AdminEnabled = true })
	for _, body := range []string{`{"all":true,"cursor":"x"}`, `{"ids":["a"],"cursor":"1"}`, `{"cursor":"1"}`} {
		status, reply := call("POST /api/v1/sync/discard", body)
		assert.Equal(t, http.StatusBadRequest, status, reply)
	}
	_, state := call("GET /api/v1/sync/state", "")
	assert.Contains(t, state, `"dlq_count":3`)
}
