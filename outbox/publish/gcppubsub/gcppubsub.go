// Package gcppubsub is a [publish.Broker] for Google Cloud Pub/Sub.
//
// Google's client finds its own credentials, and uses an emulator, with none,
// when PUBSUB_EMULATOR_HOST is set. Subscribers get a key's messages in order
// only if the subscription has ordering enabled and every publisher of that key
// uses the same region.
package gcppubsub

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/patrolsync/patrolsync/outbox/publish"
)

var topicPattern = regexp.MustCompile(`^(?:projects/[^/]+/topics/)?([A-Za-z][A-Za-z0-9_.~+%-]{2,254})$`)

// Broker sends each batch as one request. It does not use the client's
// Publisher, which goes on retrying in the background after a lease has ended,
// and keeps an ordering key paused after an error.
type Broker struct{ client *pubsub.Client }

// New returns a broker whose destinations are the ids of topics in the client's
// project, or full names: projects/<project>/topics/<id>. It creates no topic.
// The caller closes the client.
func New(client *pubsub.Client) *Broker { return &Broker{client: client} }

// CheckTopic reports whether Pub/Sub allows a topic of that id or full name,
// without connecting. Its error is a [publish.ErrDestination].
func CheckTopic(topic string) error {
	if match := topicPattern.FindStringSubmatch(topic); match == nil || strings.HasPrefix(match[1], "goog") {
		return fmt.Errorf("%w: the topic %q is not 3 to 255 letters, digits and -_.~+%% that start with a letter, and not with goog",
			publish.ErrDestination, topic)
	}
	return nil
}

// Publish implements [publish.Broker].
func (b *Broker) Publish(ctx context.Context, batch publish.Batch) error {
	// Pub/Sub would call a bad name an invalid argument, as it does a bad message.
	if err := CheckTopic(batch.Destination); err != nil {
		return fmt.Errorf("%w: %w", publish.ErrRejected, err)
	}
	req := &pubsubpb.PublishRequest{Topic: b.name(batch.Destination)}
	for _, m := range batch.Messages {
		req.Messages = append(req.Messages, &pubsubpb.PubsubMessage{Data: m.Body, Attributes: m.Attributes, OrderingKey: batch.OrderingKey})
	}
	_, err := b.client.TopicAdminClient.Publish(ctx, req, noRetry())
	return classify(req.Topic, err)
}

// Ping checks that Pub/Sub answers and has the topic. It passes if the topic may
// not be looked up, since the publisher role does not allow that.
func (b *Broker) Ping(ctx context.Context, topic string) error {
	_, err := b.client.TopicAdminClient.GetTopic(ctx, &pubsubpb.GetTopicRequest{Topic: b.name(topic)}, noRetry())
	if status.Code(err) == codes.PermissionDenied {
		return nil
	}
	return classify(b.name(topic), err)
}

func (b *Broker) name(topic string) string {
	if strings.HasPrefix(topic, "projects/") {
		return topic
	}
	return "projects/" + b.client.Project() + "/topics/" + topic
}

// noRetry leaves retries to the outbox, which records why it waits.
func noRetry() gax.CallOption { return gax.WithRetry(func() gax.Retryer { return nil }) }

func classify(topic string, err error) error {
	switch status.Code(err) {
	case codes.OK:
		return nil
	case codes.InvalidArgument:
		err = fmt.Errorf("%w: %w", publish.ErrRejected, err)
	case codes.NotFound, codes.PermissionDenied, codes.FailedPrecondition:
		err = fmt.Errorf("%w: %w", publish.ErrDestination, err)
	}
	return fmt.Errorf("%s: %w", topic, err)
}
