package jetstream_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/services"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/jetstream"
	"github.com/patrolsync/patrolsync/outbox/publish/publishtest"
)

const maxMessageSize = 64 << 10

// admin makes and reads streams, each of which captures the subject of its name.
type admin struct {
	t  *testing.T
	js natsjs.JetStream
}

// newAdmin also makes the stream orders.
func newAdmin(t *testing.T, url string, options ...nats.Option) admin {
	a := connectAdmin(t, url, options...)
	a.create(natsjs.StreamConfig{Name: "orders", MaxMsgSize: maxMessageSize})
	return a
}

func connectAdmin(t *testing.T, url string, options ...nats.Option) admin {
	conn, err := nats.Connect(url, options...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := natsjs.New(conn)
	require.NoError(t, err)
	return admin{t, js}
}

func (a admin) create(cfg natsjs.StreamConfig) {
	a.retry(func(ctx context.Context) error { _, err := a.js.CreateStream(ctx, cfg); return err })
}

func (a admin) update(cfg natsjs.StreamConfig) {
	a.retry(func(ctx context.Context) error { _, err := a.js.UpdateStream(ctx, cfg); return err })
}

// retry outlasts a cluster's elections, during which a request may get no reply.
func (a admin) retry(request func(context.Context) error) {
	require.EventuallyWithT(a.t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(a.t.Context(), 2*time.Second)
		defer cancel()
		assert.NoError(c, request(ctx))
	}, time.Minute, 50*time.Millisecond)
}

func (a admin) read(name string) (messages []publish.Message) {
	var stream natsjs.Stream
	a.retry(func(ctx context.Context) (err error) { stream, err = a.js.Stream(ctx, name); return err })
	for seq := range stream.CachedInfo().State.LastSeq {
		var stored *natsjs.RawStreamMsg
		a.retry(func(ctx context.Context) (err error) { stored, err = stream.GetMsg(ctx, seq+1); return err })
		m := publish.Message{Body: stored.Data, Attributes: map[string]string{}}
		for name := range stored.Header {
			m.Attributes[name] = stored.Header.Get(name)
		}
		messages = append(messages, m)
	}
	return messages
}

func connect(t *testing.T, url string, options ...nats.Option) *jetstream.Broker {
	broker, err := jetstream.Connect(url, options...)
	require.NoError(t, err)
	t.Cleanup(broker.Close)
	return broker
}

func to(subject string, messages ...publish.Message) publish.Batch {
	return publish.Batch{Destination: subject, Messages: messages}
}

func TestExample(t *testing.T) {
	require.Equal(t, "shop.paid e1 {\"cents\": 1250}\n", testenv.NATSExample(t, Example))
}

// testSuite runs the suite on one server of a cluster, or on a server alone.
func testSuite(t *testing.T, url string, replicas int) {
	var cases atomic.Int32
	publishtest.TestBroker(t, func(t *testing.T, link *publishtest.Link) publishtest.Fixture {
		n, a := strconv.Itoa(int(cases.Add(1))), connectAdmin(t, url)
		orders := natsjs.StreamConfig{Name: "orders" + n, MaxMsgSize: maxMessageSize, Replicas: replicas}
		a.create(orders)
		// With a subscriber, the server does not say that no stream has the subject.
		_, err := a.js.Conn().Subscribe("refunds"+n, func(*nats.Msg) {})
		require.NoError(t, errors.Join(err, a.js.Conn().Flush()))
		return publishtest.Fixture{
			Broker:      connect(t, "nats://"+link.To(strings.TrimPrefix(url, "nats://"))),
			Destination: orders.Name, Missing: "refunds" + n, Create: func() { a.create(natsjs.StreamConfig{Name: "refunds" + n, Replicas: replicas}) },
			Read: a.read, RefusedSize: 2 * maxMessageSize, Deduplicates: true,
			Obstruct: func() func() {
				full := orders
				full.MaxMsgs, full.Discard = 3, natsjs.DiscardNew
				a.update(full)
				// A replicated stream refuses an id again until its duplicate window ends.
				orders.Duplicates = time.Second
				return func() { a.update(orders) }
			},
		}
	})
}

func TestSuite(t *testing.T) {
	t.Parallel()
	testSuite(t, testenv.OwnNATS(t).URL, 1)
}

func TestSuiteOnACluster(t *testing.T) {
	t.Parallel()
	for _, version := range services.NATSVersions() {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			testSuite(t, testenv.OwnNATSCluster(t, version)[0].URL, 3)
		})
	}
}

func TestAClusterThatLosesItsLeaderHasEachAckedMessageOnce(t *testing.T) {
	t.Parallel()
	for _, version := range services.NATSVersions() {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			servers := testenv.OwnNATSCluster(t, version)
			urls := servers[0].URL + "," + servers[1].URL + "," + servers[2].URL
			a, broker, batch := connectAdmin(t, urls), connect(t, urls), to("orders")
			a.create(natsjs.StreamConfig{Name: "orders", Replicas: 3})
			for i := range 50 {
				batch.Messages = append(batch.Messages, publish.Message{ID: strconv.Itoa(i)})
			}
			a.retry(func(ctx context.Context) error { return broker.Publish(ctx, to("orders", batch.Messages[:25]...)) })
			var leader int
			a.retry(func(ctx context.Context) error {
				stream, err := a.js.Stream(ctx, "orders")
				if err == nil {
					_, err = fmt.Sscanf(stream.CachedInfo().Cluster.Leader, "n%d", &leader)
				}
				return err
			})
			servers[leader].Crash()
			a.retry(func(ctx context.Context) error { return broker.Publish(ctx, batch) })
			require.Len(t, a.read("orders"), 50)
		})
	}
}

