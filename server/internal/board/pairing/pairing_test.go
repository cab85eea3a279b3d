package pairing_test

import (
	"image/png"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func pair(l servertest.Leader, code string) servertest.Reply {
	return l.Post(manage.Path, `{"sectionId": 9001, "userCode": "`+code+`"}`)
}

// atOnce counts the calls that get a status.
func atOnce(calls, status int, call func(i int) servertest.Reply) int {
	var n atomic.Int64
	var calling sync.WaitGroup
	for i := range calls {
		calling.Go(func() {
			if call(i).Status == status {
				n.Add(1)
			}
		})
	}
	calling.Wait()
	return int(n.Load())
}

func TestOAuth2sDeviceFlowPairsABoard(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.StartTwo()
		client := oauth2.Config{ClientID: "hall", Scopes: []string{"scores"}, Endpoint: oauth2.Endpoint{
			DeviceAuthURL: a.Public.URL + "/device/authorize", TokenURL: b.Public.URL + "/device/token",
		}}
		code, err := client.DeviceAuth(t.Context())
		require.NoError(t, err)
		assert.Regexp(t, `^[A-Z]{4}-[A-Z]{4}$`, code.UserCode)
		assert.Equal(t, code.VerificationURI+"?user_code="+code.UserCode, code.VerificationURIComplete)
		assert.EqualValues(t, 5, code.Interval)
		pair(a.SignIn(osmtest.Leader), " "+strings.ToLower(strings.ReplaceAll(code.UserCode, "-", " "))).Want(http.StatusCreated)

		code.Interval = 1
		token, err := client.DeviceAccessToken(t.Context(), code)
		require.NoError(t, err)
		assert.True(t, token.Expiry.After(time.Now().AddDate(10, 0, 0)))
		reply, err := client.Client(t.Context(), token).Get(a.Public.URL + servertest.PatrolsPath)
		require.NoError(t, err)
		defer reply.Body.Close()
		assert.Equal(t, http.StatusOK, reply.StatusCode)
	})
}

func TestPolling(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start()
		leader, device, db := r.SignIn(osmtest.Leader), r.Public, testenv.Open(t, c.Settings["DATABASE_URL"])
		exec := func(statement string, args ...any) {
			_, err := db.Exec(statement, args...)
			require.NoError(t, err)
		}
		polled := func(ago time.Duration) {
			exec("UPDATE patrolsync_pairings SET polled_at = $1", time.Now().Add(-ago).UnixMicro())
		}
		code := device.AskCode()
		device.Poll(code).WantError(400, "authorization_pending", "")
		polled(2600 * time.Millisecond)
		device.With("Authorization", "Basic aGFsbDo=").Poll(code).WantError(400, "authorization_pending", "")
		polled(-time.Hour) // However slow the machine, what follows is too soon.
		device.Poll(code).WantError(400, "authorization_pending", "")
		polled(-time.Hour)
		device.Poll(code).WantError(400, "slow_down", "")

		assert.Equal(t, 1, atOnce(5, http.StatusCreated, func(int) servertest.Reply { return pair(leader, code.UserCode) }))
		assert.Equal(t, 1, atOnce(5, http.StatusOK, func(int) servertest.Reply { return device.Poll(code) }))
		device.Poll(code).WantError(400, "expired_token", "")
		pair(leader, code.UserCode).Want(http.StatusOK)
		pair(r.SignIn(osmtest.OtherLeader), code.UserCode).WantError(400, "invalid_request", "No board is waiting")
		require.Len(t, leader.Boards(), 1)

		code = device.AskCode()
		id := servertest.Decode[manage.Scoreboard](pair(leader, code.UserCode)).ID
		leader.Do(http.MethodDelete, manage.Path+"/"+id, "").Want(http.StatusNoContent)
		device.Poll(code).WantError(400, "access_denied", "")

		// This board was restarted, and never comes for its token.
		assert.Contains(t, pair(leader, device.AskCode().UserCode).Body, `"waiting":true`)
		code = device.AskCode()
		exec("UPDATE patrolsync_pairings SET expires_at = $1", time.Now().UnixMicro())
		device.Poll(code).WantError(400, "expired_token", "")
		pair(leader, code.UserCode).WantError(400, "invalid_request", "No board is waiting")
		fresh := device.AskCode()
		service := pairing.NewPairings(testenv.Wrap(t, db), pairing.Config{Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, service.DeleteExpired(t.Context()))
		assert.NotContains(t, c.Dump(), code.UserCode)
		assert.Contains(t, c.Dump(), fresh.UserCode)
		require.Len(t, leader.Boards(), 1)
		assert.False(t, leader.Boards()[0].Waiting)
	})
}

