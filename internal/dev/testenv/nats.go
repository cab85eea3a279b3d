package testenv

import (
	"os"
	"path/filepath"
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

// NATSExample is [RedisExample] with NATS_URL set to a NATS server of its own.
func NATSExample(t *testing.T, example func()) string {
	t.Helper()
	t.Setenv("NATS_URL", OwnNATS(t).URL)
	return printed(t, example)
}

// printed runs an example, and returns what it wrote to standard output.
func printed(t *testing.T, example func()) string {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	defer out.Close()
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = out
	example()
	text, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	return string(text)
}
