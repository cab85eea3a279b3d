package redislock_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

func TestExample(t *testing.T) {
	require.Equal(t, "the lock is held\n", testenv.RedisExample(t, Example))
}