func TestBadRequestsFromBoards(t *testing.T) {
	t.Parallel()
	device := servertest.New(t, servertest.SQLite).Start("DEVICE_CLIENT_IDS=pi, test-board", "REQUEST_LIMITS=true", "PUBLIC_URL=https://scores.1st-example.org.uk").Public
	device.Post("/device/authorize", "").WantError(400, "invalid_request", "client_id")
	device.Post("/device/authorize", `{"client_id": `).WantError(400, "invalid_request", "body")
	for field, reply := range map[string]servertest.Reply{
		"client_id":   device.Post("/device/authorize", `{"client_id": 1e999999}`),
		"grant_type":  device.Post("/device/token", `{"grant_type": ["password"]}`),
		"device_code": device.Poll(pairing.DeviceAuthorization{}),
		"code":        device.Get("/device/qr?code=1"),
	} {
		reply.WantError(400, "invalid_request", field)
		assert.Contains(t, reply.Body, `"field":"`+field+`"`)
	}
	device.Post("/device/authorize", "client_id=%00").WantError(400, "invalid_request", "client_id")
	device.Post("/device/authorize", "client_id=other").WantError(401, "invalid_client", "DEVICE_CLIENT_IDS")
	device.Post("/device/token", "grant_type=password").WantError(400, "unsupported_grant_type", "")
	device.Get("/device/qr?code=https://elsewhere").WantError(400, "invalid_request", "code")

	code := device.AskCode()
	assert.Equal(t, "https://scores.1st-example.org.uk/d/"+code.UserCode, code.Short)
	_, err := png.Decode(strings.NewReader(device.Get("/device/qr?code=" + code.UserCode).Want(200).Body))
	require.NoError(t, err)
	began := time.Now()
	given := 1 + atOnce(60, http.StatusOK, func(int) servertest.Reply { return device.Post("/device/authorize", "client_id=pi") })
	assert.InDelta(t, 30, given, 1+time.Since(began).Seconds()/2)
}

func TestWrongCodesAreLimitedOverAllReplicas(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.Set("REQUEST_LIMITS=true").StartTwo()
		leader := a.SignIn(osmtest.Leader)
		for range 11 {
			leader.Pair(osmtest.Scouts) // Right codes do not count.
		}
		assert.Equal(t, 10, atOnce(30, http.StatusBadRequest, func(i int) servertest.Reply {
			if i%2 == 0 {
				return leader.On(b).Get("/device?user_code=BBBB-BBBB")
			}
			return pair(leader, "BBBB-BBBB")
		}))
		code := a.Public.AskCode().UserCode
		refused := pair(leader, code)
		refused.WantError(http.StatusTooManyRequests, "rate_limited", "wrong codes")
		assert.NotEmpty(t, refused.Header.Get("Retry-After"))
		pair(b.SignIn(osmtest.OtherLeader), code).Want(http.StatusCreated)

		_, err := testenv.Open(t, c.Settings["DATABASE_URL"]).Exec("UPDATE patrolsync_pairing_guesses SET expires_at = expires_at - 600000000")
		require.NoError(t, err)
		leader.Pair(osmtest.Scouts)
	})
}

func TestThePageSaysWhatToDoToThoseWhoCannotPair(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start()
		leader, page := r.SignIn(osmtest.Leader), "/device?user_code="+r.Public.AskCode().UserCode
		html := r.Redeem(leader.MakePass(osmtest.Scouts, `{"name": "Sam", "hours": 2}`)).Get(page).Want(http.StatusForbidden).Body
		assert.Contains(t, html, "Ask a leader")
		assert.NotContains(t, html, "Signed in as", "a helper is not their leader")

		logins, err := sqlcreds.New(t.Context(), testenv.Open(t, c.Settings["DATABASE_URL"]))
		require.NoError(t, err)
		login, err := logins.Get(t.Context(), osmtest.Leader)
		require.NoError(t, err)
		login.Revoked, login.ReadAt, login.Version = true, login.ReadAt.Add(-25*time.Hour), login.Version+1
		stored, err := logins.Put(t.Context(), login, login.Version-1)
		require.True(t, stored, err)
		signIn := leader.Get(page).Want(http.StatusFound).Header.Get("Location")
		assert.Equal(t, "/admin/login?next="+url.QueryEscape(page), signIn)
		assert.Contains(t, leader.Get(signIn+"&moved=1").Want(http.StatusFound).Header.Get("Location"), c.Settings["OSM_BASE_URL"], "the old session does not bounce back")
	})
}

