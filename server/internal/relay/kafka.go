package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/patrolsync/patrolsync/outbox/publish/kafka"
)

func kafkaTarget(u *url.URL) (target, error) {
	b, err := parseBrokerURL(u, "9092", "sasl", "compression", "max_message_bytes")
	if err != nil {
		return target{}, err
	}
	if b.destination == "" {
		return target{}, errors.New("needs a topic, as in kafka://host:9092/orders")
	} else if err := kafka.CheckTopic(sampleDestination(b.destination)); err != nil {
		return target{}, fmt.Errorf("is wrong: %w", err)
	}
	options := []kgo.Opt{kgo.ClientID("outbox-relay")}
	if b.tls != nil {
		options = append(options, kgo.DialTLSConfig(b.tls))
	}
	if u.User != nil || b.query.Has("sasl") {
		mechanism, err := saslMechanism(b.query.Get("sasl"), u.User)
		if err != nil {
			return target{}, err
		}
		options = append(options, kgo.SASL(mechanism))
	}
	if b.query.Has("compression") {
		codec, ok := map[string]kgo.CompressionCodec{
			"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
			"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		}[strings.ToLower(strings.TrimSpace(b.query.Get("compression")))]
		if !ok {
			return target{}, errors.New("has a compression that is not none, gzip, snappy, lz4 or zstd")
		}
		options = append(options, kgo.ProducerBatchCompression(codec))
	}
	if b.query.Has("max_message_bytes") {
		size, err := strconv.ParseInt(b.query.Get("max_message_bytes"), 10, 32)
		if err != nil || size < 1024 || size > 100<<20 {
			return target{}, errors.New("has a max_message_bytes that is not a number from 1024 to 104857600")
		}
		options = append(options, kgo.ProducerBatchMaxBytes(int32(size)))
	}
	return target{destination: b.destination, connect: func(context.Context, *slog.Logger) (broker, func(), error) {
		client, err := kafka.New(b.hosts, options...)
		if err != nil {
			return nil, nil, fmt.Errorf("%w (check PUBLISH_URL)", err)
		}
		return client, client.Close, nil
	}}, nil
}

func saslMechanism(name string, user *url.Userinfo) (sasl.Mechanism, error) {
	password, _ := user.Password()
	if user.Username() == "" || password == "" {
		return nil, errors.New("needs both a user and a password, as in kafka://user:password@host:9092/orders?tls=true")
	}
	switch strings.ToLower(name) {
	case "", "plain":
		return plain.Auth{User: user.Username(), Pass: password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: user.Username(), Pass: password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: user.Username(), Pass: password}.AsSha512Mechanism(), nil
	}
	return nil, errors.New("has a sasl that is none of plain, scram-sha-256 and scram-sha-512")
}
