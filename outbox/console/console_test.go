package console_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/console"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

// operator uses a console by following the links and buttons of the page that is open.
type operator struct {
	t       *testing.T
	store   *memstore.Store
	console http.Handler
	reply   *httptest.ResponseRecorder
}

// newOperator delivers messages once, to the topic orders. A message's tenant says how that ends.
func newOperator(t *testing.T, cfg console.Config, messages ...outbox.Message) *operator {
	store := memstore.New(memstore.Config{})
	for _, m := range messages {
		if m.Topic = "orders"; m.Payload == nil {
			m.Payload = []byte("1")
		}
		require.NoError(t, store.Enqueue(t.Context(), m))
	}
	outboxtest.Drain(t, store, outbox.Config{Topic: "orders", Handler: outbox.Each(func(_ context.Context, d outbox.Delivery) error {
		if verdict, ok := map[string]error{"": nil, "wait": outbox.Defer(time.Hour, nil), "hold": outbox.Hold("unpaid", nil)}[d.Tenant]; ok {
			return verdict
		}
		return outbox.Permanent(errors.New(d.Headers["preamble"] + d.Tenant))
	})})
	return &operator{t: t, store: store, console: http.StripPrefix("/admin", console.New(store, cfg))}
}

func (o *operator) request(method, query string, header ...string) *operator {
	r := httptest.NewRequest(method, "/admin/outbox"+query, nil)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	o.reply = httptest.NewRecorder()
	o.console.ServeHTTP(o.reply, r)
	if o.reply.Code == http.StatusSeeOther {
		return o.open(o.reply.Header().Get("Location"))
	}
	return o
}

func (o *operator) open(query string) *operator { return o.request(http.MethodGet, query) }

// click takes the first link or button with that label.
func (o *operator) click(label string) *operator {
	o.t.Helper()
	match := regexp.MustCompile(`(href|action)="(\?[^"]*)"[^>]*>(?:\s*<button[^>]*>)?` + regexp.QuoteMeta(label) + `<`).FindStringSubmatch(o.reply.Body.String())
	require.NotNil(o.t, match, "no %q in %s", label, o.text())
	return o.request(map[string]string{"href": http.MethodGet, "action": http.MethodPost}[match[1]], html.UnescapeString(match[2]))
}

func (o *operator) text() string {
	_, body, _ := strings.Cut(o.reply.Body.String(), "</style>")
	return strings.Join(strings.Fields(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(body, " "))), " ")
}

func (o *operator) statuses() (all string) {
	for _, e := range outboxtest.Enqueued(o.t, o.store, "orders") {
		all += fmt.Sprintf("%s:%s ", e.ID, e.Status)
	}
	return strings.TrimSpace(all)
}

func TestEachActionOnOneMessage(t *testing.T) {
	for _, c := range []struct{ fate, button, notice, want string }{
		{"wait", "Retry", "Retried", "a&b #1:pending other:pending"},
		{"wait", "Cancel", "Cancelled", "other:pending"},
		{"hold", "Release", "Released", "a&b #1:pending other:held"},
		{"broken", "Redrive", "Redrove", "a&b #1:pending other:dlq"},
		{"broken", "Discard", "Discarded", "other:dlq"},
		{"", "Replay", "Replayed", "a&b #1:pending other:acked"},
	} {
		o := newOperator(t, console.Config{AllowActions: true}, outbox.Message{ID: "a&b #1", Tenant: c.fate}, outbox.Message{ID: "other", Tenant: c.fate})
		before := o.statuses()
		o.open("?topic=orders&id=+a%26b+%231%0A").click(c.button)
		if c.button == "Cancel" || c.button == "Discard" || c.button == "Replay" {
			require.Equal(t, before, o.statuses(), "%s must be confirmed", c.button)
			o.click("Confirm")
		}
		require.Contains(t, o.text(), c.notice+" 1 message.")
		require.Equal(t, c.want, o.statuses(), c.button)
	}
}

func TestDeadMessagesAreGroupedAndChosenByErrorKeyOrType(t *testing.T) {
	o := newOperator(t, console.Config{AllowActions: true},
		outbox.Message{ID: "a", Tenant: "answered 422", Key: "k1"}, outbox.Message{ID: "b", Tenant: "no order 10001"},
		outbox.Message{ID: "c", Tenant: "no order 10002"}, outbox.Message{ID: "d", Tenant: "answered 400", Type: "paid"},
		outbox.Message{ID: "e", Tenant: "answered 400"})
	require.Regexp(t, `orders 0 0 0 5 none never \d+ s ago answered 400`, o.open("").text())
	require.Regexp(t, `2 answered 400 .* 2 no order # .* 1 answered 422 `, o.click("orders").text())

	o.click("k1").click("Discard all that match").click("Confirm")
	o.open("?topic=orders&type=+paid+&typed=").click("Redrive all that match").click("Confirm")
	require.Equal(t, "b:dlq c:dlq d:pending e:dlq", o.statuses())
	require.Contains(t, o.open("?topic=orders").click("Redrive").text(), "Redrive 2 dead messages?")
	require.Contains(t, o.click("Confirm").text(), "Redrove 2 messages.")
	require.Equal(t, "b:pending c:pending d:pending e:dlq", o.statuses())
}

