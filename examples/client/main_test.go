package main

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAgainstTheRealServer(t *testing.T) {
	program := filepath.Join(t.TempDir(), "patrolsync.exe")
	output, err := exec.Command("go", "build", "-o", program, "../../server/cmd/patrolsync").CombinedOutput()
	require.NoError(t, err, string(output))

	demo := exec.CommandContext(t.Context(), program, "demo", "--port=0", "--osm-port=0", "--ops-port=0")
	demo.Env = []string{"TMPDIR=" + t.TempDir()}
	printed, err := demo.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, demo.Start())
	t.Cleanup(func() { _ = demo.Wait() }) // The context has killed it.
	lines := bufio.NewScanner(printed)
	find := func(pattern string) string {
		for lines.Scan() {
			if found := regexp.MustCompile(pattern).FindString(lines.Text()); found != "" {
				return found
			}
		}
		require.FailNow(t, "the demo printed nothing like "+pattern)
		return ""
	}
	server, signIn := find(`http://localhost:\d+`), find(`http://\S+/sign-in/\d+`)

	var before, after strings.Builder
	require.NoError(t, run(t.Context(), server, signIn, &before))
	require.NoError(t, run(t.Context(), server, signIn, &after))
	require.Contains(t, before.String(), "accepted (replay: false)\naccepted (replay: true)\nEagles 5\n")
	require.Contains(t, after.String(), "Eagles 10\n")
}
