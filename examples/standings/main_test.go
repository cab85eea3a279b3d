package main

import (
	"bufio"
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// TestMain lets the tests run main in processes of its own.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_STANDINGS") != "" {
		main()
		return
	}
	m.Run()
}

const table = "   12  Red Six\n    0  Blue Six\n    ?  Green Six\n"

// setUp returns a fake, and a function that prepares a run against it.
func setUp(t *testing.T, settings ...string) (*osmtest.Fake, func() *exec.Cmd) {
	t.Parallel()
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	fake.SetTotal(osmtest.Cubs, osmtest.RedSix, 12)
	fake.SetPatrol(osmtest.Cubs, osmclient.Patrol{ID: osmtest.GreenSix, Name: "Green Six", Members: 1, PointsUnreadable: true})
	fake.SetPatrol(osmtest.Cubs, osmclient.Patrol{ID: 604, Name: "Empty Six"})
	server, dir := httptest.NewServer(fake), t.TempDir()
	t.Cleanup(server.Close)
	program, err := os.Executable()
	require.NoError(t, err)
	return fake, func() *exec.Cmd {
		run := exec.CommandContext(t.Context(), program, "cubs")
		run.Dir, run.Stdout = dir, &strings.Builder{}
		run.Env = append([]string{
			"RUN_STANDINGS=1", "OSM_BASE_URL=" + server.URL, "OSM_CLIENT_ID=" + osmtest.ClientID, "OSM_CLIENT_SECRET=" + osmtest.ClientSecret,
		}, settings...)
		return run
	}
}

func requireTable(t *testing.T, run *exec.Cmd) {
	t.Helper()
	require.NoError(t, run.Wait())
	require.Equal(t, table, fmt.Sprint(run.Stdout))
}

func TestAsTheOwner(t *testing.T) {
	_, prepare := setUp(t)
	run := prepare()
	require.NoError(t, run.Start())
	requireTable(t, run)
}

func TestProcessesAtOnceSpendARefreshTokenOnce(t *testing.T) {
	fake, prepare := setUp(t, "OSM_REDIRECT_URL=https://example.invalid/callback")
	first := prepare()
	keyboard, err := first.StdinPipe()
	require.NoError(t, err)
	screen, err := first.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, first.Start())
	for lines := bufio.NewScanner(screen); lines.Scan(); {
		if strings.Contains(lines.Text(), "/oauth/authorize") {
			back, err := fake.Authorize(strings.TrimSpace(lines.Text()), osmtest.Leader)
			require.NoError(t, err)
			fmt.Fprintln(keyboard, back)
		}
	}
	requireTable(t, first)

	fake.ExpireTokens(osmtest.Leader)
	fake.ResetCalls()
	// The refresh is held until every process has found the old token dead.
	runs := []*exec.Cmd{prepare(), prepare(), prepare()}
	fake.Inject(osmtest.Fault{Endpoint: osmclient.EndpointToken, Before: func(context.Context, osmtest.Call) {
		for limit := time.Now().Add(5 * time.Second); fake.Count(osmclient.EndpointProfile) < len(runs) && time.Now().Before(limit); {
			time.Sleep(10 * time.Millisecond)
		}
	}})
	for _, run := range runs {
		require.NoError(t, run.Start())
	}
	for _, run := range runs {
		requireTable(t, run)
	}
	require.Equal(t, 1, fake.Count(osmclient.EndpointToken))
}
