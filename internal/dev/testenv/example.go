package testenv

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// RedisExample runs an example with REDIS_URL set to a Redis of its own, and
// returns what it printed. Go itself runs only an example with an Output
// comment, and cannot skip one where there is no Redis.
func RedisExample(t *testing.T, example func()) string {
	t.Helper()
	t.Setenv("REDIS_URL", OwnRedis(t).URL)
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
