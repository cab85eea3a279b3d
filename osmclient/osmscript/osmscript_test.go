package osmscript_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmscript"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// rig is a script's settings, and a person who signs in when asked and pastes the address.
type rig struct {
	*osmtest.Fake
	t       *testing.T
	cfg     osmscript.Config
	skipped atomic.Int64

	user    int64
	deliver func(callback string)
	said    strings.Builder
	typed   bytes.Buffer
	signIns int
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, user: osmtest.Leader}
	r.Fake = osmtest.NewT(t, osmtest.Config{
		Now: func() time.Time { return time.Now().Add(time.Duration(r.skipped.Load())) },
	}).AddSample()
	r.cfg = osmscript.Config{OSM: r.ClientConfig("http://osm.invalid"), File: filepath.Join(t.TempDir(), "new", "osm.json"), In: &r.typed, Out: r}
	r.cfg.OSM.Transport, r.cfg.OSM.RedirectURL = r.Transport(), "https://example.invalid/callback"
	r.deliver = func(callback string) { r.typed.WriteString(callback + "\n") }
	return r
}

var signInPage = regexp.MustCompile(`http://osm.invalid/oauth/authorize\S+`)

func (r *rig) Write(text []byte) (int, error) {
	if bytes.HasPrefix(text, []byte("Waiting")) {
		return len(text), nil // Only the run that signs in may touch the rig.
	}
	if page := signInPage.Find(text); page != nil {
		r.signIns++
		if back, err := r.Authorize(string(page), r.user); assert.NoError(r.t, err) {
			r.deliver(back.String())
		}
	}
	return r.said.Write(text)
}

func (r *rig) open() *osmscript.Session {
	r.t.Helper()
	osm, err := osmscript.Open(r.t.Context(), r.cfg)
	require.NoError(r.t, err)
	return osm
}

func (r *rig) fail() error {
	r.t.Helper()
	_, err := osmscript.Open(r.t.Context(), r.cfg)
	require.Error(r.t, err)
	return err
}

func (r *rig) tokens() int { return r.Count(osmclient.EndpointToken) }

func TestALoginLastsUntilItIsRevoked(t *testing.T) {
	r := newRig(t)
	r.open()
	r.open()
	require.Equal(t, 1, r.tokens())
	r.skipped.Add(int64(48 * time.Hour))
	r.open()
	require.Equal(t, []int{1, 2}, []int{r.signIns, r.tokens()})

	r.Revoke(osmtest.Leader)
	r.user = osmtest.OtherLeader
	r.open()
	require.Equal(t, "Other Leader", r.open().Profile.Name)
	require.Equal(t, 2, r.signIns)
}

func TestSigningOutKeepsABlock(t *testing.T) {
	r := newRig(t)
	r.open()
	require.NoError(t, osmscript.SignOut(t.Context(), r.cfg))
	r.user = osmtest.OtherLeader
	require.Equal(t, "Other Leader", r.open().Profile.Name)

	r.Inject(osmtest.Fault{Effect: osmtest.BlockHeader})
	require.ErrorIs(t, r.fail(), osmclient.ErrBlocked)
	require.NoError(t, osmscript.SignOut(t.Context(), r.cfg))
	r.ResetCalls()
	require.ErrorIs(t, r.fail(), osmclient.ErrBlocked)
	require.Zero(t, r.Count())
}

func TestTheManualsFirstChoiceIsAPastedAddress(t *testing.T) {
	manual, err := os.ReadFile("../../docs/osm/README.md")
	require.NoError(t, err)
	shown := regexp.MustCompile(`RedirectURL: +"([^"]+)"`).FindSubmatch(manual)
	require.NotNil(t, shown)
	r := newRig(t)
	r.cfg.OSM.RedirectURL = string(shown[1])
	require.Regexp(t, "^https://", r.cfg.OSM.RedirectURL)
	r.open()
	require.Contains(t, r.said.String(), "paste the address")
}

func TestAnOutageCostsNoLogin(t *testing.T) {
	r := newRig(t)
	r.open()
	r.skipped.Add(int64(2 * time.Hour))
	r.Inject(osmtest.Fault{Effect: osmtest.HTMLPage})
	require.ErrorIs(t, r.fail(), osmclient.ErrUnavailable)

	right := r.cfg.OSM.ClientSecret
	r.cfg.OSM.ClientSecret = osmclient.NewSecret("mistyped")
	require.ErrorIs(t, r.fail(), osmclient.ErrInvalidClient)
	r.cfg.OSM.ClientSecret, r.signIns = osmclient.NewSecret(right.Reveal()+"\r\n"), 0
	r.open()
	require.Zero(t, r.signIns)
}

