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
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/internal/redisconn"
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
	// transacts is set once Redis has allowed the client a transaction.
	transacts atomic.Bool
}

// NewClient returns a client of one Redis server that suits a [Broker]. Unlike
// [rueidis.NewClient] it succeeds while the server is down, and it connects anew
// when a failover has left its connection on a replica.
func NewClient(options rueidis.ClientOption) (rueidis.Client, error) {
	client, err := redisconn.New(options)
	if client == nil {
		return nil, err
	}
	return client, nil
}

// New returns a broker whose destinations are the keys of streams, which Redis
// creates on first use. The client's user needs the rights +xadd, +multi and
// +exec. The caller closes the client.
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
	// Redis runs the commands that follow a MULTI even if it has refused the MULTI.
	if !b.transacts.Load() {
		if err := b.rehearse(ctx, batch.Destination); err != nil {
			return err
		}
	}
	var adds rueidis.Commands
	for _, m := range batch.Messages {
		add := b.client.B().Arbitrary("XADD").Keys(batch.Destination).Args(b.trim...).Args("*", "payload", string(m.Body))
		for _, name := range slices.Sorted(maps.Keys(m.Attributes)) {
			if name != "payload" {
				add = add.Args(name, m.Attributes[name])
			}
		}
		adds = append(adds, add.Build())
	}
	replies := b.transact(ctx, adds...)
	if replies[0].Error() != nil && !slices.ContainsFunc(replies[1:len(replies)-1], failed) {
		return nil // The right to MULTI was withdrawn just now, and every add ran without it.
	}
	return explain(batch.Destination, firstError(replies))
}

// Ping checks that Redis would let the client add to the stream, and that the
// key is a stream or is free to become one.
func (b *Broker) Ping(ctx context.Context, stream string) error {
	if err := b.rehearse(ctx, stream); err != nil {
		return err
	}
	kind, err := b.client.Do(ctx, b.client.B().Type().Key(stream).Build()).ToString()
	if refusedWith(err, "NOPERM") {
		return nil // A user that may only add is not allowed to ask.
	}
	if err == nil && kind != "stream" && kind != "none" {
		return fmt.Errorf("%w: the key %s holds a %s", publish.ErrDestination, stream, kind)
	}
	return err
}

// rehearse runs a transaction that needs the same rights as a real one, and a
// server that takes writes, but that changes nothing: no entry may have the id 0-0.
func (b *Broker) rehearse(ctx context.Context, stream string) error {
	err := firstError(b.transact(ctx, b.client.B().Arbitrary("XADD").Keys(stream).Args("0-0", "payload", "").Build()))
	if refusedWith(err, "greater than 0-0") {
		return nil
	}
	return explain(stream, err)
}

func (b *Broker) transact(ctx context.Context, commands ...rueidis.Completed) []rueidis.RedisResult {
	commands = slices.Concat(rueidis.Commands{b.client.B().Multi().Build()}, commands, rueidis.Commands{b.client.B().Exec().Build()})
	replies := b.client.DoMulti(ctx, commands...)
	b.transacts.Store(replies[0].Error() == nil)
	return replies
}

func failed(reply rueidis.RedisResult) bool { return reply.Error() != nil }

// firstError looks at the replies to a transaction, and then inside that of its EXEC.
func firstError(replies []rueidis.RedisResult) error {
	if i := slices.IndexFunc(replies, failed); i >= 0 {
		return replies[i].Error()
	}
	added, err := replies[len(replies)-1].ToArray()
	for _, reply := range added {
		if err := reply.Error(); err != nil {
			return err
		}
	}
	return err
}

func explain(stream string, err error) error {
	switch {
	case err == nil:
		return nil
	case refusedWith(err, "NOPERM"):
		err = fmt.Errorf("%w: the Redis user needs +xadd, +multi and +exec, and the stream among its keys: %w", publish.ErrDestination, err)
	case refusedWith(err, "WRONGTYPE"):
		err = fmt.Errorf("%w: %w", publish.ErrDestination, err)
	}
	return fmt.Errorf("add to the stream %s: %w", stream, err)
}

func refusedWith(err error, words string) bool {
	refusal, ok := rueidis.IsRedisErr(err)
	return ok && strings.Contains(refusal.Error(), words)
}
