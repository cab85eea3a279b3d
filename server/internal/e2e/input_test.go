package e2e_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

const goodAward = `{"patrolId": "501", "points": 5}`

func updates(awards ...string) string { return `{"updates": [` + strings.Join(awards, ",") + `]}` }

func repeated(award string, n int) string {
	return updates(strings.Repeat(award+",", n-1) + award)
}

func withNote(note string) string { return `{"patrolId": "501", "points": 1, "note": "` + note + `"}` }

func TestBadInputGetsItsErrorAndStoresNothing(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		leader := c.Start(httpOnly, noWait).SignIn(osmtest.OtherLeader)
		keyed, good := leader.With("X-Idempotency-Key", "k"), updates(goodAward)
		before := c.Dump()
		c.OSM.ResetCalls()

		for body, field := range map[string]string{
			"":                          "body",
			"patrolId=501":              "not valid JSON",
			good + "x":                  "not valid JSON",
			"[]":                        "body",
			"null":                      "body",
			"{}":                        "updates",
			`{"updates": null}`:         "updates",
			updates():                   "updates",
			updates("null"):             "updates[0]",
			repeated(goodAward, 101):    "updates",
			repeated(`{"x": 1}`, 100):   "more",
			updates(`{"points": 5}`):    "patrolId",
			updates(`{"patrolId": 1}`):  "points",
			updates(withNote("\xff")):   "UTF-8",
			updates(withNote(`\u0000`)): "updates[0].note",

			updates(withNote(strings.Repeat("é", 201))):                "updates[0].note",
			updates(`{"patrolId": "501", "points": 0}`):                "updates",
			updates(goodAward, `{"patrolId": "501", "points": 1001}`):  "updates[1].points",
			updates(goodAward, `{"patrolId": "501", "points": -1001}`): "updates[1].points",
			updates(`{"patrolId": "501", "points": 1.5}`):              "updates[0].points",
			updates(`{"patrolId": "501", "points": 1e30}`):             "updates[0].points",
			updates(`{"patrolId": "501", "points": "5"}`):              "updates[0].points",
			updates(`{"patrolId": "501", "points": 5, "notes": ""}`):   "updates[0].notes",
			updates(goodAward, `{"patrolId": "Eagles", "points": 5}`):  "updates[1].patrolId",
			updates(`{"patrolId": "", "points": 5}`):                   "updates[0].patrolId",
			updates(`{"patrolId": -2, "points": 5}`):                   "updates[0].patrolId",
			updates(`{"patrolId": 501.5, "points": 5}`):                "updates[0].patrolId",
			updates(`{"patrolId": true, "points": 5}`):                 "updates[0].patrolId",
			updates(`{"patrolId": 99999999999999999999, "points": 5}`): "updates[0].patrolId",
		} {
			reply := keyed.Post(servertest.ScoresPath, body)
			reply.WantError(400, "invalid_request", field)
			assert.Less(t, len(reply.Body), 600)
		}

		submit := func(header ...string) servertest.Reply {
			return keyed.With(header...).Post(servertest.ScoresPath, good)
		}
		submit("X-Idempotency-Key", "").WantError(400, "idempotency_key_required", "X-Idempotency-Key")
		submit("X-Idempotency-Key", strings.Repeat("k", 256)).WantError(400, "invalid_request", "idempotency key")
		submit("X-Idempotency-Key", "\xff").WantError(400, "invalid_request", "idempotency key")
		submit("Idempotency-Key", "other").WantError(400, "invalid_request", "Idempotency-Key")
		submit("X-Sync-Mode", "later").WantError(400, "invalid_request", "X-Sync-Mode")
		submit("X-CSRF-Token", "").WantError(403, "csrf_invalid", "X-CSRF-Token")
		submit("X-CSRF-Token", "wrong").WantError(403, "csrf_invalid", "X-CSRF-Token")
		submit("Cookie", "").WantError(401, "unauthorized", "")
		submit("Cookie", "patrolsync_session=wrong").WantError(401, "unauthorized", "")

		large := good + strings.Repeat(" ", 64<<10+1-len(good))
		keyed.Post(servertest.ScoresPath, large).WantError(413, "request_too_large", "64 KiB")
		chunked, err := keyed.Try(http.MethodPost, servertest.ScoresPath, io.MultiReader(strings.NewReader(large)))
		require.NoError(t, err)
		chunked.WantError(413, "request_too_large", "64 KiB")

		keyed.Post("/api/admin/sections/9002/scores", good).WantError(403, "forbidden", "section")
		keyed.Post("/api/admin/sections/scouts/scores", good).WantError(400, "invalid_request", "sectionId")
		for _, query := range []string{"limit=0", "limit=501", "limit=ten", "cursor=x", "status=lost"} {
			leader.Get(servertest.AwardsPath+"?"+query).WantError(400, "invalid_request", strings.Split(query, "=")[0])
		}
		leader.Post("/api/admin/awards/none/resolve", `{"action": "retry"}`).WantError(404, "not_found", "award")
		leader.Post("/api/admin/awards/%00/resolve", `{"action": "retry"}`).WantError(404, "not_found", "award")
		leader.Post("/api/admin/awards/none/resolve", `{"action": "undo"}`).WantError(400, "invalid_request", "action")
		leader.Get("/api/admin/nothing").WantError(404, "not_found", "route")
		leader.Do(http.MethodDelete, servertest.ScoresPath, "").WantError(405, "method_not_allowed", "POST")

		assert.Equal(t, before, c.Dump())
		assert.Zero(t, c.OSM.Count())
	})
}

func TestInputAtTheLimitsIsAccepted(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		leader := c.Start(httpOnly, noWait).SignIn(osmtest.Leader)
		note := strings.Repeat("🦅", 180) + `'; -- ? $1 <b>%_=1+1`
		for key, body := range map[string]string{
			strings.Repeat("k", 255): repeated(goodAward, 100),
			"a":                      updates(`{"patrolId": " 501 ", "points": 1000}`, `{"patrolId": 501, "points": -1000, "note": null}`),
			"A":                      updates(goodAward) + strings.Repeat(" ", 64<<10-len(updates(goodAward))),
			"%":                      updates(withNote(note + `\n`)),
		} {
			leader.With("X-Idempotency-Key", key, "X-Sync-Mode", "Background", "Content-Type", "application/x-www-form-urlencoded").
				Post(servertest.ScoresPath, body).Want(202)
		}
		var notes []string
		for _, award := range leader.History() {
			notes = append(notes, award.Note)
		}
		assert.Len(t, notes, 104)
		assert.Contains(t, notes, note)
	})
}

func TestRequestsAreLimitedForEachUser(t *testing.T) {
	t.Parallel()
	replica := servertest.New(t, servertest.SQLite).Start("REQUEST_LIMITS=true")
	leader, other := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
	sent := 0
	reply := leader.Get("/api/admin/sections")
	for ; reply.Status == 200 && sent < 20_000; sent++ {
		reply = leader.Get("/api/admin/sections")
	}
	reply.WantError(429, "rate_limited", "20 requests a second")
	assert.Equal(t, "1", reply.Header.Get("Retry-After"))
	assert.GreaterOrEqual(t, sent, 499)
	other.Session()
}

func TestABodySavedOnWindowsIsAccepted(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	body := "\uFEFF{\r\n\"updates\": [{\"patrolId\": 501, \"points\": 5}]\r\n}\r\n"
	c.Start().SignIn(osmtest.Leader).With("X-Idempotency-Key", "k").Post(servertest.ScoresPath, body).Want(200)
	assert.EqualValues(t, 5, c.Total(eagles))
}
