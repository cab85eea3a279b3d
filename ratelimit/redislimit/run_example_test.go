package redislimit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

func TestExample(t *testing.T) {
	require.Equal(t, "999 of 1000 <nil>\n", testenv.RedisExample(t, Example))
}
