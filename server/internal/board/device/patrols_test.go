package device_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/kv/kvjson"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/patrolcache/rediscache"
	"github.com/patrolsync/patrolsync/patrolcache/sqlcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/board/device"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

const path = servertest.PatrolsPath

func TestMain(m *testing.M) { servertest.Main(m) }

// hammer asks for a board's scores over several connections, until stop.
func hammer(t *testing.T, hall servertest.Board, connections int) (stop func()) {
	var asking sync.WaitGroup
	done := make(chan struct{})
	for range connections {
		asking.Go(func() {
			for assert.Equal(t, http.StatusOK, hall.Get(path).Status) {
				select {
				case <-done:
					return
				case <-time.After(time.Millisecond):
				}
			}
		})
	}
	return func() {
		close(done)
		asking.Wait()
	}
}

// askAll has every board ask at once.
func askAll(all []servertest.Board) (scores []device.BoardScores) {
	replies := make([]servertest.Reply, len(all))
	var asking sync.WaitGroup
	for i, hall := range all {
		asking.Go(func() { replies[i] = hall.Get(path) })
	}
	asking.Wait()
	for _, reply := range replies {
		scores = append(scores, servertest.Decode[device.BoardScores](reply.Want(http.StatusOK)))
	}
	return scores
}

func pairMany(c *servertest.Cluster, n int) (leader servertest.Leader, all []servertest.Board) {
	a, b := c.StartTwo()
	leaders := []servertest.Leader{a.SignIn(osmtest.Leader), b.SignIn(osmtest.OtherLeader)}
	for i := range n {
		all = append(all, leaders[i%2].Pair(osmtest.Scouts).On([]*servertest.Replica{a, b}[i/2%2]))
	}
	return leaders[0], all
}

// endTTL makes the Scouts' snapshot due to be read again, as if its TTL had passed.
func endTTL(t *testing.T, c *servertest.Cluster) {
	t.Helper()
	store, err := sqlcache.New(t.Context(), testenv.Open(t, c.Settings["DATABASE_URL"]))
	require.NoError(t, err)
	if c.Redis != nil {
		prefix, err := kvjson.Get[string](t.Context(), store, "cache-prefix")
		require.NoError(t, err)
		store = rediscache.New(c.Redis.Client, c.Redis.Prefix+":"+strings.TrimSuffix(prefix, ":"))
	}
	_, err = kvjson.Update(t.Context(), store, fmt.Sprint("patrols:", osmtest.Scouts), func(entry map[string]json.RawMessage) (map[string]json.RawMessage, time.Duration) {
		require.Contains(t, entry, "freshUntil")
		delete(entry, "freshUntil")
		return entry, time.Hour
	})
	require.NoError(t, err)
}

func TestAHundredBoardsCauseOneReadForEachTTL(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		_, all := pairMany(c.Set("CACHE_TTL=24h"), 100)
		c.OSM.ResetCalls()
		for reads := int64(1); reads <= 2; reads++ {
			c.OSM.SetTotal(osmtest.Scouts, osmtest.Eagles, reads)
			// A board can get the old scores from a shared reply, or if the read is slow.
			servertest.Await(t, "every board to have the new total", func() bool {
				return !slices.ContainsFunc(askAll(all), func(s device.BoardScores) bool { return s.Patrols[0].Score != reads })
			})
			askAll(all[:4])
			assert.EqualValues(t, reads, c.OSM.Count())
			endTTL(t, c)
		}
	})
}

func TestWhileOSMFailsBoardsGetStaleScoresAndLeaveItAlone(t *testing.T) {
	t.Parallel()
	for effect, state := range map[osmtest.Effect]ratelimit.Level{
		osmtest.BadGateway: ratelimit.LevelNone, osmtest.RateLimited: ratelimit.LevelBlocked, osmtest.BlockHeader: ratelimit.LevelBlocked,
	} {
		t.Run(string(effect), func(t *testing.T) {
			t.Parallel()
			c := servertest.New(t, servertest.PostgresRedis).Set("CACHE_TTL=24h")
			c.OSM.SetTotal(osmtest.Scouts, osmtest.Eagles, 32)
			_, all := pairMany(c, 20)
			askAll(all)
			c.OSM.Inject(osmtest.Fault{Effect: effect, Times: osmtest.Always, RetryAfter: time.Hour})
			endTTL(t, c)
			servertest.Await(t, "the failure to be met", func() bool {
				scores := askAll(all[:2])
				return scores[0].Stale && scores[1].Stale && scores[0].RateLimitState == state && scores[1].RateLimitState == state
			})
			c.OSM.ResetCalls()
			for range 5 {
				asked := time.Now()
				for _, scores := range askAll(all) {
					assert.True(t, scores.Stale && scores.CacheExpiresAt.After(asked))
					assert.EqualValues(t, 32, scores.Patrols[0].Score)
				}
			}
			assert.Zero(t, c.OSM.Count())
		})
	}
}

