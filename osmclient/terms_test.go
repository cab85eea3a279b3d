package osmclient_test

import (
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
)

func TestTerms(t *testing.T) {
	london, err := time.LoadLocation("Europe/London")
	require.NoError(t, err)
	section := osmclient.Section{Terms: []osmclient.Term{
		{ID: 3, Start: "2026-09-01", End: "2026-12-18"},
		{ID: 1, Start: "2026-01-05", End: "2026-03-29"}, // ends on the day that the clocks go forward
		{ID: 4, Start: "2026-10-24", End: "2026-10-25"}, // a camp inside term 3, and the clocks go back
		{ID: 2, Start: "2026-03-29", End: "2026-07-17"},
		{ID: 5, Start: "2026-08-10", End: "2026-08-01"},
		{ID: 6},
	}}
	utc := func(at time.Time) string {
		if at.IsZero() {
			return ""
		}
		return at.UTC().Format("01-02 15:04")
	}
	for _, c := range []struct {
		now             string
		current, latest int64
		ends            string
	}{
		{"01-04 23:59", 0, 0, ""},
		{"01-05 00:00", 1, 1, "03-29 23:00"},
		{"03-29 12:00", 2, 2, "07-17 23:00"},
		{"07-17 22:59", 2, 2, "07-17 23:00"},
		{"07-17 23:00", 0, 2, ""},
		{"08-15 12:00", 0, 2, ""},
		{"08-31 23:00", 3, 3, "12-19 00:00"},
		{"10-25 23:30", 4, 4, "10-26 00:00"},
		{"10-26 00:00", 3, 3, "12-19 00:00"},
		{"12-25 00:00", 0, 4, ""},
	} {
		now, err := time.Parse("2006-01-02 15:04", "2026-"+c.now)
		require.NoError(t, err)
		for range 2 {
			slices.Reverse(section.Terms)
			current, ends, ok := section.CurrentTerm(now, london)
			require.Equal(t, []any{c.current, c.ends, c.current != 0}, []any{current.ID, utc(ends), ok}, c.now)
			latest, ok := section.LatestTerm(now, london)
			require.Equal(t, []any{c.latest, c.latest != 0}, []any{latest.ID, ok}, c.now)
		}
	}
}