func TestTheOwnersTokenIsRenewedWithNobodyThere(t *testing.T) {
	r := newRig(t)
	r.cfg.OSM.RedirectURL = ""
	r.AddEndpoint(osmtest.Endpoint{Method: http.MethodPost, Path: "/ext/echo/", Reply: func(_ int64, _, form url.Values) (any, error) {
		return form.Get("say"), nil
	}})
	osm := r.open()
	for _, end := range []func(int64){r.ExpireTokens, r.Revoke} {
		end(osmtest.Leader)
		var said string
		require.NoError(t, osm.Call(t.Context(), osmclient.Request{Path: "/ext/echo/", Form: url.Values{"say": {"hello"}}}, &said))
		require.Equal(t, "hello", said)
	}
	r.open()
	require.Equal(t, 3, r.tokens())
	require.Empty(t, r.said.String())
}

func TestARefusalDoesNotEndTheOwnersSession(t *testing.T) {
	r := newRig(t)
	r.cfg.OSM.RedirectURL = ""
	osm := r.open()
	r.ExpireTokens(osmtest.Leader)
	r.Inject(osmtest.Fault{Endpoint: osmclient.EndpointToken, Effect: osmtest.TokenDead})
	_, err := osm.Patrols(t.Context(), osm.Profile.Sections[0])
	require.Error(t, err)
	_, err = osm.Patrols(t.Context(), osm.Profile.Sections[0])
	require.NoError(t, err)
}

func TestAClockThatIsPutBackProlongsNoLimit(t *testing.T) {
	for name, signedIn := range map[string]bool{"at sign-in": false, "after it": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.cfg.OSM.Now = func() time.Time { return time.Now().AddDate(1, 0, 0) }
			if signedIn {
				r.open()
			}
			r.Inject(osmtest.Fault{Effect: osmtest.RateLimited, RetryAfter: time.Minute})
			require.ErrorIs(t, r.fail(), osmclient.ErrRateLimited)
			r.cfg.OSM.Now, r.signIns = nil, 0
			r.open()
			require.Equal(t, signedIn, r.signIns == 0, "a login is kept")
		})
	}
}

func TestRunsAtOnceSignInOnceAndRefreshOnce(t *testing.T) {
	r := newRig(t)
	// A slow reply gives the other runs time to ask too, if nothing holds them back.
	r.Inject(osmtest.Fault{Endpoint: osmclient.EndpointToken, Times: osmtest.Always, After: func(context.Context, osmtest.Call) {
		time.Sleep(200 * time.Millisecond)
	}})
	for _, want := range []int{1, 2} {
		var runs errgroup.Group
		for range 4 {
			runs.Go(func() error { _, err := osmscript.Open(t.Context(), r.cfg); return err })
		}
		require.NoError(t, runs.Wait())
		require.Equal(t, want, r.tokens())
		r.skipped.Add(int64(2 * time.Hour))
	}
}

func TestTheNextRunRemembersTheBudgetAndTheBlock(t *testing.T) {
	r := newRig(t)
	r.SetRemaining(osmtest.Leader, 1)
	r.open()
	r.ResetCalls()
	require.ErrorIs(t, r.fail(), osmclient.ErrRateLimited)
	require.Zero(t, r.Count())

	r.skipped.Add(int64(2 * time.Hour))
	r.Inject(osmtest.Fault{Effect: osmtest.BlockPage})
	require.ErrorIs(t, r.fail(), osmclient.ErrBlocked)
	r.skipped.Add(int64(30 * 24 * time.Hour))
	r.cfg.OSM.Scopes = []string{"section:event:read"} // Another script of the same application.
	require.ErrorContains(t, r.fail(), "osmscript.Unblock")
	require.Equal(t, []int{1, 1}, []int{r.Count(), r.signIns})

	require.NoError(t, osmscript.Unblock(t.Context(), r.cfg))
	r.open()
}

