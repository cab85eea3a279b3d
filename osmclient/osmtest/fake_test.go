package osmtest_test

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

func write(fake *osmtest.Fake, auth osmclient.Auth, patrolID, total int64) string {
	_, err := fake.Client().SetPoints(context.Background(), auth, osmtest.Scouts, patrolID, total)
	return osmclient.KindName(err)
}

type recordingTB struct {
	cleanup func()
	errors  []string
}

func (tb *recordingTB) Cleanup(f func()) { tb.cleanup = f }
func (tb *recordingTB) Errorf(format string, args ...any) {
	tb.errors = append(tb.errors, fmt.Sprintf(format, args...))
}

func TestAMalformedRequestFailsTheTest(t *testing.T) {
	const path, form = "/ext/members/patrols/?action=updatePatrolPoints&sectionid=9001", "patrolid=501&points=3"
	for _, c := range []struct{ method, path, body, header, value, complaint string }{
		{"POST", path, form, "", "", ""},
		{"POST", strings.Replace(path, "/?", "?", 1), form, "", "", "no such endpoint"},
		{"PUT", path, form, "", "", "no such endpoint"},
		{"GET", path, "", "", "", "action must be"},
		{"POST", path, form, "Content-Type", "application/json", "must be a form"},
		{"POST", path, form, "User-Agent", "Go-http-client/1.1", "User-Agent"},
		{"POST", path, form, "Authorization", "", "bearer"},
		{"POST", path, "patrolid=-2&points=3", "", "", "patrolid must be positive"},
		{"POST", path, "patrolid=501&points=%2B3", "", "", "points must be a whole number"},
		{"POST", path, form + "&points=4", "", "", "points must be given once"},
		{"POST", path, form + "&termid=4", "", "", "unknown parameters"},
		{"POST", "/oauth/token", "grant_type=refresh_token&refresh_token=r", "", "", "client_secret must be given"},
		{"GET", "/oauth/authorize?response_type=code", "", "", "", "code_challenge must be given"},
	} {
		tb := &recordingTB{}
		fake := osmtest.NewT(tb, osmtest.Config{}).AddSample()
		req := httptest.NewRequest(c.method, c.path, strings.NewReader(c.body))
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		req.Header.Set("User-Agent", "a test")
		req.Header.Set("Authorization", "Bearer "+fake.Auth(osmtest.Leader).AccessToken.Reveal())
		if c.header != "" {
			req.Header.Set(c.header, c.value)
		}
		fake.ServeHTTP(httptest.NewRecorder(), req)
		tb.cleanup()
		if c.complaint == "" {
			require.Empty(t, tb.errors)
			require.EqualValues(t, 3, fake.Total(osmtest.Scouts, osmtest.Eagles))
			continue
		}
		require.Len(t, tb.errors, 1, c.complaint)
		require.Contains(t, tb.errors[0], c.complaint)
		require.Zero(t, fake.Total(osmtest.Scouts, osmtest.Eagles))
	}
}

func TestTheSignInPage(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	fake.AddUser(1, "<b>Akela</b>")
	get := func(url string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		fake.ServeHTTP(w, httptest.NewRequest(http.MethodGet, url, nil))
		return w
	}
	page := get(fake.Client().AuthCodeURL("st ate", osmclient.NewVerifier())).Body.String()
	require.Contains(t, page, "&lt;b&gt;Akela")
	var locations []string
	for _, link := range regexp.MustCompile(`href="(.*?)"`).FindAllStringSubmatch(page, -1) {
		locations = append(locations, get("/oauth/authorize"+html.UnescapeString(link[1])).Header().Get("Location"))
	}
	require.Equal(t, []string{
		"http://localhost/callback?code=osmtest-token-1-1&state=st+ate",
		"http://localhost/callback?code=osmtest-token-4101-2&state=st+ate",
		"http://localhost/callback?code=osmtest-token-4102-3&state=st+ate",
		"http://localhost/callback?error=access_denied&state=st+ate",
	}, locations)
}

func TestBudgetsAndTokensFollowTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := osmtest.NewT(t, osmtest.Config{Limit: 1, Window: time.Minute}).AddSample()
		auth := fake.Auth(osmtest.Leader)
		require.Empty(t, write(fake, auth, osmtest.Eagles, 1))
		require.Equal(t, "rate_limited", write(fake, auth, osmtest.Eagles, 2))
		require.EqualValues(t, 1, fake.Total(osmtest.Scouts, osmtest.Eagles))
		require.Empty(t, write(fake, fake.Auth(osmtest.OtherLeader), osmtest.Eagles, 3))
		time.Sleep(time.Minute)
		require.Empty(t, write(fake, auth, osmtest.Eagles, 4))
		time.Sleep(59 * time.Minute)
		require.Equal(t, "token_dead", write(fake, auth, osmtest.Eagles, 5))
	})
}

