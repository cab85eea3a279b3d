package servertest

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// program returns the path of the real program, which it builds on first use.
var program func() (string, error)

// Main is the TestMain of tests that run the real program.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "patrolsync-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	program = sync.OnceValues(func() (string, error) { return build(dir) })
	// These tests mostly wait, so more can run than there are cores. A flag still overrides it.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}

func build(dir string) (string, error) {
	path := filepath.Join(dir, "patrolsync.exe")
	args := []string{"build", "-o", path}
	// With the tests' own flags it runs under the race detector when they do, and nothing is compiled again.
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-race" || setting.Key == "-gcflags" {
				args = append(args, setting.Key+"="+setting.Value)
			}
		}
	}
	if output, err := exec.Command("go", append(args, "github.com/patrolsync/patrolsync/server/cmd/patrolsync")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the program: %w\n%s", err, output)
	}
	return path, nil
}

// Command returns a run of the real program whose whole environment is settings.
func Command(t testing.TB, settings map[string]string, args ...string) *exec.Cmd {
	t.Helper()
	require.NotNil(t, program, "TestMain must call servertest.Main")
	path, err := program()
	require.NoError(t, err)
	cmd := exec.Command(path, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"TMPDIR=" + cmd.Dir}
	for name, value := range settings {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}
