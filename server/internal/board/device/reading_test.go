package device_test

import (
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/device"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

func TestABoardReadsWithAnotherLeadersLoginWhenItsOwnCannot(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*servertest.Cluster, *servertest.Replica){
		"revoked": func(c *servertest.Cluster, _ *servertest.Replica) { c.OSM.Revoke(osmtest.Leader) },
		"refused": func(c *servertest.Cluster, _ *servertest.Replica) {
			c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Listed)
		},
		"at the reserve": func(c *servertest.Cluster, r *servertest.Replica) {
			c.OSM.SetRemaining(osmtest.Leader, 8)
			r.SignIn(osmtest.Leader)
		},
		"left": func(c *servertest.Cluster, r *servertest.Replica) {
			c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Hidden)
			r.SignIn(osmtest.Leader)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := servertest.New(t, servertest.SQLite).Set("CACHE_TTL=1ms")
			r := c.Start()
			hall, other := r.SignIn(osmtest.Leader).Pair(osmtest.Scouts), r.SignIn(osmtest.OtherLeader)
			hall.Scores()
			lose(c, r)
			c.OSM.SetTotal(osmtest.Scouts, osmtest.Eagles, 40)
			servertest.Await(t, "the new total", func() bool {
				got := hall.Scores()
				require.Empty(t, got.Notice)
				return got.Patrols[0].Score == 40 && !got.Stale && got.Section.Name == "Scouts"
			})
			assert.Empty(t, other.Boards()[0].Notices)

			c.OSM.SetRemaining(osmtest.OtherLeader, 11)
			servertest.Await(t, "the other leader's reserve", func() bool { return hall.Scores().Stale })
			c.OSM.ResetCalls()
			hall.Scores()
			assert.False(t, slices.ContainsFunc(c.OSM.Calls(), func(call osmtest.Call) bool { return call.UserID == osmtest.OtherLeader }))
		})
	}
}

func TestWithNoLoginABoardKeepsItsScoresAndSaysWhoCanMendIt(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		const notice = "A leader of Scouts must sign in again."
		c.OSM.SetTotal(osmtest.Scouts, osmtest.Eagles, 32)
		r := c.Start("CACHE_TTL=1ms")
		scouter := r.SignIn(osmtest.Leader).InBackground()
		hall, neverRead := scouter.Pair(osmtest.Scouts), scouter.Pair(osmtest.Cubs)
		hall.Scores()

		c.OSM.Revoke(osmtest.Leader)
		servertest.Await(t, "the revocation", func() bool { return hall.Scores().Notice == notice })
		scouter.Award(osmtest.Eagles, 5).Want(http.StatusAccepted)
		got := hall.Scores()
		assert.Equal(t, scores.Patrol{ID: "501", Name: "Eagles", Score: 32, PendingDelta: 5, HasPending: true}, got.Patrols[0])
		assert.True(t, got.Stale && got.CacheExpiresAt.After(time.Now()))
		assert.Equal(t, []string{notice}, scouter.Boards()[0].Notices)
		neverRead.Get(path).WantError(http.StatusForbidden, "blocked", "sign in")

		socket := hall.Connect()
		r.SignIn(osmtest.OtherLeader).Post("/admin/logout", "").Want(http.StatusNoContent)
		socket.Until(push.RefreshScores)
		assert.Empty(t, hall.Scores().Notice)
		assert.Empty(t, scouter.Boards()[0].Notices)

		r.Stop()
		rekeyed := c.Start("ENCRYPTION_KEY=" + strings.Repeat("A", 43))
		assert.Equal(t, notice, hall.On(rekeyed).Scores().Notice, "no key opens the logins")
	})
}

func pairAdapter(l servertest.Leader, section any) servertest.Board {
	return l.PairAs("scoreboard-rpi", section)
}

