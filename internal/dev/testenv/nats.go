package testenv

import (
	"testing"

	"github.com/patrolsync/patrolsync/internal/dev/services"
)

// OwnNATS starts a NATS server with JetStream, which the test may stop and
// restart. Args are added to its command line.
func OwnNATS(tb testing.TB, args ...string) *services.Server {
	tb.Helper()
	return own(tb, "nats-server", services.NATSInstalled(), services.StartNATS, args...)
}

// NATSExample is [RedisExample] with NATS_URL set to a NATS server of its own.
func NATSExample(t *testing.T, example func()) string {
	t.Helper()
	t.Setenv("NATS_URL", OwnNATS(t).URL)
	return printed(t, example)
}