func TestA429DuringTheFirstSignInIsRemembered(t *testing.T) {
	for _, endpoint := range []osmclient.Endpoint{osmclient.EndpointToken, osmclient.EndpointProfile} {
		for grant, redirectURL := range map[string]string{"owner": "", "code": "https://example.invalid/callback"} {
			t.Run(grant+" "+string(endpoint), func(t *testing.T) {
				r := newRig(t)
				r.cfg.OSM.RedirectURL = redirectURL
				r.Inject(osmtest.Fault{Endpoint: endpoint, Effect: osmtest.RateLimited, RetryAfter: time.Hour})
				first, limited := osmclient.RetryAt(r.fail())
				require.True(t, limited)

				r.ResetCalls()
				r.signIns = 0
				second, _ := osmclient.RetryAt(r.fail())
				require.WithinDuration(t, first, second, 0)
				require.Equal(t, []int{0, 0}, []int{r.Count(), r.signIns})

				r.skipped.Add(int64(2 * time.Hour))
				r.open()
			})
		}
	}
}

// fillDisk puts a folder in the place of the temporary file, which fails every save.
func (r *rig) fillDisk() {
	require.NoError(r.t, os.MkdirAll(filepath.Join(r.cfg.File+".new", "in the way"), 0o700))
}

func TestARunThatCouldNotRememberABlockMakesNoCall(t *testing.T) {
	r := newRig(t)
	r.open()
	r.ResetCalls()
	r.fillDisk()
	r.Inject(osmtest.Fault{Effect: osmtest.BlockPage, Times: osmtest.Always})
	err := r.fail()
	require.Zero(t, r.Count(), "each scheduled run would call again, and make the block permanent")
	require.ErrorContains(t, err, "save the login file")
}

func TestARefreshTokenIsNotSpentWhileTheFileCannotBeSaved(t *testing.T) {
	r := newRig(t)
	osm := r.open()
	r.ExpireTokens(osmtest.Leader)
	r.fillDisk()
	_, err := osm.Patrols(t.Context(), osm.Profile.Sections[0])
	require.ErrorContains(t, err, "save the login file")

	require.NoError(t, os.RemoveAll(r.cfg.File+".new"))
	r.open()
	require.Equal(t, 1, r.signIns)
}

func TestEachSetOfScopesHasItsOwnLogin(t *testing.T) {
	r := newRig(t)
	for range 2 {
		for scope, want := range map[string]error{"section:member:read": osmclient.ErrForbidden, "section:member:write": nil} {
			r.cfg.OSM.Scopes = []string{scope}
			osm := r.open()
			require.ErrorIs(t, osm.Do(t.Context(), func(auth osmclient.Auth) error {
				_, err := osm.Guard.SetPoints(t.Context(), auth, osmtest.Scouts, osmtest.Eagles, 5)
				return err
			}), want)
		}
	}
	require.Equal(t, 2, r.signIns)
}

func TestTheFileIsPrivateAndNeverOverwritesAnother(t *testing.T) {
	r := newRig(t)
	r.open()
	saved, err := os.ReadFile(r.cfg.File)
	require.NoError(t, err)
	require.NotContains(t, string(saved), osmtest.TokenPrefix)
	if info, err := os.Stat(r.cfg.File); assert.NoError(t, err) && runtime.GOOS != "windows" {
		require.EqualValues(t, 0o600, info.Mode().Perm())
	}

	require.NoError(t, os.WriteFile(r.cfg.File, []byte("\uFEFF"+strings.ReplaceAll(string(saved), "\n", "\r\n")), 0o600))
	r.open()
	require.Equal(t, 1, r.signIns, "as an editor on Windows saves it")

	for _, other := range []string{`{"name": "package.json"}`, string(saved[:len(saved)/2]), "null"} {
		require.NoError(t, os.WriteFile(r.cfg.File, []byte(other), 0o600))
		require.ErrorContains(t, r.fail(), "osm.json: it is not")
		kept, err := os.ReadFile(r.cfg.File)
		require.NoError(t, err)
		require.Equal(t, other, string(kept))
	}
}

func TestOnlyARegularFileIsUsed(t *testing.T) {
	r := newRig(t)
	r.cfg.File = t.TempDir()
	require.ErrorContains(t, r.fail(), "not a regular file")
	require.NoFileExists(t, r.cfg.File+".lock")
}

func TestALinkToTheFileStaysALinkBeforeTheFileExists(t *testing.T) {
	r := newRig(t)
	shared, link := r.cfg.File, filepath.Join(t.TempDir(), "link.json")
	relative, err := filepath.Rel(filepath.Dir(link), shared)
	require.NoError(t, err)
	require.NoError(t, os.Symlink(relative, link))
	for _, r.cfg.File = range []string{link, shared, link} {
		r.open()
	}
	require.Equal(t, 1, r.signIns)

	r.cfg.File = link + ".loop"
	require.NoError(t, os.Symlink(r.cfg.File, r.cfg.File))
	require.ErrorContains(t, r.fail(), "links")
}

