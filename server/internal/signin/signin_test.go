package signin_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestTheCallbackTellsTheAppWhoSignedIn(t *testing.T) {
	t.Parallel()
	browser, callback := servertest.New(t, servertest.SQLite).Start().BeginSignIn(osmtest.Leader, "")
	address, err := url.Parse(callback)
	require.NoError(t, err)

	reply := browser.Get(callback).Want(302)
	cookie := reply.Cookie("patrolsync_signed_in")
	assert.Equal(t, reply.Cookie("patrolsync_session").MaxAge, cookie.MaxAge, "the app may be opened long after the sign-in")
	assert.False(t, cookie.HttpOnly)
	assert.Equal(t, "/admin/", cookie.Path)
	value, err := url.PathUnescape(cookie.Value)
	require.NoError(t, err)
	assert.JSONEq(t, `{"state": "`+address.Query().Get("state")+`", "userId": 4101, "name": "Test Leader", "sectionIds": [9001, 9002]}`, value)
}

func TestAFailedSignInSaysWhyAndLeadsBack(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	browser, callback := c.Start().BeginSignIn(osmtest.Leader, "")
	browser = browser.With("Accept", "text/html")
	withError := func(code string) string { return strings.Replace(callback, "code=", "error="+code+"&x=", 1) }

	for _, tc := range []struct {
		path   string
		status int
		says   string
	}{
		{withError("access_denied"), 403, "allow this application"},
		{withError("invalid_scope"), 502, "permissions that this server asks for (invalid_scope)"},
		{withError("temporarily_unavailable"), 502, "Try again shortly"},
		{withError("unauthorized_client"), 502, "(unauthorized_client)"},
		{withError("Ring+this+number"), 502, "(unknown)"},
		{"/admin/callback?code=used&state=old", 400, "has been used already"},
	} {
		page := browser.Get(tc.path).Want(tc.status).Body
		assert.Contains(t, page, tc.says)
		assert.Contains(t, page, `href="/admin/">Back to awarding`)
		assert.NotContains(t, page, "state")
	}
	assert.Len(t, c.Logs.Find("event", "sign_in_refused"), 4, "a leader who declines is no fault")
	assert.NotEmpty(t, c.Logs.Find("osm_error", "invalid_scope"))
}
