// Package kafka is a [publish.Broker] for Apache Kafka, on the franz-go client.
//
// A record's key is the message's key, which picks the partition as the Java
// client does. Its value is the body, and its headers are the attributes. A message
// is acked once every in-sync replica has it.
//
// It is tested on kfake, franz-go's implementation of the protocol, and has not
// been run against a real Kafka.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/patrolsync/patrolsync/outbox/publish"
)

var topicPattern = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// Broker is safe for concurrent use.
type Broker struct {
	client *kgo.Client
	// producing is held for reading by each produce, and for writing by one that
	// must share its record batch with no other.
	producing sync.RWMutex
	dials     dialWatcher
}

// dialWatcher keeps the result of the client's last attempt to connect. A call that
// runs out of time while the client retries would otherwise not say why.
type dialWatcher struct{ last atomic.Pointer[error] }

func (w *dialWatcher) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	w.last.Store(&err)
}

// New returns a broker whose destinations are topics, of which it creates none.
// Seeds are the host:port of some of the cluster's brokers. It connects on first
// use, so it succeeds while they are down.
//
// The options add TLS ([kgo.DialTLSConfig]), credentials ([kgo.SASL]) and the like.
// A record over 1,000,012 bytes is refused unless [kgo.ProducerBatchMaxBytes] says
// that the topics take more.
func New(seeds []string, options ...kgo.Opt) (*Broker, error) {
	if len(seeds) == 0 {
		return nil, errors.New("kafka: the address of at least one broker is required")
	}
	b := &Broker{}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.WithHooks(&b.dials),
		// By default the client retries for as long as an outage lasts, and ignores the
		// context of a record that it has sent. These make it give up and say why, so
		// that the outbox does the waiting and nothing is sent after a lease has ended.
		kgo.AllowIdempotentProduceCancellation(),
		kgo.RecordRetries(3),
		kgo.UnknownTopicRetries(1),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.ProduceRequestTimeout(5 * time.Second),
		kgo.RequestTimeoutOverhead(5 * time.Second),
	}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	b.client = client
	return b, nil
}

// Close closes the broker's connections.
func (b *Broker) Close() { b.client.Close() }

// CheckTopic reports whether Kafka allows a topic of that name, without
// connecting. Its error is a [publish.ErrDestination].
func CheckTopic(topic string) error {
	if !topicPattern.MatchString(topic) || topic == "." || topic == ".." {
		return fmt.Errorf("%w: the topic %q is not 1 to 249 letters, digits, dots, hyphens and underscores", publish.ErrDestination, topic)
	}
	return nil
}

// Publish implements [publish.Broker].
func (b *Broker) Publish(ctx context.Context, batch publish.Batch) error {
	if err := CheckTopic(batch.Destination); err != nil {
		return fmt.Errorf("%w: %w", publish.ErrRejected, err)
	}
	// The client goes on to the next record after it has refused one as too large. So
	// where order matters, each record is acknowledged before the next is given to it.
	atOnce := max(len(batch.Messages), 1)
	if batch.OrderingKey != "" {
		atOnce = 1
	}
	for messages := range slices.Chunk(batch.Messages, atOnce) {
		if err := b.produce(ctx, batch.Destination, messages); err != nil {
			if errors.Is(err, kerr.UnknownTopicID) {
				// The topic was deleted and made again, and the client keeps its old id until told.
				b.client.PurgeTopicsFromProducing(batch.Destination)
			}
			return b.classify(batch.Destination, err)
		}
	}
	return nil
}

// produce blames a message only if Kafka refuses it alone. Kafka refuses a whole
// record batch, into which the client may have put the messages of other calls.
func (b *Broker) produce(ctx context.Context, topic string, messages []publish.Message) error {
	records := make([]*kgo.Record, len(messages))
	for i, m := range messages {
		records[i] = record(topic, m)
	}
	b.producing.RLock()
	results := b.client.ProduceSync(ctx, records...)
	b.producing.RUnlock()

	failures := make(map[*kgo.Record]error, len(results)) // The results are in the order of the replies.
	for _, result := range results {
		failures[result.Record] = result.Err
	}
	for i, m := range messages {
		err := failures[records[i]]
		if refusesRecord(err) {
			b.producing.Lock()
			err = b.client.ProduceSync(ctx, record(topic, m)).FirstErr()
			b.producing.Unlock()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func record(topic string, m publish.Message) *kgo.Record {
	// A nil value would be a tombstone, which deletes its key from a compacted topic.
	r := &kgo.Record{Topic: topic, Value: append([]byte{}, m.Body...)}
	if m.Key != "" {
		r.Key = []byte(m.Key)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Attributes)) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(m.Attributes[name])})
	}
	return r
}

// Ping checks that the cluster answers, has the topic, and lets the client see it.
func (b *Broker) Ping(ctx context.Context, topic string) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	reply, err := request.RequestWith(ctx, b.client)
	if err == nil && len(reply.Topics) > 0 {
		err = kerr.ErrorForCode(reply.Topics[0].ErrorCode)
	}
	return b.classify(topic, err)
}

func refusesRecord(err error) bool {
	return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord)
}

func (b *Broker) classify(topic string, err error) error {
	switch {
	case err == nil:
		return nil
	case refusesRecord(err):
		err = fmt.Errorf("%w: %w", publish.ErrRejected, err)
	case isAny(err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.TopicAuthorizationFailed, kerr.InvalidTopicException):
		err = fmt.Errorf("%w: %w", publish.ErrDestination, err)
	default:
		if dial := b.dials.last.Load(); dial != nil && *dial != nil {
			err = fmt.Errorf("%w (cannot connect, so check the address, TLS and credentials: %w)", err, *dial)
		}
	}
	return fmt.Errorf("the topic %s: %w", topic, err)
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}
