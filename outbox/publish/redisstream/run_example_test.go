package redisstream_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

func TestExample(t *testing.T) {
	require.Equal(t, "1 entry with the payload 42\n", testenv.RedisExample(t, Example))
}
