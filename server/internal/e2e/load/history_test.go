package load

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	// awardEvery puts 50,000 awards within the default retention, and as many in a term whatever the history's length.
	awardEvery = 11 * time.Minute
	// quick and slow are how often a piece of work is timed.
	quick, slow = 21, 3

	teams = "/api/admin/adhoc/patrols"
)

// group is a server with a history of the same length in the Scouts and in a leader's game teams.
type group struct {
	*servertest.Cluster
	b       *testing.B
	awards  int
	server  *servertest.Replica
	scouter servertest.Leader
	// patrols has one patrol of each section, and boards a board that shows tonight's points.
	patrols map[int64]string
	boards  map[int64]servertest.Board
}

func newGroup(b *testing.B, backend servertest.Backend, awards int) *group {
	g := &group{Cluster: newCluster(b, backend).Set("LOG_LEVEL=info"), b: b, awards: awards, boards: map[int64]servertest.Board{}}
	g.server = g.StartProcess()
	g.server.SignIn(osmtest.OtherLeader)
	g.scouter = g.server.SignIn(osmtest.Leader)
	g.scouter.Scores()
	team := servertest.Decode[scores.Team](g.scouter.Post(teams, `{"name": "Pirates"}`).Want(http.StatusCreated))
	g.patrols = map[int64]string{osmtest.Scouts: fmt.Sprint(osmtest.Eagles), scores.GameTeams: team.ID}
	for section := range g.patrols {
		g.boards[section] = g.scouter.Pair(section)
		g.scouter.Do(http.MethodPatch, path(section, "/display"), `{"tonight": true}`).Want(http.StatusOK)
	}

	db := testenv.Open(b, g.Settings["DATABASE_URL"])
	exec := func(statement string, args ...any) {
		_, err := db.ExecContext(b.Context(), fmt.Sprintf(statement, args...))
		require.NoError(b, err)
	}
	// Each award is a submission of its own, and the last was two days ago.
	began := time.Now().AddDate(0, 0, -2).Add(-time.Duration(awards) * awardEvery)
	history := fmt.Sprintf(`WITH RECURSIVE numbers(n) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n < %d),
		sections(section, patrol, giver) AS (VALUES (%d, %s, %d), (%d, %s, %d)),
		history AS (SELECT *, (1000000 + n) || '-0000-7000-8000-0000000' || abs(section) AS id, %d + n * %d AS at FROM numbers, sections) `,
		awards, osmtest.Scouts, g.patrols[osmtest.Scouts], osmtest.OtherLeader, scoresync.GameSection(osmtest.Leader), team.ID, osmtest.Leader,
		began.UnixMicro(), awardEvery.Microseconds())
	exec("%s", history+"INSERT INTO score_batches SELECT id, CASE WHEN section < 0 THEN section ELSE giver END, id, '', at FROM history")
	exec("%s", history+`INSERT INTO score_awards (id, batch_id, section_id, patrol_id, user_id, created_at, made_at, applied_at, total_before, total_after,
		patrol_name, points, note, user_name, undoable, status, reason, write_id, resolved_action, resolved_write_id, resolved_user_id, resolved_user_name,
		revision, message_id, message_dead)
		SELECT id, id, section, patrol, giver, at, at, at, n - 1, n, 'Eagles', 1, 'Inspection', 'A leader', TRUE, 'applied', '', '', '', '', 0, '', 0, '', FALSE
		FROM history ORDER BY n`)
	exec(`UPDATE score_awards SET status = 'conflict', reason = 'undecided', write_id = id, applied_at = NULL
		WHERE seq IN (SELECT seq FROM score_awards WHERE section_id > 0 ORDER BY seq LIMIT %d)`, quick)
	if backend == servertest.Postgres {
		exec("VACUUM ANALYZE score_awards, score_batches")
	}
	require.NoError(b, db.Close())
	return g
}

func path(section int64, rest string) string {
	return fmt.Sprintf("/api/admin/sections/%d%s", section, rest)
}

// keyed returns the leader with a new idempotency key.
func (g *group) keyed() servertest.Leader {
	return g.scouter.Sending("X-Idempotency-Key", time.Now().Format(time.RFC3339Nano))
}

func (g *group) award(section int64) (id string) {
	reply := g.keyed().Post(path(section, "/scores"), `{"updates": [{"patrolId": "`+g.patrols[section]+`", "points": 1, "note": "Tug"}]}`)
	return servertest.Decode[leader.Receipt](reply.Want(http.StatusOK)).AwardIDs[0]
}

func (g *group) run(args ...string) {
	output, err := servertest.Command(g.b, g.Settings, args...).CombinedOutput()
	require.NoError(g.b, err, "%s", output)
}

func (g *group) restart(settings ...string) {
	g.server.Stop()
	g.server = g.StartProcess(settings...)
	g.scouter = g.scouter.On(g.server)
}

// cleanUp has a new server delete the whole history while a leader awards. It returns the time of that, and of the slowest award.
func (g *group) cleanUp() (all, slowest time.Duration) {
	done := len(g.Logs.Find("event", "cleanup_done"))
	g.restart("HISTORY_RETENTION=24h")
	for began := time.Now(); len(g.Logs.Find("event", "cleanup_done")) == done; time.Sleep(100 * time.Millisecond) {
		slowest, all = max(slowest, timed(func() { g.award(scores.GameTeams) })), time.Since(began)
	}
	require.NotContains(g.b, g.scouter.Get(path(scores.GameTeams, "/awards.csv")).Body, "Inspection")
	return all, slowest
}

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

