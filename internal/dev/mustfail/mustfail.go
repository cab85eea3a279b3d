// Package mustfail shows that a conformance suite fails on a backend that is
// wrong on purpose. A failed test cannot be made to pass again, so the suite
// runs in a copy of the test's process.
package mustfail

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const inChild = "PATROLSYNC_MUST_FAIL"

// Run adds a parallel subtest called fault. It passes only if suite fails in
// its case called caughtBy.
func Run(t *testing.T, fault, caughtBy string, suite func(*testing.T)) {
	t.Helper()
	t.Run(fault, func(t *testing.T) {
		if os.Getenv(inChild) != "" {
			suite(t)
			return
		}
		t.Parallel()
		name := t.Name() + "/" + strings.ReplaceAll(caughtBy, " ", "_")
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+pattern)
		child.Env = append(os.Environ(), inChild+"=1")
		output, err := child.CombinedOutput()
		require.Error(t, err, "the suite passed a wrong backend:\n%s", output)
		require.Contains(t, string(output), "--- FAIL: "+name+" ")
		require.NotContains(t, string(output), "panic:")
	})
}
