package jetstream_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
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

func newAdmin(t *testing.T, url string, options ...nats.Option) admin {
	conn, err := nats.Connect(url, options...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := natsjs.New(conn)
	require.NoError(t, err)
	a := admin{t, js}
	a.create(natsjs.StreamConfig{Name: "orders", MaxMsgSize: maxMessageSize})
	return a
}

func (a admin) create(cfg natsjs.StreamConfig) {
	_, err := a.js.CreateStream(a.t.Context(), cfg)
	require.NoError(a.t, err)
}

func (a admin) read(name string) (messages []publish.Message) {
	stream, err := a.js.Stream(a.t.Context(), name)
	require.NoError(a.t, err)
	for seq := range stream.CachedInfo().State.LastSeq {
		stored, err := stream.GetMsg(a.t.Context(), seq+1)
		require.NoError(a.t, err)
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

func TestSuite(t *testing.T) {
	t.Parallel()
	publishtest.TestBroker(t, func(t *testing.T, link *publishtest.Link) publishtest.Fixture {
		url := testenv.OwnNATS(t).URL
		a := newAdmin(t, url)
		return publishtest.Fixture{
			Broker:      connect(t, "nats://"+link.To(strings.TrimPrefix(url, "nats://"))),
			Destination: "orders", Missing: "refunds", Create: func() { a.create(natsjs.StreamConfig{Name: "refunds"}) },
			Read: a.read, RefusedSize: 2 * maxMessageSize, Deduplicates: true,
		}
	})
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
