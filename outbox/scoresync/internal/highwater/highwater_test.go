package highwater_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/highwater"
)

func TestOnlyAReadThatBeganLaterCanShowAFall(t *testing.T) {
	var marks highwater.Marks
	require.False(t, marks.Before(1).Read(map[int64]int64{7: 1}))
	slow, unfinished := marks.Before(1), marks.Before(1)
	marks.Before(1).Wrote(7, 2)
	require.False(t, slow.Read(map[int64]int64{7: 1}))
	require.False(t, marks.Before(2).Read(nil), "each group has its own keys")

	first, second := marks.Before(1), marks.Before(1)
	require.True(t, first.Read(map[int64]int64{7: 1}))
	require.False(t, second.Read(map[int64]int64{7: 1}), "one fall is reported once")
	unfinished.Wrote(7, 3)
	require.False(t, marks.Before(1).Read(map[int64]int64{7: 1}), "a write from before the fall leaves no mark")
	require.EqualValues(t, 1, marks.Generation())
}
