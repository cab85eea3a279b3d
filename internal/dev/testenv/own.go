package testenv

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/services"
)

// OwnPostgres starts a Postgres that the test may stop, crash and restart.
// Each of settings is name=value.
func OwnPostgres(tb testing.TB, settings ...string) *services.Server {
	tb.Helper()
	return own(tb, "the Postgres server's programs", services.PostgresInstalled(), services.StartPostgres, settings...)
}

// OwnRedis starts a Redis that the test may stop, flush and restart.
func OwnRedis(tb testing.TB) *services.Server {
	tb.Helper()
	return own(tb, "redis-server", services.RedisInstalled(), services.StartRedis)
}

// own installs nothing: that is for `make test` to do, where it can be seen.
func own(tb testing.TB, what string, installed bool, start func(context.Context, io.Writer, ...string) (*services.Server, error), settings ...string) *services.Server {
	tb.Helper()
	if !installed {
		Missing(tb, what)
	}
	server, err := start(tb.Context(), tb.Output(), settings...)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, server.Close()) })
	return server
}
