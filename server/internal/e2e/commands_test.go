package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

// run returns what a command of the real program prints, and checks its exit code.
func run(t *testing.T, code int, settings map[string]string, args ...string) string {
	t.Helper()
	cmd := servertest.Command(t, settings, args...)
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	require.NoError(t, cmd.Start())
	// A serve that should have refused to start would otherwise never end.
	defer time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // The exit code says how it ended.
	require.Equal(t, code, cmd.ProcessState.ExitCode(), output.String())
	return output.String()
}

func TestMigrateThenServeRefusesANewerSchema(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		onlyDatabase := map[string]string{"DATABASE_URL": c.Settings["DATABASE_URL"]}
		assert.Contains(t, run(t, 0, onlyDatabase, "migrate"), "up to date")
		assert.Contains(t, run(t, 0, onlyDatabase, "unblock"), "no block")
		_, err := testenv.Open(t, c.Settings["DATABASE_URL"]).Exec("UPDATE patrolsync_schema SET version = 99 WHERE component = 'sessions'")
		require.NoError(t, err)
		assert.Regexp(t, `^patrolsync: migrate sessions: the database schema is newer[^\n]*\n$`, run(t, 1, c.Settings, "serve"))
	})
}

func TestAFailedStartSaysWhy(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	taken := strings.TrimPrefix(c.Start().Public.URL, "http://")
	assert.Regexp(t, `^patrolsync: listen[^\n]*OPS_ADDR\n$`, run(t, 1, c.Settings, "serve", "--ops-addr", taken))
	assert.Regexp(t, `^patrolsync: wrong settings:\n  LOG_LEVEL .*\n  SYNC_SETTLE .*\n$`,
		run(t, 1, c.Settings, "serve", "--sync-settle=1s", "--log-level=loud"))
	assert.Contains(t, run(t, 1, nil, "unblock"), "DATA_DIR")
	assert.Contains(t, run(t, 1, nil, "srve"), `did you mean "serve"`)
}

func TestAMisspeltSettingGetsAWarning(t *testing.T) {
	t.Parallel()
	const warning = `osm_allowed_groups.*ignored. Did you mean OSM_ALLOWED_GROUPS\?`
	c := servertest.New(t, servertest.SQLite).Set("osm_allowed_groups=1001")
	c.StartProcess().Stop()
	assert.Regexp(t, warning, c.Logs.Find("event", "setting_ignored")[0]["msg"])
	assert.Regexp(t, `(?m)^warn +settings .*`+warning, run(t, 0, c.Settings, "doctor"))
	assert.Regexp(t, warning, run(t, 0, c.Settings, "migrate"))
	assert.Regexp(t, `(?s)Did you mean OSM_CLIENT_ID.*OSM_CLIENT_ID is required`, run(t, 1, map[string]string{"OSM_CLIENTID": "id"}, "serve"))
}

func TestALostKeyFileOnlyCostsASignIn(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	first := c.Start("DATABASE_URL=")
	leader := first.SignIn(osmtest.Leader)
	first.Stop()
	second := c.Start()
	leader.On(second).Award(eagles, 1).Want(200)
	second.Stop()

	require.NoError(t, os.Remove(filepath.Join(c.Settings["DATA_DIR"], "encryption.key")))
	third := c.Start()
	leader = leader.On(third)
	assert.True(t, leader.Session().NeedsLogin)
	leader.Award(eagles, 2).Want(202)
	third.SignIn(osmtest.Leader).AwaitStatuses("applied", "applied")
}

