package device_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/device"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

func TestAnUnpairedBoardIsCutOffOnEveryReplica(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.StartTwo()
		scouter := a.SignIn(osmtest.Leader)
		hall, other := scouter.Pair(osmtest.Scouts), scouter.Pair(osmtest.Scouts).On(b)
		sockets, stays := map[*servertest.Socket]*servertest.Replica{hall.Connect(): a, hall.On(b).Connect(): b}, other.Connect()
		require.Len(t, hall.On(b).Scores().Patrols, 6)
		assert.True(t, scouter.Boards()[0].Online)

		scouter.Do(http.MethodDelete, hall.Path, "").Want(http.StatusNoContent)
		for socket, replica := range sockets {
			assert.Contains(t, socket.Until(`{"type":"disconnect","reason":"unpaired"}`), push.RefreshScores)
			assert.Equal(t, websocket.StatusPolicyViolation, socket.Closed())
			hall.On(replica).Get(servertest.PatrolsPath).WantError(http.StatusUnauthorized, "unauthorized", "not paired")
			_, status := hall.On(replica).Dial("/ws/device")
			assert.Equal(t, http.StatusUnauthorized, status)
		}
		assert.Len(t, scouter.Boards(), 1)
		scouter.Do(http.MethodDelete, hall.Path, "").WantError(http.StatusNotFound, "not_found", "board")

		scouter.Award(osmtest.Eagles, 1).Want(http.StatusOK)
		stays.Until(push.RefreshScores)
		b.Stop()
		assert.Equal(t, websocket.StatusGoingAway, stays.Closed())
	})
}

// pushed follows a socket as a board does, asking only when told to, until done accepts the scores.
func pushed(socket *servertest.Socket, hall servertest.Board, done func(device.BoardScores) bool) {
	for socket.Until(push.RefreshScores); !done(hall.Scores()); {
		socket.Until(push.RefreshScores)
	}
}

func TestAnAwardIsPushedToAnotherReplicaWithADotThatClears(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.Set("SYNC_DEBOUNCE=0s").StartTwo()
		scouter := a.SignIn(osmtest.Leader).InBackground()
		hall := scouter.Pair(osmtest.Scouts).On(b)
		hall.Scores()
		socket := hall.Connect()
		release := make(chan struct{})
		c.OSM.Inject(osmtest.Fault{Endpoint: osmclient.EndpointSetPoints, After: func(ctx context.Context, _ osmtest.Call) {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}})

		scouter.Award(osmtest.Eagles, 5).Want(http.StatusAccepted)
		dot := scores.Patrol{ID: "501", Name: "Eagles", PendingDelta: 5, HasPending: true}
		pushed(socket, hall, func(s device.BoardScores) bool { return s.Patrols[0] == dot })
		servertest.Await(t, "the write to land", func() bool { return c.Total(osmtest.Eagles) == 5 })
		assert.Equal(t, dot, hall.Scores().Patrols[0], "OSM has it, and has not said so")
		close(release)
		pushed(socket, hall, func(s device.BoardScores) bool {
			require.EqualValues(t, 5, s.Patrols[0].Score+s.Patrols[0].PendingDelta)
			return !s.Patrols[0].HasPending
		})

		scouter.Do(http.MethodPut, "/api/admin/sections/9001/settings", `{"patrolColors": {"501": "red"}}`).Want(http.StatusOK)
		pushed(socket, hall, func(s device.BoardScores) bool { return s.Settings.PatrolColors["501"] == "red" })
		c.OSM.SetTotal(osmtest.Scouts, osmtest.Foxes, 40)
		scouter.Post(servertest.RefreshPath, "").Want(http.StatusOK)
		pushed(socket, hall, func(s device.BoardScores) bool { return s.Patrols[1].Score == 40 })
	})
}

// Boards that hammer a replica make it share replies. One that asks only when
// pushed, and by another replica than its socket's, must still end up right.
func TestTotalsNeverDipOrDoubleWhileRepliesAreShared(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.Set("SYNC_DEBOUNCE=0s").StartTwo()
		scouter := a.SignIn(osmtest.Leader).InBackground()
		hall := scouter.Pair(osmtest.Scouts)
		hall.Scores()
		socket := hall.Connect()
		defer hammer(t, hall.On(b), 4)()
		var shown int64
		for total := int64(1); total <= 8; total++ {
			scouter.Award(osmtest.Eagles, 1).Want(http.StatusAccepted)
			pushed(socket, hall.On(b), func(s device.BoardScores) bool {
				now := s.Patrols[0].Score + s.Patrols[0].PendingDelta
				require.True(t, shown <= now && now <= total, "%d after %d, with %d awarded", now, shown, total)
				shown = now
				return now == total && (total < 8 || !s.Patrols[0].HasPending)
			})
		}
		assert.EqualValues(t, 8, c.Total(osmtest.Eagles))
	})
}

