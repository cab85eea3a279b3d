package kafka_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/kafka"
	"github.com/patrolsync/patrolsync/outbox/publish/publishtest"
)

const maxMessageBytes = 64 << 10

type cluster struct {
	*kfake.Cluster
	t *testing.T
}

func newCluster(t *testing.T, brokers int, partitions int32) cluster {
	fake, err := kfake.NewCluster(kfake.NumBrokers(brokers), kfake.SeedTopics(partitions, "orders"),
		kfake.BrokerConfigs(map[string]string{"message.max.bytes": fmt.Sprint(maxMessageBytes)}))
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	return cluster{fake, t}
}

func (c cluster) broker(options ...kgo.Opt) *kafka.Broker {
	broker, err := kafka.New(c.ListenAddrs(), options...)
	require.NoError(c.t, err)
	c.t.Cleanup(broker.Close)
	return broker
}

func (c cluster) records(topic string) (records []*kgo.Record) {
	total := 0
	for _, partition := range c.PartitionInfos(topic) {
		total += int(partition.HighWatermark)
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.ConsumeTopics(topic))
	require.NoError(c.t, err)
	defer consumer.Close()
	for len(records) < total {
		fetches := consumer.PollFetches(c.t.Context())
		require.NoError(c.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func (c cluster) read(topic string) (messages []publish.Message) {
	for _, r := range c.records(topic) {
		m := publish.Message{Body: r.Value, Attributes: map[string]string{}}
		for _, h := range r.Headers {
			m.Attributes[h.Key] = string(h.Value)
		}
		messages = append(messages, m)
	}
	return messages
}

// fail makes partitions refuse every record.
func (c cluster) fail(err *kerr.Error, partitions ...int32) *kfake.FaultHandle {
	return c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Partitions: partitions, Err: err, Count: -1})
}

func partitionOf(key string, partitions int) int32 {
	return int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: []byte(key)}, partitions))
}

var quickRetries = kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond })

func one(topic string, m publish.Message) publish.Batch {
	return publish.Batch{Destination: topic, Messages: []publish.Message{m}}
}

func TestSuite(t *testing.T) {
	t.Parallel()
	publishtest.TestBroker(t, func(t *testing.T, link *publishtest.Link) publishtest.Fixture {
		c, through := newCluster(t, 2, 4), map[string]string{}
		for _, address := range c.ListenAddrs() {
			through[address] = link.To(address)
		}
		return publishtest.Fixture{
			// The cluster tells the client its brokers' own addresses.
			Broker: c.broker(kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, through[address])
			}), quickRetries),
			Destination: "orders", Missing: "refunds", Create: func() { require.NoError(t, c.CreateTopic("refunds", 1, nil)) },
			Read: c.read, RefusedSize: 2 * maxMessageBytes,
			Obstruct: func() func() { return c.fail(kerr.NotEnoughReplicas, partitionOf("order/0", 4)).Remove },
		}
	})
}

func TestTheKeyPicksThePartitionAsInJava(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 10)
	batch := publish.Batch{Destination: "orders"}
	for _, key := range []string{"21", "foobar", "abc", "21", "foobar", "abc"} {
		batch.Messages = append(batch.Messages, publish.Message{Key: key})
	}
	require.NoError(t, c.broker().Publish(t.Context(), batch))
	murmur2 := map[string]int32{"21": -973932308, "foobar": -790332482, "abc": 479470107}
	records := c.records("orders")
	require.Len(t, records, 6)
	for _, r := range records {
		require.Equal(t, murmur2[string(r.Key)]&0x7fffffff%10, r.Partition, "%s", r.Key)
		require.NotNil(t, r.Value, "an empty body is not a tombstone")
	}
}

func TestARecordThatTheClientRefusesKeepsBackItsKey(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1)
	err := c.broker().Publish(t.Context(), publish.Batch{Destination: "orders", OrderingKey: "k", Messages: []publish.Message{
		{Key: "k", Body: []byte("1")}, {Key: "k", Body: make([]byte, 1<<20)}, {Key: "k", Body: []byte("3")},
	}})
	require.ErrorIs(t, err, publish.ErrRejected)
	require.Len(t, c.records("orders"), 1)
}

