package rediscache_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

func TestExample(t *testing.T) {
	require.Equal(t, "from the store: false <nil>\nfrom the store: true <nil>\n", testenv.RedisExample(t, Example))
}
