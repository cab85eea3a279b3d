package redisconn_test

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/redisconn"
)

func TestWritesResumeAfterAFailover(t *testing.T) {
	script := rueidis.NewLuaScript(`return redis.call('SET', KEYS[1], '1')`)
	for name, write := range map[string]func(context.Context, rueidis.Client) error{
		"command": func(ctx context.Context, c rueidis.Client) error {
			return c.Do(ctx, c.B().Set().Key("k").Value("1").Build()).Error()
		},
		"pipeline": func(ctx context.Context, c rueidis.Client) error {
			return c.DoMulti(ctx, c.B().Get().Key("k").Build(), c.B().Set().Key("k").Value("1").Build())[1].Error()
		},
		"script": func(ctx context.Context, c rueidis.Client) error {
			return script.Exec(ctx, c, []string{"k"}, nil).Error()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, options := t.Context(), rueidis.MustParseURL(testenv.OwnRedis(t).URL)
			promoted := rueidis.MustParseURL(testenv.OwnRedis(t).URL).InitAddress[0]
			var failedOver atomic.Bool
			options.DialCtxFn = func(ctx context.Context, address string, dialer *net.Dialer, _ *tls.Config) (net.Conn, error) {
				if failedOver.Load() {
					address = promoted
				}
				return dialer.DialContext(ctx, "tcp", address)
			}
			client, err := redisconn.New(options)
			require.NoError(t, err)
			defer client.Close()
			for range 50 { // Enough to open each of the client's connections.
				require.NoError(t, write(ctx, client))
			}

			host, port, err := net.SplitHostPort(promoted)
			require.NoError(t, err)
			require.NoError(t, client.Do(ctx, client.B().Arbitrary("REPLICAOF", host, port).Build()).Error())
			failedOver.Store(true)
			require.ErrorContains(t, write(ctx, client), "READONLY")
			failures := 0
			for range 50 {
				if write(ctx, client) != nil {
					failures++
				}
			}
			require.LessOrEqual(t, failures, 4, "at most one for each connection that was closed")
		})
	}
}

func TestAClientIsMadeWhileRedisIsDown(t *testing.T) {
	redis := testenv.OwnRedis(t)
	redis.Stop()
	client, err := redisconn.New(rueidis.MustParseURL(redis.URL))
	require.Error(t, err)
	defer client.Close()
	require.NoError(t, redis.Start(t.Context()))
	require.NoError(t, client.Do(t.Context(), client.B().Ping().Build()).Error())
}
