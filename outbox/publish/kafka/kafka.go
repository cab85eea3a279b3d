// Package kafka is a [publish.Broker] for Apache Kafka, on the franz-go client.
//
// A record's key is the message's key, which picks the partition as the Java
// client does. Its value is the body, and its headers are the attributes. A message
// is acked once every in-sync replica has it. While one partition fails, only its
// messages wait.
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

// lookupTimeout bounds the question that tells a failing partition from an outage.
const lookupTimeout = 2 * time.Second

// Broker is safe for concurrent use.
type Broker struct {
	client *kgo.Client
	// producing is held for reading by each produce, and for writing by one that
	// must share its record batch with no other.
	producing  sync.RWMutex
	dials      dialWatcher
	partitions partitions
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
// that the topics take more. Records are compressed with snappy unless
// [kgo.ProducerBatchCompression] says otherwise.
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
	var results publish.Results
	for messages := range slices.Chunk(batch.Messages, atOnce) {
		answers := b.send(ctx, batch.Destination, messages)
		if results = append(results, answers...); answers.Err() != nil {
			break
		}
	}
	return results.Err()
}

// send produces the messages, but for those of a failing partition that another call is trying.
func (b *Broker) send(ctx context.Context, topic string, messages []publish.Message) publish.Results {
	var (
		results  = make(publish.Results, len(messages))
		records  = make([]*kgo.Record, len(messages))
		admitted = b.partitions.admit(topic)
	)
	for i, m := range messages {
		r := record(topic, m)
		if results[i] = admitted.enter(r); results[i] == nil {
			records[i] = r
		}
	}
	failures := b.produce(ctx, slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return r == nil }))
	b.explain(ctx, topic, failures, admitted)
	for i, r := range records {
		if r != nil {
			results[i] = failures[r]
		}
	}
	return results
}

// produce returns the records that failed. It blames a record only if Kafka refuses it
// alone, since Kafka refuses a whole record batch, which may hold those of other calls too.
func (b *Broker) produce(ctx context.Context, records []*kgo.Record) map[*kgo.Record]error {
	b.producing.RLock()
	results := b.client.ProduceSync(ctx, records...)
	b.producing.RUnlock()

	failures := map[*kgo.Record]error{}
	for _, result := range results {
		r, err := result.Record, result.Err
		if refusesRecord(err) {
			b.producing.Lock()
			err = b.client.ProduceSync(ctx, &kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value, Headers: r.Headers}).FirstErr()
			b.producing.Unlock()
		}
		if err != nil {
			failures[r] = err
		}
	}
	return failures
}

// explain replaces each failure with one that says what is to blame: the record, its
// partition, the topic or the cluster. The client's error does not tell a partition
// whose leader is down from a cluster that is, so it asks the cluster about the topic.
func (b *Broker) explain(ctx context.Context, topic string, failures map[*kgo.Record]error, admitted admission) {
	lookUp := sync.OnceValues(func() (int, error) {
		if err := ctx.Err(); errors.Is(err, context.Canceled) {
			return 0, err
		}
		return b.askSeveral(context.WithoutCancel(ctx), topic) // The failure may be ctx's deadline.
	})
	forgetTopic := sync.OnceFunc(func() { b.client.PurgeTopicsFromProducing(topic) })
	for r, err := range failures {
		if errors.Is(err, kerr.UnknownTopicID) {
			forgetTopic() // It was deleted and made again, and the client keeps its old id until told.
		}
		if failures[r] = b.classify(topic, err); refusesRecord(err) || refusesTopic(err) {
			continue
		}
		if count, down := lookUp(); down == nil {
			failures[r] = fmt.Errorf("partition %d of the topic %s: %w: %w", r.Partition, topic, publish.ErrDeferred, err)
			admitted.failed(r, count, failures[r])
		} else if errors.Is(down, kerr.UnknownTopicOrPartition) || refusesTopic(down) {
			failures[r] = b.classify(topic, down)
		}
	}
	if admitted.leave() {
		for r, err := range failures {
			if errors.Is(err, publish.ErrDeferred) {
				failures[r] = fmt.Errorf("%w, since every partition is failing: %w", publish.ErrDestination, err)
			}
		}
	}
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
	_, err := countPartitions(ctx, b.client, topic)
	return b.classify(topic, err)
}

// askSeveral returns the first answer to countPartitions from a few of the cluster's brokers.
// Left to itself, the client may ask only the one that is down.
func (b *Broker) askSeveral(ctx context.Context, topic string) (int, error) {
	type answer struct {
		count int
		err   error
	}
	asked, known := []kmsg.Requestor{b.client}, b.client.DiscoveredBrokers()
	for _, broker := range known[:min(len(known), 3)] {
		asked = append(asked, broker)
	}
	answers := make(chan answer, len(asked))
	for _, broker := range asked {
		go func() { // It is left to finish, since cancelling a request closes its connection.
			ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
			defer cancel()
			count, err := countPartitions(ctx, broker, topic)
			answers <- answer{count, err}
		}()
	}
	var last answer
	for range asked {
		last = <-answers
		if _, refused := errors.AsType[*kerr.Error](last.err); refused || last.err == nil {
			break
		}
	}
	return last.count, last.err
}

func countPartitions(ctx context.Context, broker kmsg.Requestor, topic string) (int, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	reply, err := request.RequestWith(ctx, broker)
	if err != nil || len(reply.Topics) == 0 {
		return 0, err
	}
	return len(reply.Topics[0].Partitions), kerr.ErrorForCode(reply.Topics[0].ErrorCode)
}

func refusesRecord(err error) bool {
	return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord)
}

func refusesTopic(err error) bool {
	return refusesCompression(err) || isAny(err, kerr.UnknownTopicID, kerr.TopicAuthorizationFailed, kerr.InvalidTopicException)
}

func refusesCompression(err error) bool {
	return isAny(err, kerr.UnsupportedCompressionType, kerr.UnsupportedForMessageFormat)
}

func (b *Broker) classify(topic string, err error) error {
	switch {
	case err == nil:
		return nil
	case refusesRecord(err):
		err = fmt.Errorf("%w: %w", publish.ErrRejected, err)
	case refusesCompression(err):
		err = fmt.Errorf("%w: try the compression none or gzip: %w", publish.ErrDestination, err)
	case refusesTopic(err), errors.Is(err, kerr.UnknownTopicOrPartition):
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
