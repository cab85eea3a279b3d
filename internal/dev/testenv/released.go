package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// firstRelease is the commit whose programs must keep working beside this build's.
const firstRelease = "c9cf25a"

// building makes the tests of one package share a build.
var building sync.Mutex

// Released returns the path of the first release's "patrolsync" or "outbox-relay".
// The first call builds it from the git history, and keeps it in .tools.
func Released(tb testing.TB, program string) string {
	tb.Helper()
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	if err != nil || exec.Command("git", "cat-file", "-e", firstRelease).Run() != nil {
		Missing(tb, "a git clone that has the commit "+firstRelease)
	}
	checkout := strings.TrimSpace(string(root))
	path := filepath.Join(checkout, ".tools", "release-"+firstRelease, program)

	building.Lock()
	defer building.Unlock()
	if _, err := os.Stat(path); err != nil {
		require.NoError(tb, buildRelease(checkout, path))
	}
	return path
}

// buildRelease gives the program its name last, since another package's tests
// may be building or running it too.
func buildRelease(checkout, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	source, err := os.MkdirTemp(filepath.Dir(path), "source-")
	if err != nil {
		return err
	}
	for _, step := range [][]string{
		{"git", "-C", checkout, "archive", "-o", filepath.Join(source, "source.tar"), firstRelease},
		{"tar", "-xf", "source.tar"},
		{"go", "build", "-buildvcs=false", "-o", "program", "./server/cmd/" + filepath.Base(path)},
	} {
		cmd := exec.Command(step[0], step[1:]...)
		cmd.Dir = source
		if output, err := cmd.CombinedOutput(); err != nil {
			return errors.Join(fmt.Errorf("%s: %w\n%s", cmd, err, output), os.RemoveAll(source))
		}
	}
	return errors.Join(os.Rename(filepath.Join(source, "program"), path), os.RemoveAll(source))
}
