//go:build unix

package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// start runs a container's start-up script, with a stand-in for the program that it ends by running.
func start(t *testing.T, script, program, setting string) (output string, err error) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\necho \"started $1 $PUBLIC_URL\""), 0o700))
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), setting}
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

func read(t *testing.T, name string) string {
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(content)
}

func TestCaddyGetsThePublicURLWithNoSlashAtItsEnd(t *testing.T) {
	assert.Contains(t, read(t, "compose.yaml"), "command: [sh, /etc/caddy/caddy.sh]")
	for _, end := range []string{"", "/", "// ", "/\r"} {
		output, err := start(t, read(t, "caddy.sh"), "caddy", "PUBLIC_URL=https://scores.example.org"+end)
		require.NoError(t, err)
		assert.Equal(t, "started run https://scores.example.org\n", output)
	}
}

func TestAPodRefusesToStartWithoutPostgres(t *testing.T) {
	script := regexp.MustCompile(`(?s)case .* esac`).FindString(read(t, "kubernetes/patrolsync.yaml"))
	for _, setting := range []string{"OTHER=", "DATABASE_URL=", "DATABASE_URL=sqlite:/data/db"} {
		output, err := start(t, script, "patrolsync", setting)
		require.Error(t, err, setting)
		assert.Contains(t, output, "DATABASE_URL=postgres://")
	}
	for _, scheme := range []string{"postgres", "postgresql"} {
		output, err := start(t, script, "patrolsync", "DATABASE_URL="+scheme+"://db/patrolsync")
		require.NoError(t, err)
		assert.Contains(t, output, "started serve")
	}
}
