package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/gcppubsub"
	"github.com/patrolsync/patrolsync/outbox/publish/redisstream"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

type broker interface {
	publish.Broker
	Ping(ctx context.Context, destination string) error
}

// target is what PUBLISH_URL names.
type target struct {
	destination string
	// connect succeeds while the broker is down.
	connect func(context.Context, *slog.Logger) (b broker, release func(), err error)
}

// parseTarget reads PUBLISH_URL. Its errors complete a sentence that starts with
// the setting's name, and never quote a password.
func parseTarget(raw string) (target, error) {
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Host == "":
	case u.Scheme == "gcppubsub":
		return pubSubTarget(u)
	case u.Scheme == "redis" || u.Scheme == "rediss":
		return redisTarget(u)
	case u.Scheme == "kafka":
		return kafkaTarget(u)
	case u.Scheme == "nats":
		return natsTarget(u)
	}
	return target{}, errors.New("must be gcppubsub://<project>/<topic>, kafka://host:port/<topic>, nats://host:port/<subject> or redis://host:port?stream=<name>")
}

func pubSubTarget(u *url.URL) (target, error) {
	project, topic := u.Host, strings.Trim(u.Path, "/")
	if names := strings.Split(topic, "/"); project == "projects" && len(names) == 3 && names[1] == "topics" {
		project, topic = names[0], names[2] // The name as Google's console shows it.
	}
	if u.User != nil || u.RawQuery != "" {
		return target{}, errors.New("must be gcppubsub://<project>/<topic>, with nothing else")
	}
	if err := gcppubsub.CheckTopic(sampleDestination(topic)); err != nil {
		return target{}, fmt.Errorf("is wrong: %w", err)
	}
	return target{destination: topic, connect: func(ctx context.Context, _ *slog.Logger) (broker, func(), error) {
		// After a long outage, gRPC would otherwise take two minutes to notice its end.
		redial := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 20 * time.Second}
		redial.Backoff.MaxDelay = 5 * time.Second
		// The client refreshes its token under this context, also while the relay stops.
		client, err := pubsub.NewClient(context.WithoutCancel(ctx), project, option.WithGRPCDialOption(grpc.WithConnectParams(redial)))
		if err != nil {
			return nil, nil, fmt.Errorf("%w (set GOOGLE_APPLICATION_CREDENTIALS, or PUBSUB_EMULATOR_HOST)", err)
		}
		return gcppubsub.New(client), func() { _ = client.Close() }, nil
	}}, nil
}

func redisTarget(u *url.URL) (target, error) {
	query := u.Query()
	stream := strings.TrimSpace(query.Get("stream"))
	if stream == "" {
		return target{}, errors.New("needs a stream, as in redis://host:port?stream=events")
	}
	maxLen, err := strconv.ParseUint(cmp.Or(query.Get("maxlen"), "0"), 10, 63)
	if err != nil {
		return target{}, errors.New("has a maxlen that is not a whole number")
	}
	options, err := cli.ParseRedisURL(u.String(), "redis://user:password@host:6379/0?stream=events")
	if err != nil {
		return target{}, err
	}
	return target{destination: stream, connect: func(context.Context, *slog.Logger) (broker, func(), error) {
		client, err := redisstream.NewClient(options)
		if err != nil {
			return nil, nil, fmt.Errorf("connect to Redis: %w (check PUBLISH_URL)", err)
		}
		return redisstream.New(client, redisstream.Config{MaxLen: int64(maxLen)}), client.Close, nil
	}}, nil
}