func TestALongActionShowsItsProgress(t *testing.T) {
	now, messages := time.Now(), make([]outbox.Message, 2500)
	for i := range messages {
		messages[i].Tenant = "wait"
	}
	slowClock := func() time.Time { now = now.Add(time.Minute); return now }
	o := newOperator(t, console.Config{AllowActions: true, Now: slowClock}, messages...)
	require.Contains(t, o.open("?topic=orders").click("Next page").click("Retry all").click("Confirm").text(), "Retried 1,000 so far")
	require.Contains(t, o.click("Continue").click("Continue").text(), "Retried 2,500 messages.")
}

func TestABrowserThatLeavesIsNoFailureOfTheStore(t *testing.T) {
	var log strings.Builder
	o := newOperator(t, console.Config{AllowActions: true, Logger: slog.New(slog.NewTextHandler(&log, nil))}, outbox.Message{ID: "a", Tenant: "broken"})
	gone, leave := context.WithCancel(t.Context())
	leave()
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		o.console.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(gone, method, "/admin/?topic=orders&action=redrive&confirmed=1", nil))
	}
	require.Equal(t, "a:dlq", o.statuses())
	require.Empty(t, log.String())
}

// confirmation returns the query that the open page's Confirm posts.
func (o *operator) confirmation() string {
	return html.UnescapeString(regexp.MustCompile(`<form method="post" action="([^"]*)"`).FindStringSubmatch(o.reply.Body.String())[1])
}

// watchedStore calls afterEdit once it has changed a chunk of messages.
type watchedStore struct {
	outbox.Admin
	afterEdit func()
}

func (s watchedStore) Subscription(name string) outbox.Admin {
	return watchedStore{s.Admin.Subscription(name), s.afterEdit}
}

func (s watchedStore) Apply(ctx context.Context, topic string, action outbox.Action, selection outbox.Selection, progress func(int)) (int, error) {
	return s.Admin.Apply(ctx, topic, action, selection, func(n int) { s.afterEdit(); progress(n) })
}

func (o *operator) deliver() (delivered int) {
	outboxtest.Drain(o.t, o.store, outbox.Config{Topic: "orders", Handler: outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
		delivered += len(batch)
		return nil
	})})
	return delivered
}

func TestADoubleClickActsOnceAndSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, delivered := newOperator(t, console.Config{}, make([]outbox.Message, 1500)...), 0
		o.console = console.New(watchedStore{o.store, func() { time.Sleep(time.Second); delivered += o.deliver() }}, console.Config{AllowActions: true})
		form := o.open("?topic=orders&status=acked").click("Replay all").confirmation()
		first, abort := context.WithCancel(t.Context())
		go o.console.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(first, http.MethodPost, "/"+form, nil))
		synctest.Wait()
		abort()
		for _, when := range []string{"while it runs", "after it has ended"} {
			require.Contains(t, o.request(http.MethodPost, form).text(), "Replayed 1,500 messages.", when)
			require.Equal(t, 1500, delivered, when)
		}

		o.console = console.New(o.store, console.Config{AllowActions: true})
		require.Contains(t, o.request(http.MethodPost, form).text(), "had already been taken")
		require.Zero(t, o.deliver(), "on another replica")
		require.Contains(t, o.click("Replay all").click("Confirm").text(), "Replayed 1,500 messages.", "when it is asked for anew")
	})
}

func TestADoubleClickOnOneMessageSaysWhatHappened(t *testing.T) {
	o := newOperator(t, console.Config{AllowActions: true}, outbox.Message{ID: "a", Tenant: "broken"})
	page := o.open("?topic=orders&id=a").reply
	for range 2 {
		o.reply = page
		require.Contains(t, o.click("Redrive").text(), "Redrove 1 message.")
	}
}

func TestAConfirmationSaysWhatItCoversAndCoversNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var messages []outbox.Message
		for range 5 {
			messages = append(messages, outbox.Message{Tenant: "error code 4001"}, outbox.Message{Tenant: "error code 5003"})
		}
		o := newOperator(t, console.Config{AllowActions: true}, append(messages, outbox.Message{ID: "other", Tenant: "refused"})...)
		require.Regexp(t, `Discard 10 dead messages\? .* 5 error code 4001 5 error code 5003 A discarded`, o.open("?topic=orders").click("Discard").text())

		time.Sleep(time.Second)
		require.NoError(t, o.store.Enqueue(t.Context(), outbox.Message{ID: "late", Topic: "orders", Payload: []byte("1")}))
		outboxtest.Drain(t, o.store, outbox.Config{Topic: "orders", Handler: outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error {
			return outbox.Permanent(errors.New("error code 7777"))
		})})
		require.Contains(t, o.click("Confirm").text(), "Discarded 10 messages.")
		require.Equal(t, "other:dlq late:dlq", o.statuses())
	})
}

