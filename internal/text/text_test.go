package text_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/text"
)

func TestClean(t *testing.T) {
	require.Equal(t, "a\uFFFDb\uFFFD", text.Clean("a\x00b\xff", 100))
	require.Equal(t, "D", text.Clean("Dŵr", 2))
	require.Equal(t, "Dŵ", text.Clean("Dŵr", 3))
}

func TestStorable(t *testing.T) {
	require.True(t, text.Storable("Owl’s"))
	require.False(t, text.Storable("a\x00"))
	require.False(t, text.Storable("\xff"))
}
