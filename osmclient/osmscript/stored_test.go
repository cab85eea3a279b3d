package osmscript_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmscript"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// Open wrote testdata/login-1.json against the fake, with these settings and at this
// time, so its tokens open nothing else. Never rewrite it: people have such files.
func TestAFileOfFormat1Opens(t *testing.T) {
	t.Parallel()
	written := time.Date(2026, 10, 1, 19, 0, 0, 0, time.UTC)
	stored, err := os.ReadFile("testdata/login-1.json")
	require.NoError(t, err)
	// open returns the request that a run sends first, if it sends one.
	open := func(clientID, redirectURL string, later time.Duration) (sent string, err error) {
		cfg := osmscript.Config{File: filepath.Join(t.TempDir(), "login.json"), In: strings.NewReader(""), Out: io.Discard, OSM: osmclient.Config{
			BaseURL: "http://osm.invalid", ClientID: clientID, ClientSecret: osmclient.NewSecret("secret"), RedirectURL: redirectURL,
			Scopes: []string{"section:member:read", "section:event:read"}, Now: func() time.Time { return written.Add(later) },
			Transport: transportFunc(func(req *http.Request) (*http.Response, error) {
				sent = req.URL.Path + " " + req.Header.Get("Authorization")
				if req.Body != nil {
					form, _ := io.ReadAll(req.Body)
					sent += string(form)
				}
				return nil, io.EOF
			}),
		}}
		require.NoError(t, os.WriteFile(cfg.File, stored, 0o600))
		_, err = osmscript.Open(t.Context(), cfg)
		return sent, err
	}
	const callback = "https://example.invalid/callback"

	sent, _ := open("good", "", time.Minute)
	require.Contains(t, sent, "/oauth/resource Bearer ", "the owner's token is used")
	sent, _ = open("good", callback, 48*time.Hour)
	require.Contains(t, sent, "grant_type=refresh_token", "the person's login is refreshed")
	for clientID, want := range map[string]error{"spent": osmclient.ErrRateLimited, "limited": osmclient.ErrRateLimited, "blocked": osmclient.ErrBlocked} {
		sent, err = open(clientID, "", time.Minute)
		require.ErrorIs(t, err, want, clientID)
		require.Empty(t, sent, clientID)
	}
}
