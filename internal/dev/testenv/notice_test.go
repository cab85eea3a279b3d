package testenv_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

// TestMain tells whoever runs a plain `go test ./...` what it skips.
func TestMain(m *testing.M) {
	m.Run()
	if text := notice(os.Getenv); text != "" {
		out := visibleOutput()
		_, _ = out.WriteString(text)
	}
}

func notice(getenv func(string) string) string {
	var skipped []string
	for _, part := range [][2]string{{"Postgres", "TEST_DATABASE_URL"}, {"Redis", "TEST_REDIS_URL"}} {
		if getenv(part[1]) == "" {
			skipped = append(skipped, fmt.Sprintf("%s (%s is not set)", part[0], part[1]))
		}
	}
	if len(skipped) == 0 {
		return ""
	}
	return "SKIPPED: the tests on " + strings.Join(skipped, " and on ") + ". `make test` runs them; -v lists them.\n"
}

// visibleOutput gets past the go command, which hides what a passing package
// prints: it is that command's own standard error, or else the terminal.
func visibleOutput() *os.File {
	for _, path := range []string{fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), "/dev/tty"} {
		// Not a regular file, where the go command would write over the notice.
		if info, err := os.Stat(path); err != nil || info.Mode()&(os.ModeNamedPipe|os.ModeCharDevice) == 0 {
			continue
		}
		if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			return file
		}
	}
	return os.Stderr
}

func TestNoticeNamesWhatIsSkipped(t *testing.T) {
	// A cached result would print no notice. The cache's key covers this
	// directory, which every run of the go command changes.
	t.Chdir(os.TempDir())

	env := map[string]string{"TEST_DATABASE_URL": "set"}
	getenv := func(name string) string { return env[name] }
	require.Contains(t, notice(getenv), "the tests on Redis (TEST_REDIS_URL is not set).")
	env["TEST_REDIS_URL"] = "set"
	require.Empty(t, notice(getenv))
}

func TestDatabasesAreSeparate(t *testing.T) {
	for range 2 {
		testenv.EachDatabase(t, func(t *testing.T, url string) {
			_, err := testenv.Open(t, url).Exec("CREATE TABLE mine (n integer)")
			require.NoError(t, err)
		})
	}
}