func TestAGroupsMessagesAreListed(t *testing.T) {
	var messages []outbox.Message
	for i := range 1200 {
		messages = append(messages, outbox.Message{Tenant: "refused"})
		if i%10 == 0 {
			messages[i].Tenant = fmt.Sprint("no order ", 10_000+i)
		}
	}
	o := newOperator(t, console.Config{}, messages...)
	pages := o.open("?topic=orders").click("no order #").text() + o.click("Next page").text() + o.click("Next page").text()
	require.NotRegexp(t, "Next page", o.text())
	require.NotContains(t, pages, "refused")
	listed := regexp.MustCompile(`no order \d+`).FindAllString(pages, -1)
	require.Len(t, listed, 120)
	require.IsIncreasing(t, listed)
}

func TestLongErrorsThatDifferAtTheEndAreTwoGroups(t *testing.T) {
	long := strings.Repeat("the call failed: ", 55)
	headers := map[string]string{"preamble": long}
	o := newOperator(t, console.Config{AllowActions: true},
		outbox.Message{ID: "a", Tenant: "no card", Headers: headers}, outbox.Message{ID: "b", Tenant: "no stock", Headers: headers})
	require.Contains(t, o.open("?topic=orders").click("Discard").text(), "1 "+long+"no card")
	o.click("Confirm")
	require.Equal(t, "b:dlq", o.statuses())
}

func TestRefusals(t *testing.T) {
	const discard = "?topic=orders&id=a&action=discard&confirmed=1"
	dead := outbox.Message{ID: "a", Tenant: "broken"}
	readOnly, o := newOperator(t, console.Config{}, dead), newOperator(t, console.Config{AllowActions: true}, dead)
	require.NotContains(t, readOnly.open("?topic=orders").reply.Body.String(), `method="post"`)
	require.Equal(t, http.StatusForbidden, readOnly.request("POST", discard).reply.Code)
	require.Equal(t, "a:dlq", readOnly.statuses())

	require.Equal(t, http.StatusOK, o.open(discard).reply.Code)
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.test"}, {"Origin", "null"}} {
		require.Equal(t, http.StatusForbidden, o.request("POST", discard, header...).reply.Code, header)
	}
	for request, status := range map[string]int{
		"POST ?topic=orders&action=drop&confirmed=1": 400, "POST ?action=discard&confirmed=1": 400, "DELETE " + discard: 405,
		"POST " + discard + "&until=x": 400, "GET ?topic=orders&status=lost": 400, "GET ?topic=orders&cursor=x": 400, "GET ?topic=%00": 400, "GET ?topic=orders&id=b": 404,
	} {
		method, query, _ := strings.Cut(request, " ")
		require.Equal(t, status, o.request(method, query).reply.Code, request)
	}
	o.console = console.New(o.store, console.Config{AllowActions: true, Topics: []string{"mail"}})
	require.NotContains(t, o.open("").text(), "orders")
	require.Equal(t, http.StatusNotFound, o.request("POST", discard).reply.Code)
	require.Equal(t, "a:dlq", o.statuses())
}

func TestStoredTextStaysText(t *testing.T) {
	const markup = `"><b id=x>`
	deep := strings.Repeat("[", 900) + strings.Repeat("1,", 50_000) + "1" + strings.Repeat("]", 900)
	o := newOperator(t, console.Config{AllowActions: true},
		outbox.Message{ID: "json", Key: markup, Type: markup, Tenant: markup, Payload: []byte(`{"a":"<b id=x>","n":1.50}`),
			Headers: map[string]string{markup: "s3cret", "traceparent": "00-1"}},
		outbox.Message{ID: "binary", ContentType: "text/html", Payload: []byte("<b id=x>\xff")},
		outbox.Message{ID: "deep", Payload: []byte(deep)})
	for _, query := range []string{"", "?topic=orders", "?topic=orders&id=binary", "?topic=orders&id=json"} {
		require.Equal(t, http.StatusOK, o.open(query).reply.Code)
		require.NotRegexp(t, "<b id|s3cret", o.reply.Body.String())
	}
	require.Contains(t, o.text(), `traceparent 00-1 Payload JSON, 25 bytes. Download { "a": "<b id=x>", "n": 1.50 }`)
	require.Contains(t, o.open("?topic=orders&id=binary").text(), "3c 62 20 69 64 3d 78 3e ff")
	require.Equal(t, "<b id=x>\xff", o.click("Download").reply.Body.String())
	require.Equal(t, "application/octet-stream", o.reply.Header().Get("Content-Type"))
	require.Less(t, o.open("?topic=orders&id=deep").reply.Body.Len(), 2*len(deep))

	o.console = console.New(o.store, console.Config{ShowHeaders: true})
	require.Contains(t, o.open("?topic=orders&id=json").text(), "s3cret")
}

