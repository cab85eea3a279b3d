package scoresync

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "1", "0", "-1", "+7", "9223372036854775808", "1 OR 1=1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		seq, err := parseCursor(cursor)
		if err != nil {
			var invalid *InvalidError
			require.ErrorAs(t, err, &invalid)
			return
		}
		require.Equal(t, cursor == "", seq == 0, "only the empty cursor starts from the top")
		if cursor != "" {
			again, err := parseCursor(strconv.FormatInt(seq, 10))
			require.NoError(t, err)
			require.Equal(t, seq, again)
		}
	})
}

func TestUndoNoteFitsTheLimit(t *testing.T) {
	require.Equal(t, "Undo of -3", undoNote(-3, ""))
	note := undoNote(1000, strings.Repeat("ŵ", MaxNoteLength))
	require.Len(t, []rune(note), MaxNoteLength)
	require.True(t, strings.HasPrefix(note, "Undo of +1000 · ŵ") && strings.HasSuffix(note, "ŵ"))
}
