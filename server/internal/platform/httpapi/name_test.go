package httpapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANameHasSomethingToSee(t *testing.T) {
	for _, name := range []string{"7", "?", "狼", "❤\ufe0f", "👩\u200d🚀", "\u200fנמרים", "Cafe\u0301"} {
		got, err := Name("name", " "+name+"\r\n")
		require.NoError(t, err)
		assert.Equal(t, name, got)
	}
	// What is left of an emoji or of pasted text once the rest has been deleted.
	for _, blank := range []string{"", "\u00a0", "\u200b", "\ufe0f", "\u200d \ufeff", "\u202a\u202c", "\u3164"} {
		_, err := Name("name", blank)
		assert.ErrorContains(t, err, "1 to 60 characters", "%+q", blank)
	}
}
