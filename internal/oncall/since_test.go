package oncall_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/internal/oncall"
)

func TestParseSince(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	for want, forms := range map[string][]string{
		"0001-01-01T00:00:00Z":   {"", " \n"},
		"2026-03-10T12:00:00Z":   {"now", "NOW\r\n", "0s"},
		"2026-03-01T00:00:00Z":   {"2026-03-01", " 2026-03-01 UTC", "9.5d", "1w 2d 12h"},
		"2026-03-10T10:30:00Z":   {"90m", "-90m", "1h30m", "1.5 Hours ago", "1 hour, 30 mins", "2026-03-10 10:30", "2026-03-10t10:30:00z", "2026-03-10T16:00+05:30"},
		"2026-03-10T10:30:00.5Z": {"2026-03-10 9:30:00.5-01", "2026-03-10 10:30:00.5 +0000 UTC"},
	} {
		for _, form := range forms {
			got, err := oncall.ParseSince(form, now)
			assert.NoError(t, err, form)
			assert.Equal(t, want, got.Format(time.RFC3339Nano), form)
		}
	}
	for _, form := range []string{"7", "-", "ago", "1 month", "01/03/2026", "2026-02-30", "2026-03-01 25:00", "2026-03-01 10:00 CET", "99999999999d", "2h soon"} {
		_, err := oncall.ParseSince(form, now)
		assert.ErrorContains(t, err, "must be a date", form)
	}
}
