package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	require.Equal(t, `delivered {"from": "database/sql"}
delivered {"from": "bun"}
delivered {"from": "any language"}
`, out.String())
}
