package e2e_test

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leavers"
)

const leaverID, leaverName = 4177, "Leaving Leader"

// forget is the command in this process, with --end-links and no wait for requests under way. prepare may change its parts.
func forget(t *testing.T, c *servertest.Cluster, prepare func(*leavers.Leavers)) error {
	l, err := leavers.New(t.Context(), testenv.Open(t, c.Settings["DATABASE_URL"]))
	require.NoError(t, err)
	l.Drain = func(context.Context) error { return nil }
	prepare(&l)
	return l.Forget(t.Context(), leaverID, true)
}

func asItIs(*leavers.Leavers) {}

func TestAForgottenLeaderLeavesNoNameAndNoAccess(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(leaverID, leaverName, osmtest.Scouts)
		a, b := c.StartTwo()
		leaver, stayer := a.SignIn(leaverID), a.SignIn(osmtest.Leader)
		helper, link := a.Redeem(leaver.MakePass(osmtest.Scouts, `{"name": "Helper of Leaving Leader", "hours": 1}`)), leaver.MakeLink(osmtest.Scouts)
		hall, private, borrowed := leaver.Pair(osmtest.Scouts), leaver.Pair(0), stayer.Pair(osmtest.Scouts)
		leaver.Do("PATCH", borrowed.Path, `{"sectionId": 0, "invite": true}`).Want(200)
		team := servertest.Decode[struct{ ID string }](leaver.Post("/api/admin/adhoc/patrols", `{"name": "Team of Leaving Leader", "color": "red"}`).Want(201))
		leaver.With("X-Idempotency-Key", "game").Post("/api/admin/sections/0/scores", `{"updates": [{"patrolId": "`+team.ID+`", "points": 1}]}`).Want(200)

		first := leaver.Submit("first", each(5, eagles)...).Want(200)
		helper.Award(eagles, 2).Want(200)
		leaver.Undo(receipt(stayer.Award(eagles, 30), 200).AwardIDs[0]).Want(200)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadRequest, Endpoint: writes})
		stayer.Award(eagles, 100).Want(202)
		leaver.Resolve(stayer.AwaitStatuses("applied", "applied", "applied", "applied", "failed")[0], "discard").Want(200)
		leaver.With("X-Idempotency-Key", "term").Post("/api/admin/sections/9001/standings", `{"name": "Autumn"}`).Want(201)
		sockets := []*servertest.Socket{leaver.Open("/ws/admin"), leaver.On(b).Open("/ws/admin"), helper.On(b).Open("/ws/admin")}
		require.Contains(t, c.Stored(), leaverName)

		began := time.Now()
		require.NoError(t, forget(t, c, asItIs))
		assert.NotContains(t, c.Stored(), leaverName)
		assert.NotRegexp(t, `(?m)^patrolsync_(credentials|sessions|passes|links|game\w*|section_settings|board_shares):.* 4177\b`, c.Stored())
		for _, socket := range sockets {
			assert.Equal(t, websocket.StatusPolicyViolation, socket.Closed())
		}
		assert.Less(t, time.Since(began), 50*time.Second, "the sockets were left to their own check, a minute on")
		for _, gone := range []servertest.Leader{leaver, leaver.On(b), helper} {
			gone.Get("/api/admin/session").Want(http.StatusUnauthorized)
		}
		for _, gone := range []servertest.Board{link.On(b), private.On(b)} {
			servertest.Await(t, "the token to end", func() bool { return gone.Get(servertest.PatrolsPath).Status == http.StatusUnauthorized })
		}

		for _, kept := range []servertest.Board{hall, borrowed} {
			got := kept.Scores()
			assert.Equal(t, []any{"Scouts", int64(7), ""}, []any{got.Section.Name, got.Patrols[0].Score, got.Notice})
		}
		assert.Empty(t, stayer.Boards()[1].Invitation)
		servertest.Await(t, "the name to leave the list of boards", func() bool { return stayer.Boards()[0].PairedBy == "" })
		history := stayer.History()
		assert.Equal(t, []string{"Test Leader", scoresync.ForgottenName}, []string{history[0].UserName, history[4].UserName})
		require.NoError(t, forget(t, c, asItIs), "a repeat")

		// If they come back, a phone that never heard of its first award's success does not make it twice.
		assert.Equal(t, receipt(first, 200).BatchID, receipt(a.SignIn(leaverID).Submit("first", each(5, eagles)...), 200).BatchID)
		assert.EqualValues(t, 7, c.Total(eagles))
	})
}

