package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	require.Equal(t, `order 43 refused: true
order for 1250 from apiary (duplicate: false)
order for 1250 from apiary (duplicate: true)
sales: 1250
`, out.String())
}