func TestRights(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	auth := fake.Auth(osmtest.OtherLeader)
	for right, want := range map[osmtest.Right][]any{
		osmtest.Hidden: {0, "forbidden", "forbidden"}, osmtest.Listed: {1, "forbidden", "forbidden"},
		osmtest.ReadOnly: {1, "", "forbidden"}, osmtest.Full: {1, "", ""},
	} {
		fake.SetRight(osmtest.OtherLeader, osmtest.Scouts, right)
		profile, _, err := fake.Client().Profile(t.Context(), auth)
		require.NoError(t, err)
		_, _, err = fake.Client().Patrols(t.Context(), auth, osmtest.Scouts, osmtest.ScoutsTerm)
		require.Equal(t, want, []any{len(profile.Sections), osmclient.KindName(err), write(fake, auth, osmtest.Owls, 1)})
	}
	fake.SetRight(osmtest.OtherLeader, osmtest.Scouts, osmtest.Full)
	fake.RemovePatrol(osmtest.Scouts, osmtest.Owls)
	require.Equal(t, "refused", write(fake, auth, osmtest.Owls, 1))
}

func TestFaultsChooseTheirCalls(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	one, other := fake.Auth(osmtest.Leader), fake.Auth(osmtest.OtherLeader)
	fake.Inject(osmtest.Fault{Effect: osmtest.Gone, Endpoint: osmclient.EndpointProfile})
	fake.Inject(osmtest.Fault{Effect: osmtest.StatusFalse, PatrolID: osmtest.Owls, Times: 2, Applied: true})
	remove := fake.Inject(osmtest.Fault{Effect: osmtest.Forbidden, UserID: osmtest.OtherLeader, Times: osmtest.Always})
	require.Equal(t, []string{"", "refused", "refused", "forbidden", "forbidden"}, []string{
		write(fake, one, osmtest.Eagles, 1), write(fake, one, osmtest.Owls, 2), write(fake, other, osmtest.Owls, 3),
		write(fake, other, osmtest.Owls, 4), write(fake, other, osmtest.Eagles, 5),
	})
	require.EqualValues(t, 3, fake.Total(osmtest.Scouts, osmtest.Owls))
	remove()
	require.Empty(t, write(fake, other, osmtest.Eagles, 6))

	call := fake.Calls()[2]
	require.Equal(t, osmtest.Call{
		At: call.At, Endpoint: osmclient.EndpointSetPoints, UserID: osmtest.OtherLeader,
		SectionID: osmtest.Scouts, PatrolID: osmtest.Owls, Total: 3, Effect: osmtest.StatusFalse,
	}, call)
	require.Equal(t, []int{6, 6, 0}, []int{fake.Count(), fake.Count(osmclient.EndpointSetPoints), fake.Count(osmclient.EndpointToken)})
	require.Panics(t, func() { fake.Inject(osmtest.Fault{Effect: "misspelt"}) })
}

func TestALateWriteErasesANewerOne(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	auth := fake.Auth(osmtest.Leader)
	fake.Inject(osmtest.Fault{Effect: osmtest.LateWrite})
	write(fake, auth, osmtest.Eagles, 5)
	write(fake, auth, osmtest.Eagles, 8)
	require.Equal(t, []int{1, 0}, []int{fake.LandWrites(), fake.DropWrites()})
	require.EqualValues(t, 5, fake.Total(osmtest.Scouts, osmtest.Eagles))
}

func TestAReadIsDecidedBetweenItsHooks(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	set := func(total int64) func(context.Context, osmtest.Call) {
		return func(context.Context, osmtest.Call) { fake.SetTotal(osmtest.Scouts, osmtest.Eagles, total) }
	}
	fake.Inject(osmtest.Fault{Before: set(1), After: set(2)})
	patrols, _, err := fake.Client().Patrols(t.Context(), fake.Auth(osmtest.Leader), osmtest.Scouts, osmtest.ScoutsTerm)
	require.NoError(t, err)
	require.Equal(t, []int64{1, 2}, []int64{patrols[0].Points, fake.Total(osmtest.Scouts, osmtest.Eagles)})
}

func BenchmarkInMemory(b *testing.B) {
	fake := osmtest.NewT(b, osmtest.Config{Limit: 1 << 30}).AddSample()
	client, auth := fake.Client(), fake.Auth(osmtest.Leader)
	b.Run("read", func(b *testing.B) {
		for b.Loop() {
			if _, _, err := client.Patrols(b.Context(), auth, osmtest.Scouts, osmtest.ScoutsTerm); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("write", func(b *testing.B) {
		for b.Loop() {
			if _, err := client.SetPoints(b.Context(), auth, osmtest.Scouts, osmtest.Eagles, 1); err != nil {
				b.Fatal(err)
			}
		}
	})
}
