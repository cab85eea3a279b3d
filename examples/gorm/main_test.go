package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	require.Equal(t, `first order: <nil>
second order: over the buyer's limit
enqueued {"cents": 1250}
`, out.String())
}
