package periodic

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheTimesOfASchedule(t *testing.T) {
	for _, c := range []struct{ name, cron, zone, from, want string }{
		{"a skipped time fires at the change", "30 1 * * *", "Europe/London", "2027-03-27T00:00:00Z", "27 01:30 GMT, 28 02:00 BST, 29 01:30 BST"},
		{"skipped times fire as one", "0,30 1,2 * * *", "Europe/London", "2027-03-28T00:00:00Z", "28 02:00 BST, 28 02:30 BST, 29 01:00 BST"},
		{"a repeated time fires once", "30 1 * * *", "Europe/London", "2027-10-30T00:00:00Z", "30 01:30 BST, 31 01:30 BST, 01 01:30 GMT"},
		{"also when it is asked for in the repeat", "30 1 * * *", "Europe/London", "2027-10-31T01:10:00Z", "01 01:30 GMT"},
		{"the time after the repeat is kept", "0 2 * * *", "Europe/London", "2027-10-31T00:00:00Z", "31 02:00 GMT"},
		{"every hour keeps its pace in spring", "30 * * * *", "Europe/London", "2027-03-28T00:00:00Z", "28 00:30 GMT, 28 02:30 BST, 28 03:30 BST"},
		{"and in autumn", "0 * * * *", "Europe/London", "2027-10-30T23:30:00Z", "31 01:00 BST, 31 01:00 GMT, 31 02:00 GMT"},
		{"a change at midnight", "@daily", "America/Havana", "2027-03-13T12:00:00Z", "14 01:00 CDT, 15 00:00 CDT"},
		{"a change of half an hour", "15 2 * * *", "Australia/Lord_Howe", "2027-10-02T00:00:00Z", "03 02:30 +11, 04 02:15 +11"},
		{"a time many changes away", "0 9 29 2 *", "Europe/London", "2027-01-01T00:00:00Z", "29 09:00 GMT, 29 09:00 GMT"},
		{"the end of a distant leap year", "0 9 2 1 *", "Europe/London", "2040-12-01T00:00:00Z", "02 09:00 GMT"},
		{"either the day or the weekday", "0 0 13 * fri", "", "2027-01-02T00:00:00Z", "08 00:00 UTC, 13 00:00 UTC, 15 00:00 UTC"},
		{"the last day", "0 0 l * *", "Europe/London", "2027-01-02T00:00:00Z", "31 00:00 GMT, 28 00:00 GMT, 31 00:00 BST, 30 00:00 BST"},
		{"the nearest working day", "0 0 15W * *", "", "2027-04-01T00:00:00Z", "15 00:00 UTC, 14 00:00 UTC, 15 00:00 UTC, 15 00:00 UTC, 16 00:00 UTC"},
		{"the second Friday", "0 0 * * fri#2", "", "2027-01-02T00:00:00Z", "08 00:00 UTC, 12 00:00 UTC"},
		{"the last Friday, or the 1st", "0 0 1 * fri#L", "", "2027-01-02T00:00:00Z", "29 00:00 UTC, 01 00:00 UTC, 26 00:00 UTC"},
		{"Sunday is 7 too", "0 0 * * 7", "", "2027-01-02T00:00:00Z", "03 00:00 UTC"},
		{"case and spaces", " 0  9\t* * MON \r\n", " Asia/Tokyo ", "2027-01-02T00:00:00Z", "04 09:00 JST"},
		{"a word in capitals", "@Weekly", "", "2027-01-02T00:00:00Z", "03 00:00 UTC"},
	} {
		s, err := parse(c.cron, c.zone)
		require.NoError(t, err, c.name)
		at, err := time.Parse(time.RFC3339, c.from)
		require.NoError(t, err)
		var got []string
		for range strings.SplitSeq(c.want, ",") {
			at = s.next(at)
			require.True(t, s.has(at), c.name)
			require.False(t, s.has(at.Add(time.Second)), c.name)
			got = append(got, at.In(s.zone).Format("02 15:04 MST"))
		}
		require.Equal(t, c.want, strings.Join(got, ", "), c.name)
	}
}
