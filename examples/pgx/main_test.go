package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), testenv.PostgresURL(t), &out))
	require.Equal(t, `delivered {"from": "pgx"}
`, out.String())
}
