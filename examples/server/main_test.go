package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

func TestAnAwardIsCountedOnce(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	osm := httptest.NewServer(fake)
	defer osm.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	stopped, database := make(chan error), "sqlite:"+filepath.Join(t.TempDir(), "scores.db")
	go func() { stopped <- run(ctx, listener, fake.ClientConfig(osm.URL), database, credentials.NewKey()) }()
	defer func() {
		stop()
		require.NoError(t, <-stopped)
	}()

	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	browser, site := &http.Client{Jar: jar}, "http://"+listener.Addr().String()
	var landedOn string
	call := func(want int, method, url, body string) string {
		t.Helper()
		request, err := http.NewRequest(method, url, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Idempotency-Key", "inspection-1")
		response, err := browser.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		content, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, want, response.StatusCode, string(content))
		landedOn = response.Request.URL.String()
		return string(content)
	}

	call(401, "GET", site+"/sections/9001", "")
	call(400, "GET", site+"/callback?code=1&state=2", "")
	call(200, "GET", site+"/login", "")
	call(200, "GET", landedOn+"&user=4102", "")
	call(403, "GET", site+"/sections/9002", "")
	require.Contains(t, call(400, "POST", site+"/sections/9001", `[{"patrolId": 501, "points": 5000}]`), "points")

	fake.Inject(osmtest.Fault{Endpoint: osmclient.EndpointSetPoints, Effect: osmtest.LostReply})
	const award = `[{"patrolId": 501, "points": 5}]`
	require.Contains(t, call(200, "POST", site+"/sections/9001", award), `"Replayed":false`)
	for deadline := time.Now().Add(time.Minute); !strings.Contains(call(200, "POST", site+"/sections/9001", award), `"Unapplied":0`); {
		require.True(t, time.Now().Before(deadline), "the award was not applied")
	}
	require.Contains(t, call(200, "GET", site+"/sections/9001", ""), `"Name":"Eagles","Score":5,"PendingDelta":0`)
	require.EqualValues(t, 5, fake.Total(osmtest.Scouts, osmtest.Eagles))
	require.Equal(t, 1, fake.Count(osmclient.EndpointSetPoints))
}
