package testenv

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/services"
)

// OwnNATS starts a NATS server with JetStream, which the test may stop and
// restart. Args are added to its command line.
func OwnNATS(tb testing.TB, args ...string) *services.Server {
	tb.Helper()
	return own(tb, "nats-server", services.NATSInstalled(), services.StartNATS, args...)
}

// OwnNATSCluster starts three NATS servers of one of [services.NATSVersions].
func OwnNATSCluster(tb testing.TB, version string) []*services.Server {
	tb.Helper()
	if !services.NATSVersionInstalled(version) {
		Missing(tb, "nats-server "+version)
	}
	servers, err := services.StartNATSCluster(tb.Context(), tb.Output(), version)
	for _, server := range servers {
		tb.Cleanup(func() { require.NoError(tb, server.Close()) })
	}
	require.NoError(tb, err)
	return servers
}

// NATSExample is [RedisExample] with NATS_URL set to a NATS server of its own.
func NATSExample(t *testing.T, example func()) string {
	t.Helper()
	t.Setenv("NATS_URL", OwnNATS(t).URL)
	return printed(t, example)
}
