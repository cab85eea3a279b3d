package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(t.Context(), &out))
		require.Equal(t, "Eagles +5: applied (replay: false)\nEagles +5: applied (replay: true)\nOSM shows 37 after 1 write\n", out.String())
	})
}