func TestOnlyAnAdaptersBoardGetsTheAdaptersReply(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.SetPatrol(osmtest.Scouts, osmclient.Patrol{ID: osmtest.Eagles, Name: "Bob’s Bulls", Members: 2, Points: 7})
		scouter := c.Start("SYNC_DEBOUNCE=1h").SignIn(osmtest.Leader).InBackground()
		adapter, plain := pairAdapter(scouter, osmtest.Scouts), scouter.Pair(osmtest.Scouts)
		plain.Scores()
		scouter.Award(osmtest.Wolves, 200).Want(http.StatusAccepted)

		adapted, released := adapter.Scores().Patrols, plain.Scores().Patrols
		assert.Equal(t, []scores.Patrol{
			{ID: "506", Name: "Wolves", Score: 200, HasPending: true}, {ID: "501", Name: "Bob's Bulls", Score: 7}, {ID: "502", Name: "Foxes"},
		}, adapted[:3])
		assert.Equal(t, "Bob’s Bulls", released[0].Name)
		assert.Equal(t, scores.Patrol{ID: "506", Name: "Wolves", PendingDelta: 200, HasPending: true}, released[5])

		socket := plain.Connect()
		scouter.Do(http.MethodPatch, adapter.Path, `{"adapter": false}`).Want(http.StatusOK)
		scouter.Do(http.MethodPatch, plain.Path, `{"adapter": true}`).Want(http.StatusOK)
		socket.Until(push.RefreshScores)
		assert.Equal(t, released, adapter.Scores().Patrols)
		assert.Equal(t, adapted, plain.Scores().Patrols)
	})
}

func TestAnAdaptersBoardGetsNoReplyThatEndsIt(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.SetTerms(osmtest.Scouts, osmclient.Term{ID: osmtest.ScoutsTerm, Name: "Last", Start: "2020-01-01", End: "2020-04-01"})
		scouter := c.Start().SignIn(osmtest.Leader)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BlockPage, Times: osmtest.Always})
		for _, want := range []struct {
			section, status int
			name            string
		}{{osmtest.Scouts, http.StatusConflict, "Scouts"}, {osmtest.Cubs, http.StatusServiceUnavailable, "Cubs"}} {
			scouter.Pair(want.section).Get(path).Want(want.status)
			reply := pairAdapter(scouter, want.section).Get(path).Want(http.StatusOK)
			assert.Contains(t, reply.Body, `"patrols":[]`)
			got := servertest.Decode[device.BoardScores](reply)
			assert.Equal(t, want.name, got.Section.Name)
			assert.WithinRange(t, got.CacheExpiresAt, time.Now(), time.Now().Add(2*time.Minute))
		}
	})
}

func TestAnUnconfirmedBoardGetsNoScoresUntilAManagerConfirmsIt(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start()
		leader := r.SignIn(osmtest.Leader)
		hall, adapter := leader.Pair(osmtest.Scouts), pairAdapter(leader, osmtest.Scouts)
		r.Stop()
		db := testenv.Wrap(t, testenv.Open(t, c.Settings["DATABASE_URL"]))
		events, err := push.NewBus(t.Context(), db, nil, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		require.NoError(t, board.NewStore(db, events).AwaitConfirmation(t.Context()))

		r = c.Start()
		leader, hall, adapter = leader.On(r), hall.On(r), adapter.On(r)
		hall.Get(path).WantError(http.StatusForbidden, "not_confirmed", "confirm this board")
		assert.Contains(t, adapter.Get(path).Want(http.StatusOK).Body, `"patrols":[]`)
		assert.True(t, adapter.Scores().CacheExpiresAt.After(time.Now()))

		socket := hall.Connect()
		leader.Do(http.MethodPatch, hall.Path, `{"name": "Den"}`).Want(http.StatusOK)
		assert.True(t, leader.Boards()[0].Unconfirmed)
		leader.Do(http.MethodPatch, hall.Path, `{"confirm": true}`).Want(http.StatusOK)
		assert.Equal(t, push.RefreshScores, socket.Next())
		assert.Len(t, hall.Scores().Patrols, 6)
		assert.Empty(t, adapter.Scores().Patrols)
	})
}
