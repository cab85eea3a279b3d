package archtest

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheManualStaysShort(t *testing.T) {
	var all, group int
	for _, page := range manual(t) {
		if page == root+"/docs/changelog.md" || page == root+"/docs/outbox/results.md" {
			continue
		}
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		words := len(strings.Fields(string(text)))
		all += words
		if strings.HasPrefix(page, root+"/docs/group/") {
			group += words
			require.NotRegexp(t, `\b(Go [0-9]|go (run|build|install)|Postgres|Prometheus)`, string(text), "%s is for volunteers", page)
		}
	}
	require.LessOrEqual(t, all, 22_000)
	require.Positive(t, group)
	require.Less(t, group, 4000)
}