func TestOpenAPIIsServedAndPrinted(t *testing.T) {
	t.Parallel()
	public := servertest.New(t, servertest.SQLite).Start().Public
	served := public.Get("/openapi.json").Want(200)
	assert.Equal(t, served.Body, run(t, 0, map[string]string{"DATABASE_URL": "wrong"}, "openapi"))

	page := public.Get("/docs").Want(200).Body
	assert.NotRegexp(t, `(src|href)="(\w+:)?//`, page, "the page must load nothing from another host")
	assert.Contains(t, page, "Example of idempotency_key_reused")
	type operation struct {
		OperationID string
		Security    []map[string]any
		Responses   map[string]any
	}
	paths := servertest.Decode[struct {
		Paths map[string]map[string]operation
	}](served).Paths
	require.Contains(t, paths, "/api/admin/sections/{sectionId}/scores")
	refuseAReusedKey := []string{"addUpStandings", "createLink", "createPass", "saveStandings", "submitAwards"}
	for path, methods := range paths {
		for method, op := range methods {
			route := strings.ToUpper(method) + " " + path
			assert.Contains(t, page, `id="`+op.OperationID+`"`)
			assert.Equal(t, slices.Contains(refuseAReusedKey, op.OperationID), op.Responses["422"] != nil, route)
			if strings.HasPrefix(path, "/api/admin/") && path != servertest.RedeemPath {
				assert.Contains(t, op.Security[0], "session", route)
				public.Do(strings.ToUpper(method), regexp.MustCompile(`{\w+}`).ReplaceAllString(path, "1"), "").WantError(401, "unauthorized", "")
			}
		}
	}
	named := captures("`((?:GET|POST|PUT|PATCH|DELETE) /[^`?]*)", readDoc(t, "server/api.md"))
	require.NotEmpty(t, named)
	for _, route := range named {
		method, path, _ := strings.Cut(route, " ")
		assert.Contains(t, paths[path], strings.ToLower(method), "the manual names %s", route)
	}
	assert.Contains(t, public.Get("/admin/").Want(200).Body, "/admin/assets/")
}

func readDoc(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join("../../../docs", name))
	require.NoError(t, err)
	return string(content)
}

func TestTheManualNamesOnlyRealSettings(t *testing.T) {
	t.Parallel()
	inHelp := captures(`\[([A-Z_]+)\]`, run(t, 0, nil, "serve", "--help"))
	for _, page := range []string{"README", "runbook", "security", "api"} {
		named := captures("`([A-Z]+_[A-Z_]+)[`=]", readDoc(t, "server/"+page+".md"))
		require.NotEmpty(t, named, page)
		assert.Subset(t, inHelp, named, page)
	}
}

func TestDemoDoesWhatItPrints(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		testenv.Missing(t, "curl")
	}
	// The demo must ignore the environment's settings.
	demo, printed := servertest.Command(t, map[string]string{"DATABASE_URL": "wrong"}, "demo", "--port=0", "--osm-port=0", "--ops-port=0"), &servertest.Logs{}
	demo.Stdout, demo.Stderr = printed, t.Output()
	require.NoError(t, demo.Start())
	defer func() {
		require.NoError(t, demo.Process.Signal(os.Interrupt))
		assert.NoError(t, demo.Wait())
		left, _ := os.ReadDir(demo.Dir)
		assert.Empty(t, left)
	}()
	servertest.Await(t, "the instructions", func() bool { return strings.Contains(printed.String(), "/totals\n") })

	_, script, _ := strings.Cut(printed.String(), "counted once:")
	osm := servertest.NewClient(t, regexp.MustCompile(`(http://\S+)/totals`).FindStringSubmatch(script)[1])
	// award runs the printed lines with a new key, and another way to break the fake.
	award := func(breakage string) string {
		shell := exec.Command("sh", "-ec", strings.NewReplacer("lose-reply", breakage, "first", breakage).Replace(script))
		shell.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir()}
		output, err := shell.Output()
		require.NoError(t, err, string(output))
		return string(output)
	}
	awaitEagles := func(total string) {
		servertest.Await(t, "a total of "+total, func() bool {
			return regexp.MustCompile(`Eagles \(501\) +` + total + "\n").MatchString(osm.Get("/totals").Body)
		})
	}

	assert.Contains(t, award("lose-reply"), `"success":true`)
	awaitEagles("5")
	assert.Contains(t, award("revoke"), `"reason":"auth_revoked"`)
	assert.Contains(t, award("block"), `"reason":"service_blocked"`)
	assert.Contains(t, osm.Get("/").Want(200).Body, `formaction="/mend/block"`)
	osm.Post("/mend/block", "").Want(200)
	awaitEagles("15")
	assert.Contains(t, award("rate-limit"), `"reason":"rate_limited"`)

	form := osm.With("Content-Type", "application/x-www-form-urlencoded")
	form.Post("/totals", "patrol=501&points=40").Want(200)
	awaitEagles("40")
	form.Post("/totals", "patrol=1&points=40").Want(400)
	assert.Contains(t, osm.Post("/break/everything", "").Want(404).Body, "lose-reply")
}
