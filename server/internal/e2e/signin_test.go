package e2e_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestSessions(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		c.Set("PUBLIC_URL=https://scores.example.org/")
		first, second := c.Start(), c.Start()
		browser, callback := first.BeginSignIn(osmtest.Leader, "?next=/docs%3Fa%3Db")
		browser.URL = second.Public.URL
		done := browser.Get(callback).Want(302)
		assert.Equal(t, "/docs?a=b", done.Header.Get("Location"))
		assert.Negative(t, done.Cookie("patrolsync_signin").MaxAge)
		cookie := done.Cookie("patrolsync_session")
		assert.True(t, cookie.HttpOnly && cookie.Secure && cookie.SameSite == http.SameSiteLaxMode, cookie.Raw)
		assert.Equal(t, 7*24*3600, cookie.MaxAge)

		phone, laptop := first.SignIn(osmtest.Leader), second.SignIn(osmtest.Leader)
		assert.Regexp(t, `^{"authenticated":true,"user":{"osmUserId":4101,"name":"Test Leader"},"csrfToken":"[^"]+","pendingWrites":0,"needsAttention":0,"needsLogin":false,`+
			`"care":{"contact":"Test Leader","caretaker":true,"backupDue":false}}`,
			phone.On(second).Get("/api/admin/session").Body)
		phone.With("X-CSRF-Token", laptop.Session().CSRFToken).Post("/admin/logout", "").WantError(403, "csrf_invalid", "")
		assert.Negative(t, phone.Post("/admin/logout", "").Want(204).Cookie("patrolsync_session").MaxAge)
		phone.On(second).Get("/api/admin/session").WantError(401, "unauthorized", "")
		laptop.Award(eagles, 1).Want(200)
	})
}

func TestSignInsThatFail(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	replica := c.Start("REQUEST_LIMITS=true")
	browser, callback := replica.BeginSignIn(osmtest.Leader, "")
	stranger, _ := replica.BeginSignIn(osmtest.Leader, "")
	replica.Public.Get(callback).WantError(400, "invalid_request", "state")
	stranger.Get(callback).WantError(400, "invalid_request", "state")
	browser.Get(strings.Replace(callback, "code=", "error=access_denied&x=", 1)).WantError(403, "access_denied", "Try again")
	assert.Contains(t, stranger.With("Accept", "text/html").Get(callback).Want(400).Body, `<a href="/admin/login">`)
	for _, next := range []string{"//other.example", "/%5Cother.example", "https://other.example", "/%09/other.example"} {
		replica.Public.Get("/admin/login?moved=1&next="+next).WantError(400, "invalid_request", "next")
	}
	require.Zero(t, c.OSM.Count())

	c.OSM.Inject(osmtest.Fault{Effect: osmtest.InvalidClient})
	browser.Get(callback).WantError(502, "upstream_error", "client id")
	assert.NotEmpty(t, c.Logs.Find("event", "invalid_client"))
	c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Endpoint: osmclient.EndpointProfile})
	browser.Get(callback).WantError(502, "upstream_error", "OSM")
	reply := browser.Get(callback)
	reply.WantError(400, "invalid_request", "code")
	for sent := 0; reply.Status == 400 && sent < 200; sent++ {
		reply = browser.Get(callback)
	}
	reply.WantError(429, "rate_limited", "sign-ins")
	assert.NotContains(t, c.Dump(), "patrolsync_sessions:")
}

func TestAnothersSectionIsForbiddenOnEveryRoute(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.SetRight(osmtest.OtherLeader, osmtest.Scouts, osmtest.Hidden)
		replica := c.Start()
		leader, outsider := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		leader.Award(eagles, 5).Want(200)

		assert.Regexp(t, `^{"sections":\[\],"message":".*permission`, outsider.Get("/api/admin/sections").Body)
		for _, reply := range []servertest.Reply{
			outsider.Get(servertest.ScoresPath), outsider.Get(servertest.AwardsPath), outsider.Post(servertest.RefreshPath, ""),
			outsider.Undo(leader.History()[0].ID), outsider.Post("/api/admin/sections/9001/retry-failed", ""),
			outsider.Award(eagles, 1), outsider.Post("/api/admin/awards/"+leader.History()[0].ID+"/resolve", `{"action": "retry"}`),
		} {
			reply.WantError(403, "forbidden", "section")
		}
	})
}

func TestProfilesAreReadAgainDaily(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	leader := c.Start(httpOnly, noWait).SignIn(osmtest.Leader)
	c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Hidden)
	leader.Get(servertest.AwardsPath).Want(200)

	ageProfile(t, c)
	c.OSM.ResetCalls()
	leader.Award(eagles, 1).Want(202)
	assert.Zero(t, c.OSM.Count(), "accepting never calls OSM")
	leader.Get(servertest.AwardsPath).WantError(403, "forbidden", "section")
	assert.Equal(t, 1, c.OSM.Count())
}

func TestARevokedLeaderKeepsTheSectionForADayAtMost(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	leader := c.Start(httpOnly, noWait).SignIn(osmtest.Leader)
	board := leader.Pair(osmtest.Scouts)
	c.OSM.Revoke(osmtest.Leader)
	ageProfile(t, c)

	leader.Do("DELETE", board.Path, "").WantError(403, "auth_revoked", "Sign in")
	leader.Get(servertest.AwardsPath).WantError(403, "auth_revoked", "Sign in")
	leader.Award(eagles, 1).Want(202)
	assert.True(t, leader.Session().NeedsLogin)
	leader.Post("/admin/logout", "").Want(204)
}

// ageProfile makes the first leader's stored profile over a day old.
func ageProfile(t *testing.T, c *servertest.Cluster) {
	t.Helper()
	store, err := sqlcreds.New(t.Context(), testenv.Open(t, c.Settings["DATABASE_URL"]))
	require.NoError(t, err)
	record, err := store.Get(t.Context(), osmtest.Leader)
	require.NoError(t, err)
	record.ReadAt, record.Version = record.ReadAt.Add(-25*time.Hour), record.Version+1
	stored, err := store.Put(t.Context(), record, record.Version-1)
	require.True(t, stored, err)
}
