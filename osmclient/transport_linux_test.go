package osmclient_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/packetloss"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

func await(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(time.Minute):
		require.FailNow(t, "gave up waiting for "+what)
	}
}

// The row with an ordinary transport shows that the test can see a late write.
func TestAnAbandonedWriteIsNotRetransmitted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		tls, ordinary bool
		wantTotal     int64
	}{
		"plain":               {wantTotal: 112},
		"TLS offering HTTP/2": {tls: true, wantTotal: 112},
		"ordinary transport":  {ordinary: true, wantTotal: 37},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake, line := osmtest.NewT(t, osmtest.Config{}).AddSample(), packetloss.Listen(t)
			server := &httptest.Server{Listener: line, Config: &http.Server{Handler: fake}, EnableHTTP2: true}
			cfg, prefix := fake.ClientConfig(""), packetloss.Write
			if c.tls {
				server.StartTLS()
				trusting := server.Client().Transport.(*http.Transport).TLSClientConfig
				cfg.Transport, prefix = osmclient.NewTransport(osmclient.TransportConfig{TLS: trusting}), packetloss.TLSData
			} else {
				server.Start()
			}
			defer server.Close()
			if c.ordinary {
				cfg.Transport = server.Client().Transport
			}
			cfg.BaseURL, cfg.Timeout = server.URL, time.Minute
			r := rig{fake, newClient(t, cfg), fake.Auth(osmtest.Leader)}
			_, err := r.call(t.Context(), osmclient.EndpointPatrols)
			require.NoError(t, err)

			loss, err := line.Drop(prefix)
			require.NoError(t, err)
			defer loss.Heal()
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			go func() {
				select {
				case <-loss.Caught:
					giveUp()
				case <-ctx.Done():
				}
			}()
			_, err = r.call(ctx, osmclient.EndpointSetPoints)
			require.ErrorIs(t, err, context.Canceled)

			_, err = r.client.SetPoints(t.Context(), r.auth, osmtest.Scouts, osmtest.Eagles, 112)
			require.NoError(t, err, "the dead connection costs one call")
			loss.Heal()
			await(t, "the connection to end", loss.Closed)
			require.Equal(t, c.wantTotal, r.Total(osmtest.Scouts, osmtest.Eagles))
		})
	}
}

// unattended has a deadline that nothing acts on, like a context in a paused process.
type unattended struct {
	context.Context
	deadline time.Time
}

func (c unattended) Deadline() (time.Time, bool) { return c.deadline, true }

func TestTheDeadlineHoldsWithNoHelpFromTheContext(t *testing.T) {
	t.Parallel()
	fake, line := osmtest.NewT(t, osmtest.Config{}).AddSample(), packetloss.Listen(t)
	server := &httptest.Server{Listener: line, Config: &http.Server{Handler: fake}}
	server.Start()
	defer server.Close()
	cfg := fake.ClientConfig(server.URL)
	cfg.Timeout = time.Hour
	r := rig{fake, newClient(t, cfg), fake.Auth(osmtest.Leader)}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	_, err := r.call(unattended{ctx, time.Now()}, osmclient.EndpointSetPoints)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Zero(t, r.Count(), "nothing is sent after the deadline")

	loss, err := line.Drop(packetloss.Write)
	require.NoError(t, err)
	defer loss.Heal()
	_, err = r.call(unattended{ctx, time.Now().Add(4 * time.Second)}, osmclient.EndpointSetPoints)
	require.ErrorIs(t, err, osmclient.ErrUnavailable)
	require.NoError(t, ctx.Err(), "the kernel gives up by itself")
}
