// Package redisstream is a [publish.Broker] for Redis Streams.
//
// An entry has the field "payload", which is the body, and one for each
// attribute. A message is acked once Redis has it in memory, so it is as safe as
// that server's persistence and replication make it.
package redisstream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/outbox/publish"
)

// Config sets up a [Broker]. Its zero value works.
type Config struct {
	// MaxLen trims each stream to about this many entries, read or not. The
	// default, 0, never trims.
	MaxLen int64
}

// Broker is safe for concurrent use.
type Broker struct {
	client rueidis.Client
	trim   []string
}

// New returns a broker whose destinations are the keys of streams, which Redis
// creates on first use. The caller closes the client.
func New(client rueidis.Client, cfg Config) *Broker {
	b := &Broker{client: client}
	if cfg.MaxLen > 0 {
		b.trim = []string{"MAXLEN", "~", strconv.FormatInt(cfg.MaxLen, 10)}
	}
	return b
}

// Publish implements [publish.Broker]. It uses a transaction, so that a Redis
// short of memory cannot take a later message and refuse an earlier one.
func (b *Broker) Publish(ctx context.Context, batch publish.Batch) error {
	commands := rueidis.Commands{b.client.B().Multi().Build()}
	for _, m := range batch.Messages {
		add := b.client.B().Arbitrary("XADD").Keys(batch.Destination).Args(b.trim...).Args("*", "payload", string(m.Body))
		for _, name := range slices.Sorted(maps.Keys(m.Attributes)) {
			if name != "payload" {
				add = add.Args(name, m.Attributes[name])
			}
		}
		commands = append(commands, add.Build())
	}
	err := firstError(b.client.DoMulti(ctx, append(commands, b.client.B().Exec().Build())...))
	if err == nil {
		return nil
	}
	if refusal, ok := rueidis.IsRedisErr(err); ok {
		if code, _, _ := strings.Cut(refusal.Error(), " "); code == "WRONGTYPE" || code == "NOPERM" {
			err = fmt.Errorf("%w: %w", publish.ErrDestination, err)
		}
	}
	return fmt.Errorf("add to the stream %s: %w", batch.Destination, err)
}

// firstError looks at the replies to a transaction, and then inside that of its EXEC.
func firstError(replies []rueidis.RedisResult) error {
	for _, reply := range replies {
		if err := reply.Error(); err != nil {
			return err
		}
	}
	added, err := replies[len(replies)-1].ToArray()
	for _, reply := range added {
		if err := reply.Error(); err != nil {
			return err
		}
	}
	return err
}

// Ping checks that Redis answers, and that the key is a stream or is free to become one.
func (b *Broker) Ping(ctx context.Context, stream string) error {
	kind, err := b.client.Do(ctx, b.client.B().Type().Key(stream).Build()).ToString()
	if refusal, ok := rueidis.IsRedisErr(err); ok && strings.HasPrefix(refusal.Error(), "NOPERM") {
		return nil // A user that may only add is not allowed to ask.
	}
	if err == nil && kind != "stream" && kind != "none" {
		return fmt.Errorf("%w: the key %s holds a %s", publish.ErrDestination, stream, kind)
	}
	return err
}
