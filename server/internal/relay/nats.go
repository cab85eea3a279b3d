package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/patrolsync/patrolsync/outbox/publish/jetstream"
)

func natsTarget(u *url.URL) (target, error) {
	b, err := parseBrokerURL(u, "4222", "creds")
	if err != nil {
		return target{}, err
	}
	if b.destination == "" {
		return target{}, errors.New("needs a subject, as in nats://host:4222/shop.orders")
	} else if err := jetstream.CheckSubject(sampleDestination(b.destination)); err != nil {
		return target{}, fmt.Errorf("is wrong: %w", err)
	}
	options := []nats.Option{nats.Name("outbox-relay")}
	if b.tls != nil {
		options = append(options, nats.Secure(b.tls))
	}
	if password, ok := u.User.Password(); ok {
		options = append(options, nats.UserInfo(u.User.Username(), password))
	} else if u.User != nil {
		options = append(options, nats.Token(u.User.Username()))
	}
	if b.query.Has("creds") {
		options = append(options, nats.UserCredentials(b.query.Get("creds")))
	}
	return target{destination: b.destination, connect: func(ctx context.Context, log *slog.Logger) (broker, func(), error) {
		// The client would otherwise write these to standard error, outside the log's format.
		toLog := nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			log.DebugContext(ctx, "NATS reported an error", "component", "publish", "event", "broker_error", "error", err)
		})
		client, err := jetstream.Connect("nats://"+strings.Join(b.hosts, ",nats://"), append(options, toLog)...)
		if err != nil {
			return nil, nil, fmt.Errorf("%w (check PUBLISH_URL)", err)
		}
		return client, client.Close, nil
	}}, nil
}