func TestARefusalIsNotBlamedOnAnotherCall(t *testing.T) {
	t.Parallel()
	c, large := newCluster(t, 1, 1), make([]byte, 2*maxMessageBytes)
	_, _ = rand.Read(large)
	broker := c.broker()
	var calls sync.WaitGroup
	for i := range 40 {
		calls.Go(func() {
			if i%8 == 0 {
				assert.ErrorIs(t, broker.Publish(t.Context(), one("orders", publish.Message{Body: large})), publish.ErrRejected)
			} else {
				assert.NoError(t, broker.Publish(t.Context(), one("orders", publish.Message{Body: []byte("1")})))
			}
		})
	}
	calls.Wait()
	require.Len(t, c.records("orders"), 35)
}

func TestATopicThatIsMadeAgain(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1)
	broker, batch := c.broker(), one("orders", publish.Message{Body: []byte("1")})
	require.NoError(t, broker.Publish(t.Context(), batch))
	require.NoError(t, c.DeleteTopic("orders"))
	require.NoError(t, c.CreateTopic("orders", 1, nil))
	if err := broker.Publish(t.Context(), batch); err != nil {
		require.ErrorIs(t, err, publish.ErrDestination)
		require.NoError(t, broker.Publish(t.Context(), batch))
	}
	require.Len(t, c.records("orders"), 1)
}

func TestTopics(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 1)
	broker := c.broker()
	require.NoError(t, broker.Ping(t.Context(), "orders"))
	require.ErrorIs(t, broker.Ping(t.Context(), "refunds"), publish.ErrDestination)
	for _, topic := range []string{"a b", "..", "café", strings.Repeat("x", 250)} {
		err := broker.Publish(t.Context(), one(topic, publish.Message{}))
		require.ErrorIs(t, err, publish.ErrDestination)
		require.ErrorIs(t, err, publish.ErrRejected)
	}
	c.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed})
	require.ErrorIs(t, broker.Publish(t.Context(), one("orders", publish.Message{})), publish.ErrDestination)
	_, err := kafka.New(nil)
	require.ErrorContains(t, err, "at least one broker")
}

func TestAFailingPartitionKeepsBackOnlyItsMessages(t *testing.T) {
	t.Parallel()
	for name, impair := range map[string]func(cluster) *kafka.Broker{
		"too few replicas": func(c cluster) *kafka.Broker { c.fail(kerr.NotEnoughReplicas, 1); return c.broker(quickRetries) },
		"unknown":          func(c cluster) *kafka.Broker { c.fail(kerr.UnknownTopicOrPartition, 1); return c.broker(quickRetries) },
		"leader down": func(c cluster) *kafka.Broker {
			for partition := range int32(3) {
				require.NoError(c.t, c.MoveTopicPartition("orders", partition, partition))
			}
			down := c.ListenAddrs()[1]
			return c.broker(quickRetries, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
				if address == down {
					return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
				}
				return new(net.Dialer).DialContext(ctx, network, address)
			}))
		},
	} {
		for _, ordered := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", ordered ", ordered), func(t *testing.T) {
				t.Parallel()
				c, start := newCluster(t, 3, 3), time.Now()
				still := func() time.Time { return start } // A pause of the worker would never end.
				store, healthy := memstore.New(memstore.Config{Now: still}), 0
				for i := range 1000 {
					require.NoError(t, store.Enqueue(t.Context(), outbox.Message{Topic: "publish", Key: fmt.Sprint("order/", i), Payload: []byte("1")}))
				}
				publisher, err := publish.New(impair(c), publish.Config{Destination: "orders"})
				require.NoError(t, err)
				worker, err := outbox.NewWorker(store, outbox.Config{Topic: "publish", Handler: publisher, Ordered: ordered, BatchSize: 500, Now: still})
				require.NoError(t, err)
				require.NoError(t, worker.Drain(t.Context()))
				for _, e := range outboxtest.Enqueued(t, store, "publish") {
					want := "pending 0 broker_deferred"
					if partitionOf(e.Key, 3) != 1 {
						want, healthy = "acked 0 ", healthy+1
					}
					require.Equal(t, want, fmt.Sprint(e.Status, " ", e.Attempts, " ", e.ErrorCode), e.LastError)
				}
				require.Len(t, c.records("orders"), healthy)
			})
		}
	}
}

func TestATopicThatTakesNothingIsToBlameAsAWhole(t *testing.T) {
	t.Parallel()
	for refusal, want := range map[*kerr.Error]string{kerr.NotEnoughReplicas: "every partition", kerr.UnsupportedCompressionType: "compression none"} {
		c := newCluster(t, 1, 1)
		c.fail(refusal)
		err := c.broker(quickRetries).Publish(t.Context(), one("orders", publish.Message{Key: "k"}))
		require.ErrorIs(t, err, publish.ErrDestination)
		require.ErrorContains(t, err, want)
	}
}
