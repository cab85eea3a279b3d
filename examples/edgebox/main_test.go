package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	require.Equal(t, `the uplink is down
the uplink is down
the uplink is down
barn: {"reading": 21.5}
barn: {"reading": 21.7}
barn: {"reading": 22.1}
`, out.String())
}
