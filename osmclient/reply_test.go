package osmclient_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// answering returns a rig whose every call gets one reply. header is names and values in turn.
func answering(t *testing.T, status int, body string, header ...string) rig {
	t.Helper()
	fake := osmtest.New(osmtest.Config{Now: func() time.Time { return epoch }}).AddSample()
	cfg := fake.ClientConfig("http://osm.invalid")
	cfg.Transport = transportFunc(func(*http.Request) (*http.Response, error) {
		resp := &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
		for i := 0; i < len(header); i += 2 {
			resp.Header.Set(header[i], header[i+1])
		}
		return resp, nil
	})
	return rig{fake, newClient(t, cfg), fake.Auth(osmtest.Leader)}
}

func TestJudgingReplies(t *testing.T) {
	const (
		write, read    = osmclient.EndpointSetPoints, osmclient.EndpointPatrols
		token, profile = osmclient.EndpointToken, osmclient.EndpointProfile
		title          = "<title>Online Scout Manager (OSM): Blocked</title>"
		dead           = `{"error":{"code":"access-error-2"}}`
	)
	html, blocked := []string{"Content-Type", "text/html; charset=UTF-8"}, []string{"X-Blocked", ""}
	for i, c := range []struct {
		endpoint   osmclient.Endpoint
		status     int
		body       string
		header     []string
		reason     string
		notApplied bool
	}{
		{write, 200, "\uFEFF [ ]\r\n", html, "", false},
		{write, 200, "null", nil, "bad_reply", false},
		{write, 200, `{"ok":1}`, nil, "bad_reply", false},
		{write, 200, "[1]", nil, "bad_reply", false},
		{write, 200, "[] []", nil, "bad_reply", false},
		{write, 204, "", nil, "unavailable", false},
		{write, 200, `{"status":false,"error":"access-error-2"}`, nil, "token_dead", true},
		{write, 500, dead, nil, "unavailable", false},
		{write, 200, dead, blocked, "blocked", false},
		{write, 429, "", blocked, "blocked", true},
		{write, 503, "", blocked, "blocked", false},
		{write, 429, "<html>slow down", html, "rate_limited", true},
		{write, 403, "<html>a proxy", nil, "unavailable", true},
		{write, 403, `{"error":"You must be logged in."}`, nil, "token_dead", true},
		{write, 403, `{"error":{"code":"x","message":"You need to be  Logged-in"}}`, nil, "token_dead", true},
		{write, 403, `{"message":"Unauthenticated."}`, nil, "token_dead", true},
		{write, 403, "Not logged in", nil, "token_dead", true},
		{write, 403, `{"error":"The logged in user may not do this","data":"must be logged in"}`, nil, "forbidden", true},
		{write, 403, "<html>You must be logged in to use this Wi-Fi", nil, "unavailable", true},
		{write, 200, `{"status":false,"error":"You must be logged in."}`, nil, "refused", false},
		{read, 511, `{"error":"You must be logged in."}`, nil, "unavailable", false},
		{read, 302, "", []string{"Location", "http://wifi.invalid/"}, "unavailable", false},
		{write, 401, "", html, "token_dead", true},
		{write, 404, "{}", nil, "unavailable", true},
		{write, 200, "Warning: <TITLE lang=en>\n Online Scout Manager (OSM):  Blocked </TITLE>", html, "blocked", false},
		{write, 200, "<html><title>Down</title>Online Scout Manager (OSM): Blocked", html, "unavailable", false},
		{read, 200, `{"1":{"name":"` + title + `"}}`, html, "", false},
		{read, 200, `{"1":{"name":"` + title, html, "bad_reply", false},
		{read, 200, `{"error":"Privatechild"}`, nil, "bad_reply", false},
		{read, 200, `{"1":"Privatechild"}`, nil, "bad_reply", false},
		{read, 200, `{"1":{"patrolid":"2"}}`, nil, "bad_reply", false},
		{profile, 200, `{"status":true,"data":null}`, nil, "bad_reply", false},
		{profile, 200, `{"data":{"user_id":1,"sections":"Privatechild"}}`, nil, "bad_reply", false},
		{profile, 200, `{"data":{"user_id":1,"sections":[{}]}}`, nil, "bad_reply", false},
		{token, 401, "<html>a proxy", nil, "unavailable", true},
		{token, 401, "", nil, "unavailable", true},
		{token, 400, `{"error":"invalid_client"}`, nil, "invalid_client", true},
		{token, 400, `{"error":"invalid_request"}`, nil, "invalid_request", true},
		{token, 500, `{"error":"invalid_grant"}`, nil, "unavailable", false},
		{token, 200, `{"token_type":"Bearer"}`, nil, "bad_reply", false},
	} {
		_, err := answering(t, c.status, c.body, c.header...).call(t.Context(), c.endpoint)
		require.Equal(t, c.reason, osmclient.KindName(err), "row %d: %v", i, err)
		require.Equal(t, c.notApplied, osmclient.NotApplied(err), "row %d", i)
		require.NotContains(t, fmt.Sprint(err), "Privatechild", "row %d", i)
	}
}