func TestAForgottenLeadersNameLeavesTheSQLiteFilesToo(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(leaverID, leaverName, osmtest.Scouts)
		server := c.Start()
		leaver := server.SignIn(leaverID)
		leaver.Submit("k", each(5, eagles, foxes)...).Want(200)
		leaver.Post("/api/admin/adhoc/patrols", `{"name": "Team of Leaving Leader"}`).Want(201)
		link := server.SignIn(osmtest.Leader).MakeLink(osmtest.Scouts)
		onDisk := func() (found bool) {
			for _, suffix := range []string{"", "-wal"} {
				// Another process reads them, since closing a file here would drop the server's locks on it.
				content, err := exec.Command("cat", strings.TrimPrefix(c.Settings["DATABASE_URL"], "sqlite:")+suffix).Output()
				require.NoError(t, err)
				found = found || bytes.Contains(content, []byte(leaverName))
			}
			return found
		}
		require.True(t, onDisk())
		require.NoError(t, forget(t, c, asItIs))
		assert.False(t, onDisk())

		server.Stop()
		link.On(c.Start()).Scores() // The rewritten file is not taken for a restored one.
	})
}

func TestACopyThatIsPutBackAfterForgetIsNoticed(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(leaverID, leaverName, osmtest.Scouts)
		server := c.StartProcess()
		link := server.SignIn(leaverID).MakeLink(osmtest.Scouts)
		server.Stop()
		path := strings.TrimPrefix(c.Settings["DATABASE_URL"], "sqlite:")
		copied, err := os.ReadFile(path)
		require.NoError(t, err)

		out, err := servertest.Command(t, c.Settings, "forget", "--end-links", strconv.Itoa(leaverID)).CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.NoError(t, os.WriteFile(path, copied, 0o600))
		link.On(c.Start()).Get(servertest.PatrolsPath).WantError(401, "unauthorized", "restored")
	})
}

// beforeDelete is a store of logins in which something happens just before one is deleted.
type beforeDelete struct {
	credentials.Store
	act func()
}

func (s beforeDelete) Delete(ctx context.Context, userID, version int64) (bool, error) {
	s.act()
	return s.Store.Delete(ctx, userID, version)
}

func TestAnAwardThatArrivesDuringForgetStillReachesOSM(t *testing.T) {
	for name, arrive := range map[string]func(l *leavers.Leavers, award func()){
		"as the sessions end": func(l *leavers.Leavers, award func()) {
			l.Drain = func(context.Context) error { award(); return nil }
		},
		"as the login goes": func(l *leavers.Leavers, award func()) { l.Logins = beforeDelete{l.Logins, award} },
	} {
		t.Run(name, func(t *testing.T) {
			servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
				c.OSM.AddUser(leaverID, leaverName, osmtest.Scouts)
				r := c.Start(httpOnly, noWait)
				r.SignIn(leaverID)
				// A new session stands in for a request that was admitted before the old ones ended.
				var late servertest.Leader
				err := forget(t, c, func(l *leavers.Leavers) {
					arrive(l, func() {
						if late.UserID == 0 {
							late = r.SignIn(leaverID)
							late.Award(eagles, 9).Want(202)
						}
					})
				})
				require.ErrorContains(t, err, "their login is kept")
				c.Start()
				late.AwaitStatuses("applied")
				assert.EqualValues(t, 9, c.Total(eagles))
				require.NoError(t, forget(t, c, asItIs))
				assert.NotContains(t, c.Stored(), leaverName)
			})
		})
	}
}