func TestTapsOnDenyThatRaceAllSayRefused(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start()
		leader := r.SignIn(osmtest.Leader)
		browser, csrf := leader.With("Content-Type", "application/x-www-form-urlencoded"), leader.Session().CSRFToken
		for range 3 {
			form := "action=deny&user_code=" + r.Public.AskCode().UserCode + "&csrf_token=" + csrf
			assert.Equal(t, 8, atOnce(8, http.StatusOK, func(int) servertest.Reply { return browser.Post("/device", form) }))
		}
	})
}

func TestThePage(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	c.OSM.AddUser(4200, "<script>Akela", osmtest.Cubs)
	r := c.Start()
	code := servertest.Decode[pairing.DeviceAuthorization](r.Public.Post("/device/authorize", "client_id=<script>alert(1)</script>"))

	// From the QR code, through the sign-in, and back.
	page := r.Public.Get("/d/" + strings.ToLower(code.UserCode)).Want(http.StatusFound).Header.Get("Location")
	login := r.Public.Get(page).Want(http.StatusFound).Header.Get("Location")
	browser, callback := r.BeginSignIn(4200, strings.TrimPrefix(login, "/admin/login"))
	page = browser.Get(callback).Want(http.StatusFound).Header.Get("Location")
	assert.Equal(t, "/device?user_code="+code.UserCode, page)

	leader := r.SignIn(4200)
	browser = leader.With("X-CSRF-Token", "", "Content-Type", "application/x-www-form-urlencoded")
	csrf := leader.Session().CSRFToken
	html := browser.Get(page + "&action=approve&section_id=9002&csrf_token=" + csrf).Want(http.StatusOK).Body
	for _, want := range []string{code.UserCode, "&lt;script&gt;alert(1)", "Cubs", "127.0.0.1.", csrf} {
		assert.Contains(t, html, want)
	}
	assert.NotContains(t, html, "<script")
	assert.NotContains(t, html, "Scouts")
	assert.NotContains(t, browser.Get("/device?user_code="+url.QueryEscape(`"><script>`)).Want(http.StatusBadRequest).Body, "<script")
	assert.Contains(t, browser.Get("/device").Want(http.StatusOK).Body, `href="/admin/">Back to awarding`)
	browser.Get("/device/page.css").Want(http.StatusOK)

	form := "user_code=" + code.UserCode + "&name=Den&action=approve&section_id="
	browser.Post("/device", form+"9002&csrf_token=wrong").Want(http.StatusForbidden)
	browser.Post("/device", form+"9001&csrf_token="+csrf).Want(http.StatusForbidden)
	assert.Contains(t, browser.Post("/device", form+"&csrf_token="+csrf).Want(http.StatusBadRequest).Body, `value="Den"`)
	assert.Empty(t, leader.Boards())
	assert.Contains(t, browser.Post("/device", form+"9002&csrf_token="+csrf).Want(http.StatusOK).Body, "The board is paired")
	r.Public.Poll(code).Want(http.StatusOK)
	for _, again := range []servertest.Reply{browser.Post("/device", form+"9002&csrf_token="+csrf), browser.Get(page)} {
		assert.Contains(t, again.Want(http.StatusOK).Body, "The board is paired")
	}
	require.Len(t, leader.Boards(), 1)
	assert.Equal(t, "Den", leader.Boards()[0].Name)

	code = r.Public.AskCode()
	for range 2 {
		assert.Contains(t, browser.Post("/device", "action=deny&user_code="+code.UserCode+"&csrf_token="+csrf).Want(http.StatusOK).Body, "refused")
	}
	r.Public.Poll(code).WantError(400, "access_denied", "")
	r.Public.Poll(code).WantError(400, "access_denied", "")
	browser.Get("/device?user_code=" + code.UserCode).Want(http.StatusBadRequest)
}

func TestMain(m *testing.M) { servertest.Main(m) }
