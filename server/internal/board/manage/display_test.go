package manage

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

func TestANightRunsFromFourToFourOnTheLocalClock(t *testing.T) {
	london, err := time.LoadLocation("Europe/London")
	require.NoError(t, err)
	for now, want := range map[string][2]string{
		"2026-07-09T18:30:00Z": {"2026-07-09T03:00:00Z", "2026-07-10T03:00:00Z"},
		"2026-07-09T23:30:00Z": {"2026-07-09T03:00:00Z", "2026-07-10T03:00:00Z"},
		"2026-07-10T03:00:00Z": {"2026-07-10T03:00:00Z", "2026-07-11T03:00:00Z"},
		"2026-01-01T03:59:59Z": {"2025-12-31T04:00:00Z", "2026-01-01T04:00:00Z"},
		// The clocks change in these two nights.
		"2026-03-28T20:00:00Z": {"2026-03-28T04:00:00Z", "2026-03-29T03:00:00Z"},
		"2026-10-25T01:30:00Z": {"2026-10-24T03:00:00Z", "2026-10-25T04:00:00Z"},
	} {
		at, err := time.Parse(time.RFC3339, now)
		require.NoError(t, err)
		var d scores.Display
		DisplayChange{Tonight: new(true), Hidden: new(true)}.apply(&d, "Scouts", at.In(london))
		assert.Equal(t, want, [2]string{board.Morning(at.In(london), 0).UTC().Format(time.RFC3339), d.TonightUntil.Format(time.RFC3339)}, now)
		assert.Equal(t, d.TonightUntil, d.Hiding.Until)
	}
}
