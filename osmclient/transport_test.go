package osmclient_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// behindProxy returns a client that reaches a fake, over TLS, only through the proxy.
func behindProxy(t *testing.T, proxy func(osmAddress string) *httptest.Server) rig {
	t.Helper()
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	server := httptest.NewTLSServer(fake)
	t.Cleanup(server.Close)
	middle := proxy(server.Listener.Addr().String())
	t.Cleanup(middle.Close)
	address, err := url.Parse(middle.URL)
	require.NoError(t, err)
	address.User = url.UserPassword("me", "proxy-password")
	cfg := fake.ClientConfig(server.URL)
	cfg.Transport = osmclient.NewTransport(osmclient.TransportConfig{
		TLS: server.Client().Transport.(*http.Transport).TLSClientConfig, Proxy: http.ProxyURL(address),
	})
	return rig{fake, newClient(t, cfg), fake.Auth(osmtest.Leader)}
}

func TestAWriteGoesThroughAProxy(t *testing.T) {
	t.Parallel()
	tunnels := make(chan string, 1)
	r := behindProxy(t, func(osmAddress string) *httptest.Server {
		return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			tunnels <- req.Method
			osm, err := net.Dial("tcp", osmAddress)
			if !assert.NoError(t, err) {
				return
			}
			defer osm.Close()
			client, _, err := http.NewResponseController(w).Hijack()
			if !assert.NoError(t, err) {
				return
			}
			defer client.Close()
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(osm, client) }()
			_, _ = io.Copy(client, osm)
		}))
	})
	_, err := r.call(t.Context(), osmclient.EndpointSetPoints)
	require.NoError(t, err)
	require.EqualValues(t, 37, r.Total(osmtest.Scouts, osmtest.Eagles))
	require.Len(t, tunnels, 1)
	require.Equal(t, http.MethodConnect, <-tunnels)
}

func TestAProxyThatFailsIsNamedAndNothingWasSent(t *testing.T) {
	t.Parallel()
	for want, down := range map[string]bool{"the proxy answered with status 407": false, "proxyconnect": true} {
		var proxy *httptest.Server
		r := behindProxy(t, func(string) *httptest.Server {
			proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(http.StatusProxyAuthRequired)
			}))
			return proxy
		})
		if down {
			proxy.Close()
		}
		_, err := r.client.Call(t.Context(), r.auth, osmclient.Request{Path: events, Form: url.Values{}}, nil)
		require.ErrorIs(t, err, osmclient.ErrUnavailable)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "proxy-password")
		require.True(t, osmclient.NotApplied(err), err)
	}
}