func nextTimer(socket *servertest.Socket) string {
	for {
		if message := socket.Next(); message != push.RefreshScores {
			return message
		}
	}
}

func TestTheServerKeepsTheTimer(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.StartTwo()
		scouter := a.SignIn(osmtest.Leader)
		hall := scouter.Pair(osmtest.Scouts).On(b)
		command := func(body string) manage.TimerReply {
			return servertest.Decode[manage.TimerReply](scouter.Post(hall.Path+"/timer", body).Want(http.StatusOK))
		}
		duration := func(socket *servertest.Socket) (seconds int) {
			_, err := fmt.Sscanf(nextTimer(socket), `{"type":"timer-start","duration":%d,`, &seconds)
			require.NoError(t, err)
			return seconds
		}
		left := func() int { return scouter.Boards()[0].Timer.Remaining }
		for _, body := range []string{`{"command": "start"}`, `{"command": "start", "duration": -1}`, `{"command": "start", "duration": 86401}`} {
			scouter.Post(hall.Path+"/timer", body).WantError(http.StatusBadRequest, "invalid_request", "duration")
		}
		assert.Equal(t, board.TimerState{State: "idle"}, command(`{"command": "pause"}`).Timer)

		socket := hall.Connect()
		command(`{"command": "resume"}`)
		assert.True(t, command(`{"command": "start", "duration": 600}`).Online)
		assert.InDelta(t, 600, duration(socket), 90, "nothing comes before the start")
		require.NoError(t, socket.Close(websocket.StatusNormalClosure, ""))
		servertest.Await(t, "the board to be offline", func() bool { return !scouter.Boards()[0].Online })
		assert.NotNil(t, scouter.Boards()[0].LastSeenAt)

		// It stays away for 100 s.
		earlier, err := json.Marshal(board.Timer{Step: 1, Last: "start", At: time.Now().Add(-100 * time.Second), Left: 600 * time.Second})
		require.NoError(t, err)
		_, err = testenv.Open(t, c.Settings["DATABASE_URL"]).Exec("UPDATE patrolsync_boards SET timer = $1", string(earlier))
		require.NoError(t, err)
		most := left()
		require.LessOrEqual(t, most, 500)
		socket = hall.Connect()
		got := duration(socket)
		assert.True(t, left() <= got && got <= most, "%d is not the time left", got)
		held := command(`{"command": "pause"}`).Timer
		assert.Equal(t, "paused", held.State)
		assert.Contains(t, nextTimer(socket), `{"type":"timer-pause",`)

		socket = hall.On(a).Connect()
		assert.Equal(t, held.Remaining, duration(socket))
		assert.Regexp(t, fmt.Sprintf(`^{"type":"timer-pause","nowMs":\d+,"remainingMs":%d}$`, held.RemainingMs), nextTimer(socket))
		assert.Equal(t, "running", command(`{"command": "resume"}`).Timer.State)
		assert.Contains(t, nextTimer(socket), `{"type":"timer-resume",`)
		assert.Equal(t, board.TimerState{State: "idle"}, command(`{"command": "reset"}`).Timer)
		assert.Equal(t, `{"type":"timer-reset"}`, nextTimer(socket))
		assert.Equal(t, push.RefreshScores, socket.Next())
	})
}

func TestASocketOutlastsChatterAndAChangeOfSection(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.StartTwo()
		scouter := a.SignIn(osmtest.Leader)
		hall := scouter.Pair(osmtest.Cubs).On(b)
		for _, path := range []string{"/ws/device", "/ws/device?token=" + hall.Token} {
			_, status := b.Public.Dial(path, "patrolsync", "bearer.wrong")
			assert.Equal(t, http.StatusUnauthorized, status)
		}
		hall.Get("/ws/device").WantError(http.StatusUpgradeRequired, "upgrade_required", "WebSocket")
		socket := b.Public.With("Origin", "http://board.example").Open("/ws/device", "patrolsync", "bearer."+hall.Token)
		assert.Equal(t, "patrolsync", socket.Subprotocol())
		assert.Equal(t, push.RefreshScores, socket.Next())
		require.NoError(t, socket.Write(t.Context(), websocket.MessageText, []byte(`{"type": "status"}`)))
		require.NoError(t, socket.Ping(t.Context()))

		scouter.Do(http.MethodPatch, hall.Path, `{"sectionId": 9001}`).Want(http.StatusOK)
		pushed(socket, hall, func(s device.BoardScores) bool { return s.Section == device.BoardSection{ID: 9001, Name: "Scouts"} })
		scouter.Award(osmtest.Eagles, 3)
		pushed(socket, hall, func(s device.BoardScores) bool { return s.Patrols[0].Score == 3 })
		assert.Contains(t, a.Ops.Get("/metrics").Body, "\nboards_online 1\n")
	})
}