func TestAScriptMayChangeItsDirectory(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	cfg := osmscript.Config{File: "osm.json", OSM: fake.ClientConfig("http://osm.invalid")}
	cfg.OSM.Transport, cfg.OSM.RedirectURL = fake.Transport(), ""
	t.Chdir(t.TempDir())
	osm, err := osmscript.Open(t.Context(), cfg)
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	_, err = osm.Patrols(t.Context(), osm.Profile.Sections[0])
	require.NoError(t, err)
}

func TestPastingAsPeopleDo(t *testing.T) {
	for name, paste := range map[string]func(string) string{
		"on Windows":       func(a string) string { return "\uFEFF\r\n  " + a + " \r\n" },
		"in quotes":        func(a string) string { return "“" + a + "”\n" },
		"from an email":    func(a string) string { return "<" + strings.ReplaceAll(a, "&", "&amp;") + "#_=_>\n" },
		"with no scheme":   func(a string) string { return strings.TrimPrefix(a, "https://") + "\n" },
		"at the third try": func(a string) string { return "hello\n" + a[:len(a)-3] + "\n" + a + "\n" },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.deliver = func(callback string) { r.typed.WriteString(paste(callback) + "the script's own input") }
			r.open()
			require.Equal(t, "the script's own input", r.typed.String())
			require.NotContains(t, r.said.String(), osmtest.TokenPrefix)
		})
	}
}

func TestASignInThatCannotEndSaysWhy(t *testing.T) {
	r := newRig(t)
	for want, typed := range map[string]func(string) string{
		"run this once in a terminal": func(string) string { return "" },
		"declined":                    func(a string) string { return strings.Replace(a, "code=", "error=", 1) },
		"over 16 KiB":                 func(string) string { return strings.Repeat("a", 17<<10) },
	} {
		r.deliver = func(callback string) { r.typed.Reset(); r.typed.WriteString(typed(callback)) }
		require.ErrorContains(t, r.fail(), want)
	}

	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	r.cfg.In, r.deliver = silent, func(string) { interrupt() }
	_, err := osmscript.Open(ctx, r.cfg)
	require.ErrorIs(t, err, context.Canceled)
	require.Zero(t, r.Count())
}

func TestSigningInThroughLoopback(t *testing.T) {
	r := newRig(t)
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r.cfg.OSM.RedirectURL = "http://" + busy.Addr().String() + "/callback"
	r.open()
	require.Contains(t, r.said.String(), "Cannot wait for the browser", "so the address was pasted")
	require.NoError(t, busy.Close())

	r.Revoke(osmtest.Leader)
	var browser errgroup.Group
	var statuses []int
	r.deliver = func(callback string) {
		browser.Go(func() error {
			for _, address := range []string{callback + "-of-an-old-tab", callback} {
				reply, err := http.Get(address)
				if err != nil {
					return err
				}
				statuses = append(statuses, reply.StatusCode)
				_ = reply.Body.Close()
			}
			return nil
		})
	}
	r.open()
	require.NoError(t, browser.Wait())
	require.Equal(t, []int{http.StatusBadRequest, http.StatusOK}, statuses)
}

func TestFindingASection(t *testing.T) {
	r := newRig(t)
	r.AddSection(osmclient.Section{ID: 7, Name: "Scouts", GroupName: "St Mary's"})
	r.SetRight(osmtest.Leader, 7, osmtest.Full)
	osm := r.open()
	for name, want := range map[string]int64{" CUBS\r\n": osmtest.Cubs, "9001": osmtest.Scouts, "st  mary’s\u00a0scouts": 7} {
		section, err := osm.Section(name)
		require.NoError(t, err)
		require.Equal(t, want, section.ID)
	}
	for name, want := range map[string]string{"scouts": "2 sections are called", "Beavers": "no section is called", "": "no section was named"} {
		_, err := osm.Section(name)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, `"1st Example Cubs" (9002)`)
	}
	_, err := osm.Patrols(t.Context(), osm.Profile.Sections[0])
	require.ErrorContains(t, err, "no term")

	osm.Profile.Sections = nil
	_, err = osm.Section("")
	require.ErrorContains(t, err, "scopes")
}