func TestABadReplyIsDescribed(t *testing.T) {
	_, err := answering(t, 200, `{"data":{}}`, "Content-Type", "application/json").call(t.Context(), osmclient.EndpointProfile)
	require.EqualError(t, err,
		`osm profile: OSM's reply was not understood (status 200): $.data.user_id is not an id (type "application/json", 11 bytes)`)
}

func TestPoints(t *testing.T) {
	read := func(points string) osmclient.Patrol {
		r := answering(t, 200, `{"1":{"name":"A"`+points+`},"2":{"name":"B","points":"7"}}`)
		patrols, _, err := r.client.Patrols(t.Context(), r.auth, 1, 1)
		require.NoError(t, err)
		require.Equal(t, osmclient.Patrol{ID: 2, Name: "B", Points: 7}, patrols[1])
		return patrols[0]
	}
	for points, want := range map[string]int64{`32`: 32, `"32"`: 32, `" 32 "`: 32, `"-5"`: -5, `0`: 0, `"32.00"`: 32} {
		require.Equal(t, osmclient.Patrol{ID: 1, Name: "A", Points: want}, read(`,"points":`+points), points)
	}
	require.True(t, read("").PointsUnreadable)
	for _, points := range []string{`null`, `""`, `"many"`, `1.5`, `"1,000"`, `1e3`, `1.0e3`, `false`, `[]`, `"0x10"`, `9223372036854775807`} {
		require.True(t, read(`,"points":`+points).PointsUnreadable, points)
	}
}

func TestAProfileSurvivesOddTerms(t *testing.T) {
	r := answering(t, 200, `{"data":{"user_id":"7","full_name":"A\u0000","sections":[
		{"section_id":"1","terms":null}, {"section_id":2},
		{"section_id":3,"terms":{"4":{"term_id":"5","startdate":"2026-01-01","enddate":"2026-01-01"},
			"9":{"term_id":6,"startdate":"0000-00-00","enddate":"2026-01-01"}}}]}}`)
	profile, _, err := r.client.Profile(t.Context(), r.auth)
	require.NoError(t, err)
	require.Equal(t, osmclient.Profile{UserID: 7, Name: "A\uFFFD", Sections: []osmclient.Section{
		{ID: 1}, {ID: 2}, {ID: 3, Terms: []osmclient.Term{{ID: 5, Start: "2026-01-01", End: "2026-01-01"}}},
	}}, profile)
}

func TestATokenWithNoLifeLastsAnHour(t *testing.T) {
	r := answering(t, 200, `{"access_token":"a","refresh_token":"r"}`, "Content-Type", "text/plain")
	token, _, err := r.client.Exchange(t.Context(), "code", "verifier")
	require.NoError(t, err)
	require.Equal(t, osmclient.Token{
		AccessToken: osmclient.NewSecret("a"), RefreshToken: osmclient.NewSecret("r"), Expiry: epoch.Add(time.Hour),
	}, token)
}

