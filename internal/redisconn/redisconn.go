// Package redisconn makes the Redis client of a program that must ride out
// outages and failovers.
package redisconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/rueidis"
)

const dialTimeout = 2 * time.Second

// New returns a client of one server. While the server is down it returns an
// error and also a client, which connects when it can.
//
// A failover moves the address to a new primary, but leaves open connections on
// the old one, which is now a replica. So when a write is refused as READONLY, the
// client closes its connections, and later commands dial the address again.
func New(options rueidis.ClientOption) (rueidis.Client, error) {
	// Only a single client can be made while Redis is down. Retries would make each
	// command wait out its timeout meanwhile.
	options.ForceSingleClient, options.DisableRetry, options.DisableCache = true, true, true
	options.Dialer.Timeout = cmp.Or(options.Dialer.Timeout, dialTimeout)
	c := &client{dial: options.DialCtxFn, open: map[*conn]bool{}}
	if c.dial == nil {
		c.dial = dial
	}
	options.DialCtxFn = c.dialAndTrack
	var err error
	if c.Client, err = rueidis.NewClient(options); c.Client == nil {
		return nil, err
	}
	return c, err
}

func dial(ctx context.Context, address string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	if config != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, "tcp", address)
	}
	return dialer.DialContext(ctx, "tcp", address)
}

type client struct {
	rueidis.Client
	dial func(context.Context, string, *net.Dialer, *tls.Config) (net.Conn, error)

	mu   sync.Mutex
	open map[*conn]bool
}

func (c *client) Do(ctx context.Context, command rueidis.Completed) rueidis.RedisResult {
	reply := c.Client.Do(ctx, command)
	if fromReplica(reply) {
		c.disconnect()
	}
	return reply
}

func (c *client) DoMulti(ctx context.Context, commands ...rueidis.Completed) []rueidis.RedisResult {
	replies := c.Client.DoMulti(ctx, commands...)
	if slices.ContainsFunc(replies, fromReplica) {
		c.disconnect()
	}
	return replies
}

// fromReplica looks anywhere in the error, since that of a script quotes the refusal.
func fromReplica(reply rueidis.RedisResult) bool {
	refusal, ok := rueidis.IsRedisErr(reply.Error())
	return ok && strings.Contains(refusal.Error(), "READONLY")
}

func (c *client) dialAndTrack(ctx context.Context, address string, dialer *net.Dialer, config *tls.Config) (net.Conn, error) {
	dialled, err := c.dial(ctx, address, dialer, config)
	if err != nil {
		return nil, err
	}
	tracked := &conn{Conn: dialled, owner: c}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[tracked] = true
	return tracked, nil
}

func (c *client) disconnect() {
	c.mu.Lock()
	open := slices.Collect(maps.Keys(c.open))
	c.mu.Unlock()
	for _, conn := range open {
		_ = conn.Close() // The client learns of it from its next read or write.
	}
}

// conn leaves its owner's list when it is closed.
type conn struct {
	net.Conn
	owner *client
}

func (c *conn) Close() error {
	c.owner.mu.Lock()
	delete(c.owner.open, c)
	c.owner.mu.Unlock()
	return c.Conn.Close()
}