func TestAReplicaThatLostTheBusCatchesUp(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.Postgres)
	r := c.Start()
	scouter := r.SignIn(osmtest.Leader)
	hall := scouter.Pair(osmtest.Scouts)
	socket := hall.Connect()
	servertest.Await(t, "the bus", func() bool { return len(c.Logs.Find("event", "bus_listening")) > 0 })

	// An unpairing that nobody announces, and then the end of this test's own listener.
	db := testenv.Open(t, c.Settings["DATABASE_URL"])
	_, err := db.Exec("DELETE FROM patrolsync_boards")
	require.NoError(t, err)
	var ended int
	require.NoError(t, db.QueryRow(`SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE query = 'LISTEN "patrolsync_' || md5(current_schema()) || '"'`).Scan(&ended))
	require.Equal(t, 1, ended)
	assert.Equal(t, websocket.StatusPolicyViolation, socket.Closed())
	servertest.Await(t, "the bus again", func() bool { return len(c.Logs.Find("event", "bus_listening")) == 2 })
}

func TestAScheduleChoosesTheSectionAndBoundsTheExpiry(t *testing.T) {
	t.Parallel()
	// A zone in which it is about noon, so that the slot stays within today.
	offset := 12 - time.Now().UTC().Hour()
	c := servertest.New(t, servertest.SQLite).Set("CACHE_TTL=24h", fmt.Sprintf("OSM_TIMEZONE=Etc/GMT%+d", -offset))
	scouter := c.Start().SignIn(osmtest.Leader)
	hall := scouter.Pair(osmtest.Scouts)
	now := time.Now().In(time.FixedZone("", offset*3600))
	plan := func(start, end string) manage.Scoreboard {
		day := []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}[now.Weekday()]
		body := fmt.Sprintf(`{"schedule": [{"day": %q, "start": %q, "end": %q, "sectionId": 9002}]}`, day, start, end)
		return servertest.Decode[manage.Scoreboard](scouter.Do(http.MethodPatch, hall.Path, body).Want(http.StatusOK))
	}
	at := func(hour int) time.Time {
		return time.Date(now.Year(), now.Month(), now.Day(), hour, 0, 0, 0, now.Location()).UTC()
	}

	assert.EqualValues(t, osmtest.Cubs, *plan("9:00", "15:00").CurrentSectionID)
	assert.Equal(t, "Cubs", hall.Scores().Section.Name)
	assert.Equal(t, at(15), hall.Scores().CacheExpiresAt)
	assert.EqualValues(t, osmtest.Scouts, *plan("18:00", "20:00").CurrentSectionID)
	assert.Equal(t, "Scouts", hall.Scores().Section.Name)
	assert.Equal(t, at(18), hall.Scores().CacheExpiresAt)

	scouter.Do(http.MethodPatch, hall.Path, `{"name": "Den"}`).Want(http.StatusOK)
	assert.Len(t, scouter.Boards()[0].Schedule, 1)
	assert.Contains(t, scouter.Do(http.MethodPatch, hall.Path, `{"schedule": []}`).Body, `"schedule":[]`)
	assert.True(t, hall.Scores().CacheExpiresAt.After(at(23)))
}

func TestASocketAnswersPingsAndIsCutOffOnceItsHolderHasTooManyNewer(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start()
		scouter := r.SignIn(osmtest.Leader)
		for path, holders := range map[string][2]servertest.Client{
			"/ws/device": {scouter.Pair(osmtest.Scouts).Client, scouter.Pair(osmtest.Scouts).Client},
			"/ws/admin":  {scouter.Client, r.SignIn(osmtest.Leader).Client},
		} {
			// The first message shows that the hub has the socket, so they are counted in this order.
			open := func(holder servertest.Client) *servertest.Socket {
				socket := holder.Open(path)
				socket.Next()
				return socket
			}
			sockets := []*servertest.Socket{open(holders[1])}
			oldest := open(holders[0])
			for range push.MaxSockets {
				sockets = append(sockets, open(holders[0]))
			}
			oldest.Closed()
			for _, socket := range sockets {
				before := time.Now().UnixMilli()
				require.NoError(t, socket.Write(t.Context(), websocket.MessageText, []byte(`{"type": "ping", "sentMs": 1.5}`)))
				var nowMs int64
				for nowMs == 0 {
					message := socket.Next()
					require.NotEmpty(t, message, "a socket within the cap was closed")
					_, _ = fmt.Sscanf(message, `{"type":"pong","sentMs":1.5,"nowMs":%d}`, &nowMs)
				}
				assert.True(t, before <= nowMs && nowMs <= time.Now().UnixMilli())
			}
		}
	})
}