func limited(t *testing.T, limit, remaining, reset, retryAfter string) (*osmclient.Budget, time.Duration) {
	t.Helper()
	meta, err := answering(t, 429, "",
		"X-RateLimit-Limit", limit, "X-RateLimit-Remaining", remaining, "X-RateLimit-Reset", reset, "Retry-After", retryAfter,
	).call(t.Context(), osmclient.EndpointPatrols)
	until, ok := osmclient.RetryAt(err)
	require.True(t, ok)
	return meta.Budget, until.Sub(epoch)
}

func TestLimitHeaders(t *testing.T) {
	for i, c := range []struct {
		limit, remaining, reset, retryAfter string
		budget                              *osmclient.Budget
		wait                                time.Duration
	}{
		{"", "", "", "", nil, time.Minute},
		{"1000", "none", "120", "", nil, 2 * time.Minute},
		{"1000", "-1", "", "-1", nil, time.Minute},
		{"1000", " 0 ", "120", "5", &osmclient.Budget{Limit: 1000, Reset: epoch.Add(2 * time.Minute)}, 5 * time.Second},
		{"?", "3", "1790881200", "soon", &osmclient.Budget{Remaining: 3}, time.Minute},
		{"", "", "", "0", nil, time.Second},
		{"", "", "", "Thu, 01 Oct 2026 18:00:00 GMT", nil, time.Second},
		{"", "", "", "Thu, 01 Oct 2026 21:00:00 GMT", nil, 2 * time.Hour},
		{"", "", "", "Fri, 01 Oct 9999 21:00:00 GMT", nil, time.Minute},
	} {
		budget, wait := limited(t, c.limit, c.remaining, c.reset, c.retryAfter)
		require.Equal(t, c.budget, budget, i)
		require.Equal(t, c.wait, wait, i)
	}
}

func FuzzLimitHeaders(f *testing.F) {
	f.Add("1000", "999", "3600", "30")
	f.Add("", "0", "99999999999999999999", "Thu, 01 Oct 2026 21:00:00 GMT")
	f.Fuzz(func(t *testing.T, limit, remaining, reset, retryAfter string) {
		const week = 7 * 24 * time.Hour
		budget, wait := limited(t, limit, remaining, reset, retryAfter)
		require.True(t, wait >= time.Second && wait <= week, wait)
		if budget != nil {
			require.True(t, budget.Limit >= 0 && budget.Remaining >= 0 && strings.ContainsAny(remaining, "0123456789"))
			if !budget.Reset.IsZero() {
				require.WithinRange(t, budget.Reset, epoch, epoch.Add(week))
			}
		}
	})
}

func FuzzReply(f *testing.F) {
	f.Add(uint16(200), `{"501":{"patrolid":"501","name":"Eagles","points":"32","members":[{"firstname":"Privatechild"}]},"-2":{},"unallocated":{}}`)
	f.Add(uint16(200), `{"status":true,"data":{"user_id":1,"sections":[{"section_id":2,"terms":[{"term_id":3,"startdate":"2026-09-01","enddate":"2026-12-18"}]}]}}`)
	f.Add(uint16(200), `{"access_token":"Privatechild","refresh_token":"r","expires_in":3600}`)
	f.Add(uint16(403), `{"status":false,"error":{"code":"access-error-2","message":"Privatechild"}}`)
	f.Add(uint16(200), `<title>Online Scout Manager (OSM): Blocked</title>Privatechild`)
	f.Add(uint16(200), `[]`)
	f.Fuzz(func(t *testing.T, status uint16, body string) {
		r := answering(t, int(status), body)
		for _, endpoint := range endpoints {
			_, err := r.call(t.Context(), endpoint)
			if err == nil {
				require.EqualValues(t, 200, status)
				continue
			}
			require.NotEqual(t, "other", osmclient.KindName(err))
			require.NotContains(t, err.Error(), "Private")
			require.Equal(t, status/100 == 4 || errors.Is(err, osmclient.ErrTokenDead), osmclient.NotApplied(err))
		}
		patrols, _, _ := r.client.Patrols(t.Context(), r.auth, 1, 1)
		seen := map[int64]bool{}
		for _, p := range patrols {
			require.True(t, p.ID > 0 && !seen[p.ID] && text.Storable(p.Name))
			seen[p.ID] = true
		}
	})
}