func TestAStreamThatCannotBeLookedUpAndAnswersLateIsWaitedFor(t *testing.T) {
	t.Parallel()
	url := testenv.OwnNATS(t).URL
	conn, broker := connectAdmin(t, url).js.Conn(), connect(t, url)
	remote, err := conn.SubscribeSync("remote")
	require.NoError(t, errors.Join(err, conn.Flush()))
	answer := func(after time.Duration) {
		request, err := remote.NextMsg(time.Minute)
		if time.Sleep(after); assert.NoError(t, err) {
			assert.NoError(t, errors.Join(request.Respond([]byte(`{"stream": "remote", "seq": 1}`)), conn.Flush()))
		}
	}
	require.ErrorIs(t, broker.Publish(t.Context(), to("remote", publish.Message{ID: "1"})), publish.ErrDestination)
	answer(0)
	var answering sync.WaitGroup
	defer answering.Wait()
	answering.Go(func() { answer(time.Second) })
	require.NoError(t, broker.Publish(t.Context(), to("remote", publish.Message{ID: "1"})))
}

func TestOnlyTheSameIDIsADuplicate(t *testing.T) {
	t.Parallel()
	url := testenv.OwnNATS(t).URL
	a, broker := newAdmin(t, url), connect(t, url)
	batch := to("orders")
	for _, id := range []string{"a", "a ", " a", "a\n", "a%20", "a\nb", "a b"} {
		batch.Messages = append(batch.Messages, publish.Message{ID: id, Attributes: map[string]string{"Nats-Msg-Id": "forged", "Nats-Rollup": "all"}})
	}
	for range 2 {
		require.NoError(t, broker.Publish(t.Context(), batch))
	}
	require.Len(t, a.read("orders"), len(batch.Messages))
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	url := testenv.OwnNATS(t).URL
	a, broker := newAdmin(t, url), connect(t, url)
	for _, subject := range []string{"", "a b", "a..b", "orders.", "orders.*", ">", "$SYS.x", strings.Repeat("x", 1025)} {
		err := broker.Publish(t.Context(), to(subject, publish.Message{}))
		require.ErrorIs(t, err, publish.ErrDestination, subject)
		require.ErrorIs(t, err, publish.ErrRejected, subject)
	}
	overTheServersLimit := publish.Message{ID: "1", Body: make([]byte, 1<<20)}
	require.ErrorIs(t, broker.Publish(t.Context(), to("orders", overTheServersLimit)), publish.ErrRejected)
	require.ErrorIs(t, broker.Publish(t.Context(), to("orders", publish.Message{Attributes: map[string]string{"a: b": "c"}})), publish.ErrRejected)

	a.create(natsjs.StreamConfig{Name: "small", MaxMsgs: 1, Discard: natsjs.DiscardNew})
	err := broker.Publish(t.Context(), to("small", publish.Message{ID: "1"}, publish.Message{ID: "2"}))
	require.ErrorIs(t, err, publish.ErrDestination)
	require.NotErrorIs(t, err, publish.ErrRejected, "a full stream may have room later")

	require.NoError(t, broker.Ping(t.Context(), "orders"))
	require.ErrorIs(t, broker.Ping(t.Context(), "refunds"), publish.ErrDestination)
	for _, bad := range []string{" , ", "nats://user:s3cret@127.0.0.1:x"} {
		_, err := jetstream.Connect(bad)
		require.ErrorContains(t, err, "URL")
		require.NotContains(t, err.Error(), "s3cret")
	}
}

func TestAUserWhoMayPublishToOneSubject(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "nats.conf")
	require.NoError(t, os.WriteFile(config, []byte(`authorization { users: [
		{user: admin, password: a}, {user: shop, password: s, permissions: {publish: [orders]}}
	] }`), 0o600))
	url := testenv.OwnNATS(t, "--config", config).URL
	newAdmin(t, url, nats.UserInfo("admin", "a"))
	broker := connect(t, url, nats.UserInfo("shop", "s"), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	require.NoError(t, broker.Publish(t.Context(), to("orders", publish.Message{ID: "1"})))
	require.NoError(t, broker.Ping(t.Context(), "orders"))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	require.ErrorContains(t, broker.Publish(ctx, to("refunds", publish.Message{ID: "2"})), "may not publish")

	refused := connect(t, url, nats.UserInfo("shop", "wrong"))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Regexp(c, "(?i)authorization violation", refused.Ping(t.Context(), "orders"))
	}, time.Minute, 10*time.Millisecond)
}

func TestNeitherAReplayNorAnotherSubscriptionsCopyIsARepeat(t *testing.T) {
	t.Parallel()
	url := testenv.OwnNATS(t).URL
	a, store := newAdmin(t, url), memstore.New(memstore.Config{})
	publisher, err := publish.New(connect(t, url), publish.Config{Destination: "orders"})
	require.NoError(t, err)
	require.NoError(t, store.Enqueue(t.Context(), outbox.Message{Topic: "t", Payload: []byte("1")}))
	for _, name := range []string{"", "billing", "mail"} {
		cfg := outbox.Config{Topic: "t", Subscription: name, Handler: publisher}
		outboxtest.Drain(t, store, cfg)
		for range 2 {
			_, err := store.Subscription(name).Apply(t.Context(), "t", outbox.ActionReplay, outbox.Selection{All: true}, nil)
			require.NoError(t, err)
			outboxtest.Drain(t, store, cfg)
		}
	}
	require.Len(t, a.read("orders"), 9)
}