func TestTheReplyIsAsEveryBoardNeedsIt(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	c.OSM.SetPatrol(osmtest.Scouts, osmclient.Patrol{ID: osmtest.Eagles, Name: "<script>alert(1)</script>", Members: 2, Points: -7})
	leader := c.Start().SignIn(osmtest.Leader)
	hall := leader.Pair(osmtest.Scouts)
	assert.Nil(t, leader.Boards()[0].LastSeenAt)

	first := hall.Get(path).Want(http.StatusOK)
	assert.Equal(t, "application/json", first.Header.Get("Content-Type"))
	assert.Regexp(t, `"from_cache":false,"stale":false,"cached_at":"[\d-]+T\d\d:\d\d:\d\dZ","cache_expires_at":"[\d-]+T\d\d:\d\d:\d\dZ",`+
		`"rate_limit_state":"NONE","settings":{"patrolColors":{}},"websocket":{"requested":true}}$`, first.Body)
	assert.Contains(t, first.Body, `{"id":"501","name":"\u003cscript\u003ealert(1)\u003c/script\u003e","score":-7,"pendingDelta":0,"hasPending":false}`)
	scores := hall.Scores()
	assert.True(t, scores.FromCache)
	assert.InDelta(t, 300, scores.CacheExpiresAt.Sub(scores.CachedAt).Seconds(), 1)
	assert.NotNil(t, leader.Boards()[0].LastSeenAt)
	assert.False(t, leader.Boards()[0].Online)

	again := hall.With("If-None-Match", `"other", `+first.Header.Get("ETag"))
	assert.Empty(t, again.Get(path).Want(http.StatusNotModified).Body)
	leader.Award(osmtest.Foxes, 1).Want(http.StatusOK)
	again.Get(path).Want(http.StatusOK)

	assert.Contains(t, leader.Pair(0).Get(path).Want(http.StatusOK).Body, `"patrols":[]`)
	hall.Get(servertest.ScoresPath).WantError(http.StatusUnauthorized, "unauthorized", "")
	leader.Get(path).WantError(http.StatusUnauthorized, "unauthorized", "")
	hall.With("Authorization", "bearer  "+hall.Token).Get(path).Want(http.StatusOK)
}

func TestALowBudgetLengthensTheTTL(t *testing.T) {
	t.Parallel()
	for remaining, minutes := range map[int]float64{150: 10, 50: 15, 15: 30} {
		c := servertest.New(t, servertest.SQLite)
		hall := c.Start().SignIn(osmtest.Leader).Pair(osmtest.Scouts)
		c.OSM.SetRemaining(osmtest.Leader, remaining)
		scores := hall.Scores()
		assert.Equal(t, ratelimit.LevelDegraded, scores.RateLimitState)
		assert.InDelta(t, minutes*60, scores.CacheExpiresAt.Sub(scores.CachedAt).Seconds(), 1)
	}
}

func TestErrorsWithNoScoresToFallBackOn(t *testing.T) {
	t.Parallel()
	for effect, want := range map[osmtest.Effect]struct {
		status int
		code   string
	}{
		osmtest.RateLimited: {429, "rate_limited"}, osmtest.BlockPage: {503, "service_blocked"}, osmtest.Forbidden: {400, "section_not_found"},
		osmtest.BadGateway: {502, "upstream_error"}, osmtest.HTMLPage: {502, "upstream_error"}, osmtest.Garbled: {500, "internal_error"},
	} {
		t.Run(string(effect), func(t *testing.T) {
			t.Parallel()
			c := servertest.New(t, servertest.SQLite).Set("CACHE_TTL=24h")
			hall := c.Start().SignIn(osmtest.Leader).Pair(osmtest.Scouts)
			c.OSM.Inject(osmtest.Fault{Effect: effect, Times: osmtest.Always, RetryAfter: time.Hour})
			c.OSM.ResetCalls()
			for range 3 {
				reply := hall.Get(path)
				if reply.WantError(want.status, want.code, ""); want.status == http.StatusTooManyRequests {
					wantWait(t, reply)
				}
			}
			assert.Equal(t, 1, c.OSM.Count())
		})
	}
}

func wantWait(t *testing.T, reply servertest.Reply) {
	assert.Contains(t, reply.Body, `"retry_after":`+reply.Header.Get("Retry-After")+",")
	assert.Regexp(t, `"blocked_until":"[\d-]+T\d\d:\d\d:\d\dZ"`, reply.Body)
}

func TestABoardIsLimitedAlone(t *testing.T) {
	t.Parallel()
	leader := servertest.New(t, servertest.SQLite).Start("REQUEST_LIMITS=true").SignIn(osmtest.Leader)
	hall, other := leader.Pair("null"), leader.Pair("null")
	reply, served := hall.Get(path), 0
	for ; reply.Status != http.StatusTooManyRequests; reply = hall.Get(path) {
		served++
		require.Less(t, served, 20000)
	}
	assert.GreaterOrEqual(t, served, 500)
	wantWait(t, reply)
	other.Get(path).WantError(http.StatusBadRequest, "section_not_configured", "section")
}

func TestBetweenTerms(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.SetTerms(osmtest.Scouts, osmclient.Term{ID: osmtest.ScoutsTerm, Name: "Last", Start: "2020-01-01", End: "2020-04-01"})
		leader, all := pairMany(c, 4)
		c.OSM.ResetCalls()
		for _, hall := range all {
			hall.Get(path).WantError(http.StatusConflict, "not_in_term", "between terms")
		}
		assert.Zero(t, c.OSM.Count())
		leader.Do(http.MethodPut, "/api/admin/sections/9001/settings", `{"showBetweenTerms": true}`).Want(http.StatusOK)
		for _, scores := range askAll(all) {
			assert.Len(t, scores.Patrols, 6)
		}
	})
}
