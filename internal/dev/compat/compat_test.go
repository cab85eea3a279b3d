package compat

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyTheUnreleasedPartOfTheChangelogExcusesABreak(t *testing.T) {
	for fact, name := range map[string]string{
		"backup": "backup", "backup --data-dir": "--data-dir", "backup DATA_DIR": "DATA_DIR", "boards_online is a gauge": "boards_online",
		"board_requests_total has the label result": "board_requests_total", "/ws/device timer-pause has nowMs, a float64": "timer-pause",
	} {
		require.Empty(t, broken(fact+"\r\n", []string{fact}, ""))
		require.Empty(t, broken(fact, nil, "# Changelog\n## Unreleased\n`"+name+"` is gone."))
		require.Equal(t, []string{fact}, broken(fact, nil, "# Changelog\n## Unreleased\n`"+name+"s`\n## Second release\n`"+name+"`"))
	}
	const checksum = "0001_boards.sql c71d04"
	require.NotEmpty(t, broken(checksum, nil, "# Changelog\n## Unreleased\n`0001_boards.sql` `c71d04` `"+checksum+"`"))
}
