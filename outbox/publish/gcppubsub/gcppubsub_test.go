package gcppubsub_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/gcppubsub"
	"github.com/patrolsync/patrolsync/outbox/publish/publishtest"
)

func start(t *testing.T, options ...pstest.ServerReactorOption) (*pstest.Server, *gcppubsub.Broker) {
	fake := pstest.NewServerWithAddress("127.0.0.1:0", options...)
	client := connect(t.Context(), fake.Addr)
	t.Cleanup(func() { _, _ = client.Close(), fake.Close() })
	return fake, gcppubsub.New(client)
}

func to(topic string) publish.Batch {
	return publish.Batch{Destination: topic, OrderingKey: "k", Messages: []publish.Message{{Body: []byte("1")}, {Body: []byte("2")}}}
}

func TestTopics(t *testing.T) {
	fake, broker := start(t)
	for _, topic := range []string{"orders", "projects/shop/topics/orders"} {
		require.NoError(t, broker.Ping(t.Context(), topic))
		require.NoError(t, broker.Publish(t.Context(), to(topic)))
	}
	for _, topic := range []string{"missing", "a b", "google"} {
		require.ErrorIs(t, broker.Ping(t.Context(), topic), publish.ErrDestination)
		err := broker.Publish(t.Context(), to(topic))
		require.ErrorIs(t, err, publish.ErrDestination)
		require.Equal(t, topic != "missing", errors.Is(err, publish.ErrRejected), "only a missing topic can be created")
	}
	got := ""
	for _, m := range fake.Messages() {
		got += m.OrderingKey + string(m.Data)
	}
	require.Equal(t, "k1k2k1k2", got)
}

func TestErrors(t *testing.T) {
	for code, want := range map[codes.Code]error{
		codes.InvalidArgument: publish.ErrRejected, codes.PermissionDenied: publish.ErrDestination,
		codes.Unavailable: nil, codes.ResourceExhausted: nil, codes.Unauthenticated: nil,
	} {
		_, broker := start(t, pstest.WithErrorInjection("Publish", code, "no"), pstest.WithErrorInjection("GetTopic", code, "no"))
		err := broker.Publish(t.Context(), to("orders"))
		require.Equal(t, code, status.Code(err))
		for _, kind := range []error{publish.ErrRejected, publish.ErrDestination} {
			require.Equal(t, errors.Is(want, kind), errors.Is(err, kind), code)
		}
		require.Equal(t, code == codes.PermissionDenied, broker.Ping(t.Context(), "orders") == nil, code)
	}
}

// limits makes the fake refuse a whole request as Pub/Sub does: one with a large
// message, and any while it is short of quota.
type limits struct{ short atomic.Bool }

func (l *limits) React(request any) (handled bool, reply any, err error) {
	if l.short.Load() {
		return true, &pubsubpb.PublishResponse{}, status.Error(codes.ResourceExhausted, "over the quota")
	}
	for _, m := range request.(*pubsubpb.PublishRequest).GetMessages() {
		if len(m.GetData()) >= 64<<10 {
			return true, &pubsubpb.PublishResponse{}, status.Error(codes.InvalidArgument, "too large")
		}
	}
	return false, nil, nil
}

func TestSuite(t *testing.T) {
	publishtest.TestBroker(t, func(t *testing.T, link *publishtest.Link) publishtest.Fixture {
		limits := &limits{}
		fake := pstest.NewServerWithAddress("127.0.0.1:0", pstest.ServerReactorOption{FuncName: "Publish", Reactor: limits})
		client := connect(t.Context(), link.To(fake.Addr))
		t.Cleanup(func() { _, _ = client.Close(), fake.Close() })
		return publishtest.Fixture{
			Broker: gcppubsub.New(client), Destination: "orders", Missing: "refunds", RefusedSize: 64 << 10,
			Obstruct: func() func() {
				limits.short.Store(true)
				return func() { limits.short.Store(false) }
			},
			Create: func() {
				_, err := fake.GServer.CreateTopic(t.Context(), &pubsubpb.Topic{Name: "projects/shop/topics/refunds"})
				require.NoError(t, err)
			},
			Read: func(topic string) (messages []publish.Message) {
				for _, m := range fake.Messages() {
					if m.Topic == "projects/shop/topics/"+topic {
						messages = append(messages, publish.Message{Body: m.Data, Attributes: m.Attributes})
					}
				}
				return messages
			},
		}
	})
}