// BenchmarkHistory times all that could grow with the history. The short history and
// the long one take turns, so that whatever else the machine does slows both alike.
func BenchmarkHistory(b *testing.B) {
	for _, backend := range []servertest.Backend{servertest.SQLite, servertest.Postgres} {
		b.Run(string(backend), func(b *testing.B) {
			groups := []*group{newGroup(b, backend, 5_000), newGroup(b, backend, 50_000)}
			// The work runs outside the sub-benchmarks, since each piece leaves what the next needs.
			measure := func(name string, times int, work func(*group) time.Duration) {
				took := map[*group][]time.Duration{}
				for range times {
					for _, g := range groups {
						took[g] = append(took[g], work(g))
					}
				}
				b.Run(name, func(b *testing.B) {
					b.ReportMetric(0, "ns/op")
					for _, g := range groups {
						b.ReportMetric(quantile(took[g], 0.5).Seconds()*1000, fmt.Sprintf("ms-at-%d", g.awards))
					}
				})
			}
			measureRoutes(measure, "section", osmtest.Scouts)
			measureRoutes(measure, "games", scores.GameTeams)
			measureRest(measure, backend)
		})
	}
}

type measurer func(name string, times int, work func(*group) time.Duration)

// whole is measure for work that needs nothing prepared.
func (measure measurer) whole(name string, times int, work func(*group)) {
	measure(name, times, func(g *group) time.Duration { return timed(func() { work(g) }) })
}

func (measure measurer) get(name string, times int, path string) {
	measure.whole(name, times, func(g *group) { g.scouter.Get(path).Want(http.StatusOK) })
}

func measureRoutes(measure measurer, name string, section int64) {
	day := func(ago int) string { return time.Now().AddDate(0, 0, -ago).Format(time.DateOnly) }
	for _, page := range []string{
		"first page:", "last page:cursor=100", "applied:status=applied", "unsettled:status=pending,conflict,failed", "with edits:include=osm",
		"last month:from=" + day(30), "a past week:from=" + day(35) + "&to=" + day(28),
	} {
		what, query, _ := strings.Cut(page, ":")
		measure.get(name+"/"+what, quick, path(section, "/awards?"+query))
	}
	measure.get(name+"/export", slow, path(section, "/awards.csv"))
	measure.get(name+"/export of a year", slow, path(section, "/awards.csv?from="+day(365)))
	measure.get(name+"/scores", quick, path(section, "/scores"))
	measure.whole(name+"/submit", quick, func(g *group) { g.award(section) })
	measure(name+"/undo", quick, func(g *group) time.Duration {
		id := g.award(section)
		return timed(func() { g.scouter.Undo(id).Want(http.StatusOK) })
	})
	measure(name+"/blank a note", quick, func(g *group) time.Duration {
		id := g.award(section)
		return timed(func() {
			g.scouter.Do(http.MethodDelete, "/api/admin/awards/"+id+"/note", "").Want(http.StatusNoContent)
		})
	})
	measure(name+"/tonight on a board", quick, func(g *group) time.Duration {
		g.award(section) // Otherwise the board's last reply would serve.
		return timed(func() { g.boards[section].Scores() })
	})
}

func measureRest(measure measurer, backend servertest.Backend) {
	measure.get("session", quick, "/api/admin/session")
	measure.whole("metrics", quick, func(g *group) { g.server.Ops.Get("/metrics").Want(http.StatusOK) })
	measure.whole("retry failed", quick, func(g *group) { g.scouter.Post(path(osmtest.Scouts, "/retry-failed"), "").Want(http.StatusOK) })
	measure("settle a conflict", quick, func(g *group) time.Duration {
		conflict := servertest.Decode[leader.AwardPage](g.scouter.Get(path(osmtest.Scouts, "/awards?status=conflict"))).Awards[0]
		return timed(func() { g.scouter.Resolve(conflict, "counted").Want(http.StatusOK) })
	})
	for _, reset := range []struct {
		name, path, body string
		section          int64
	}{
		{"end of term", path(osmtest.Scouts, "/standings"), `{"name": "Autumn", "reset": true}`, osmtest.Scouts},
		{"reset of games", teams + "/reset", "", scores.GameTeams},
	} {
		measure(reset.name, quick, func(g *group) time.Duration {
			g.award(reset.section)
			return timed(func() { require.Less(g.b, g.keyed().Post(reset.path, reset.body).Status, http.StatusAccepted) })
		})
	}
	measure.get("standings", quick, path(osmtest.Scouts, "/standings"))

	measure.whole("restart", slow, func(g *group) { g.restart() })
	measure.whole("doctor", slow, func(g *group) { g.run("doctor") })
	measure.whole("leaders", slow, func(g *group) { g.run("leaders") })
	if backend == servertest.SQLite {
		measure.whole("backup", slow, func(g *group) { g.run("backup", filepath.Join(g.b.TempDir(), "copy.db")) })
	}
	measure.whole("forget", 1, func(g *group) { g.run("forget", fmt.Sprint(osmtest.OtherLeader)) })
	slowest := map[*group]time.Duration{}
	measure("clean-up", 1, func(g *group) (all time.Duration) {
		all, slowest[g] = g.cleanUp()
		return all
	})
	measure("slowest award in a clean-up", 1, func(g *group) time.Duration { return slowest[g] })
}