func TestAGroupWithALongErrorCanBeActedOn(t *testing.T) {
	long := strings.Repeat("é\r\n", 120)
	o := newOperator(t, console.Config{AllowActions: true}, outbox.Message{ID: "a", Tenant: strings.Repeat("é", 256)}, outbox.Message{ID: "b", Tenant: long})
	for range 2 {
		require.Contains(t, o.open("?topic=orders").click("Redrive").click("Confirm").text(), "Redrove 1 message.")
	}
}

func TestACancelLetsNoLaterMessageOfAKeySlipOut(t *testing.T) {
	o, delivered := newOperator(t, console.Config{}), 0
	require.NoError(t, o.store.Subscribe(t.Context(), outbox.Subscription{Topic: "orders", Ordered: true}))
	for i := range 1500 {
		m := outbox.Message{Topic: "orders", Key: "k", Payload: []byte("1")}
		if i == 0 {
			m.AvailableAt = time.Now().Add(time.Hour)
		}
		require.NoError(t, o.store.Enqueue(t.Context(), m))
	}
	o.console = console.New(watchedStore{o.store, func() { delivered += o.deliver() }}, console.Config{AllowActions: true})
	require.Contains(t, o.open("?topic=orders&key=k").click("Cancel all that match").click("Confirm").text(), "Cancelled 1,500 messages.")
	require.Zero(t, delivered)
}

func TestSubscriptionsAreShownReplayedAndRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		o := &operator{t: t, store: store, console: console.New(store, console.Config{AllowActions: true})}
		require.NoError(t, store.Subscribe(t.Context(), outbox.Subscription{Topic: "orders", Name: "old"}))
		for _, id := range []string{"a", "b", "c"} {
			time.Sleep(time.Hour)
			require.NoError(t, store.Enqueue(t.Context(), outbox.Message{ID: id, Topic: "orders", Payload: []byte("1")}))
		}
		for name, results := range map[string]outbox.Results{"billing": {}, "mail": {"a": outbox.Permanent(errors.New("bounced"))}} {
			outboxtest.Drain(t, store, outbox.Config{Topic: "orders", Subscription: name,
				Handler: outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error { return results })})
		}
		require.Regexp(t, `Last error orders / billing 0 0 0 0 .* orders / mail 0 0 0 1 .* bounced orders / old abandoned 3 0 0 0 `, o.open("").text())
		require.Contains(t, o.open("?topic=orders").text(), "orders / billing billing mail 1 dead old abandoned")
		require.NotContains(t, o.text(), "Remove")
		require.Equal(t, http.StatusConflict, o.request("POST", "?topic=orders&subscription=mail&action=unsubscribe&confirmed=1").reply.Code)

		o.open("?topic=orders&subscription=mail&status=acked&since=30+minutes+ago").click("Replay all that match")
		require.Contains(t, o.text(), "Replay 1 acked message?")
		time.Sleep(2 * time.Hour)
		require.Contains(t, o.click("Confirm").text(), "Replayed 1 message.")
		require.Regexp(t, `billing abandoned 0 0 0 0 .* mail abandoned 1 0 0 1 `, o.open("").text())

		form := o.click("orders / old").click("Remove subscription").confirmation()
		require.Contains(t, o.text(), "3 pending")
		for range 2 {
			require.Contains(t, o.request("POST", form).text(), "has been removed")
			require.NotContains(t, o.text(), "/ old")
		}
		require.Equal(t, http.StatusNotFound, o.open("?topic=orders&subscription=old").reply.Code)
		require.Equal(t, http.StatusBadRequest, o.open("?topic=orders&since=soon").reply.Code)
	})
}

func TestAReplayThatHasFoundNothingYetStopsInTimeAndGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOperator(t, console.Config{}, make([]outbox.Message, 1500)...)
		time.Sleep(time.Hour)
		require.NoError(t, o.store.Enqueue(t.Context(), outbox.Message{Topic: "orders", Payload: []byte("1")}))
		o.deliver()
		o.console = console.New(watchedStore{o.store, func() { time.Sleep(11 * time.Second) }}, console.Config{AllowActions: true})
		require.Contains(t, o.open("?topic=orders&status=acked&since=1m").click("Replay all that match").click("Confirm").text(), "Replayed 0 so far")
		require.Contains(t, o.click("Continue").text(), "Replayed 1 message.")
	})
}