func TestTheOperatorFindsALeaderAndIsToldWhatStopsForget(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(leaverID, leaverName, osmtest.Scouts)
		r, database := c.Start(), map[string]string{"DATABASE_URL": c.Settings["DATABASE_URL"]}
		leaver, stayer := r.SignIn(leaverID), r.SignIn(osmtest.Leader)
		leaver.Award(eagles, 1).Want(200)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadRequest, Endpoint: writes})
		leaver.Award(eagles, 5).Want(202)
		failed := stayer.AwaitStatuses("applied", "failed")[0]
		assert.Regexp(t, `4177 +"Leaving Leader" +used 20\S+ +\["Scouts"\]`, run(t, 0, database, "leaders"))

		assert.Regexp(t, `\+5 to "Eagles" in section 9001, made .*: failed \(`+failed.ID+`\)\nNothing was changed`, run(t, 1, database, "forget", "4177"))
		assert.Equal(t, leaverName, leaver.History()[0].UserName)
		assert.Contains(t, run(t, 1, database, "forget", "4999"), "nothing is stored about user 4999")
		for _, malformed := range []string{"Leaving Leader", "0", "", "4177.0", "99999999999999999999"} {
			assert.Contains(t, run(t, 1, database, "forget", malformed), "is not a user id")
		}
		assert.Contains(t, run(t, 1, nil, "forget", "4177"), "DATA_DIR")

		// Most leavers' logins have been cleaned up long before anyone asks.
		stayer.Resolve(failed, "discard").Want(200)
		_, err := testenv.Open(t, database["DATABASE_URL"]).Exec("DELETE FROM patrolsync_sessions; DELETE FROM patrolsync_credentials WHERE user_id = 4177")
		require.NoError(t, err)
		assert.Regexp(t, `4177 +"Leaving Leader" +none`, run(t, 0, database, "leaders"))
		assert.Contains(t, run(t, 0, database, "forget", " 4177\r"), "Forgot user 4177")
		assert.NotContains(t, run(t, 0, database, "leaders"), "4177")
		assert.NotContains(t, c.Stored(), leaverName)
	})
}

func TestALeaversLinkCanBeTakenOverBeforeTheyAreForgotten(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(leaverID, leaverName, osmtest.Scouts)
		r, database := c.Start(), map[string]string{"DATABASE_URL": c.Settings["DATABASE_URL"]}
		leaver, stayer := r.SignIn(leaverID), r.SignIn(osmtest.Leader)
		kept, private := leaver.MakeLink(osmtest.Scouts), leaver.MakeLink(0)
		const list = "/api/admin/sections/9001/links"

		refusal := run(t, 1, database, "forget", "4177")
		assert.Regexp(t, `"Parents" in section 9001, made \S+\nNothing was changed.\n.*take a link over.*--end-links`, refusal)
		assert.NotContains(t, refusal, "section 0", "nobody can take over a link to game teams")
		assert.Contains(t, leaver.Get(list).Want(200).Body, `"yours":true`)
		assert.Contains(t, stayer.Get(list).Body, `"yours":false`)

		stayer.Post(private.Path+"/take-over", "").Want(403)
		for range 2 {
			stayer.Post(kept.Path+"/take-over", "").Want(204)
		}
		assert.Contains(t, run(t, 0, database, "forget", "4177"), "Forgot user 4177")
		servertest.Await(t, "the other link to end", func() bool { return private.Get(servertest.PatrolsPath).Status == http.StatusUnauthorized })
		assert.Equal(t, "Scouts", kept.Scores().Section.Name)
		assert.Regexp(t, `"madeBy":"Test Leader".*"yours":true`, stayer.Get(list).Body)

		assert.Contains(t, run(t, 0, database, "forget", "--end-links", "4101"), "Forgot user 4101")
		assert.NotContains(t, c.Dump(), "patrolsync_links:")
	})
}
