package osmclient_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmclienttest"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

var epoch = time.Date(2026, 10, 1, 19, 0, 0, 0, time.UTC)

type rig struct {
	*osmtest.Fake
	client *osmclient.HTTP
	auth   osmclient.Auth
}

// eachTransport runs test against the sample, in memory and over a socket.
func eachTransport(t *testing.T, cfg osmtest.Config, test func(*testing.T, rig)) {
	t.Helper()
	cfg.Now = func() time.Time { return epoch }
	t.Run("memory", func(t *testing.T) {
		fake := osmtest.NewT(t, cfg).AddSample()
		test(t, rig{fake, fake.Client(), fake.Auth(osmtest.Leader)})
	})
	t.Run("http", func(t *testing.T) {
		fake := osmtest.NewT(t, cfg).AddSample()
		server := httptest.NewServer(fake)
		t.Cleanup(server.Close)
		test(t, rig{fake, newClient(t, fake.ClientConfig(" "+server.URL+"/ ")), fake.Auth(osmtest.Leader)})
	})
}

func newClient(t *testing.T, cfg osmclient.Config) *osmclient.HTTP {
	t.Helper()
	client, err := osmclient.New(cfg)
	require.NoError(t, err)
	return client
}

func (r rig) call(ctx context.Context, endpoint osmclient.Endpoint) (meta osmclient.Meta, err error) {
	switch endpoint {
	case osmclient.EndpointToken:
		_, meta, err = r.client.Refresh(ctx, osmtest.Leader, r.Token(osmtest.Leader).RefreshToken)
	case osmclient.EndpointProfile:
		_, meta, err = r.client.Profile(ctx, r.auth)
	case osmclient.EndpointPatrols:
		_, meta, err = r.client.Patrols(ctx, r.auth, osmtest.Scouts, osmtest.ScoutsTerm)
	case osmclient.EndpointSetPoints:
		meta, err = r.client.SetPoints(ctx, r.auth, osmtest.Scouts, osmtest.Eagles, 37)
	}
	return meta, err
}

var endpoints = []osmclient.Endpoint{
	osmclient.EndpointToken, osmclient.EndpointProfile, osmclient.EndpointPatrols, osmclient.EndpointSetPoints,
}

func TestConformance(t *testing.T) {
	t.Run("memory", func(t *testing.T) {
		osmclienttest.TestClient(t, func(_ *testing.T, fake *osmtest.Fake, _ string) osmclient.Client { return fake.Client() })
	})
	t.Run("http", func(t *testing.T) {
		osmclienttest.TestClient(t, func(t *testing.T, fake *osmtest.Fake, baseURL string) osmclient.Client {
			return newClient(t, fake.ClientConfig(baseURL))
		})
	})
	t.Run("a transport that reuses connections", func(t *testing.T) {
		osmclienttest.TestClient(t, func(t *testing.T, fake *osmtest.Fake, baseURL string) osmclient.Client {
			cfg := fake.ClientConfig(baseURL)
			cfg.Transport = &http.Transport{}
			return newClient(t, cfg)
		})
	})
}

func TestNewRefusesBadSettings(t *testing.T) {
	fake := osmtest.New(osmtest.Config{})
	for _, base := range []string{"", "osm.invalid", "ftp://osm.invalid", "https://me:hunter2@osm.invalid", "https://osm.invalid/?a=b"} {
		_, err := osmclient.New(fake.ClientConfig(base))
		require.ErrorContains(t, err, "BaseURL", base)
		require.NotContains(t, err.Error(), "hunter2")
	}
	_, err := osmclient.New(osmclient.Config{BaseURL: "https://osm.invalid", ClientID: "id"})
	require.ErrorContains(t, err, "ClientSecret")
}
