// Package osmclienttest is the conformance suite for an osmclient.Client of your
// own, or a wrapper round one.
//
// It checks what exactly-once delivery rests on: that each call is one request,
// that each failure has the right kind, and that osmclient.NotApplied is true
// only with proof. It cannot see what a kernel retransmits after a call has
// ended, so build a client on osmclient.NewTransport.
package osmclienttest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// NewClient returns a client, with no memory of earlier calls, for the fake that
// is served on loopback at baseURL. fake.ClientConfig(baseURL) has its settings.
type NewClient func(t *testing.T, fake *osmtest.Fake, baseURL string) osmclient.Client

// TestClient checks that a client keeps the promises of [osmclient.Client].
func TestClient(t *testing.T, newClient NewClient) {
	t.Helper()
	for _, c := range []struct {
		name  string
		check func(*testing.T, NewClient)
	}{
		{"sign-in and refresh", signInAndRefresh},
		{"reads and writes in both spellings", readAndWrite},
		{"every fault on every endpoint", everyFault},
		{"an abandoned write is in doubt", abandonedWrite},
		{"nothing is sent under an ended context", endedContext},
		{"bad arguments are never sent", badArguments},
		{"a 429 says when to retry", retryAt},
		{"headers are reported with errors too", metaWithErrors},
		{"a new token is returned beside a block", tokenBesideBlock},
	} {
		t.Run(c.name, func(t *testing.T) { c.check(t, newClient) })
	}
}

type rig struct {
	*osmtest.Fake
	client osmclient.Client
	auth   osmclient.Auth
}

func newRig(t *testing.T, newClient NewClient, cfg osmtest.Config) rig {
	t.Helper()
	fake := osmtest.NewT(t, cfg).AddSample()
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	return rig{fake, newClient(t, fake, server.URL), fake.Auth(osmtest.Leader)}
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

// requireAfter checks that got is wait after a reply that came between began
// and now. OSM rounds up to the second.
func requireAfter(t *testing.T, wait time.Duration, began, got time.Time) {
	t.Helper()
	require.WithinRange(t, got, began.Add(wait), time.Now().Add(wait+time.Second))
}

func signInAndRefresh(t *testing.T, newClient NewClient) {
	r, ctx, verifier := newRig(t, newClient, osmtest.Config{}), t.Context(), osmclient.NewVerifier()
	signIn := func() string {
		back, err := r.Authorize(r.Client().AuthCodeURL("a&b", verifier), osmtest.OtherLeader)
		require.NoError(t, err)
		require.Equal(t, "a&b", back.Query().Get("state"))
		return back.Query().Get("code")
	}
	_, _, err := r.client.Exchange(ctx, signIn(), osmclient.NewVerifier())
	require.ErrorIs(t, err, osmclient.ErrRevoked, "another verifier")

	code, began := signIn(), time.Now()
	first, _, err := r.client.Exchange(ctx, code, verifier)
	require.NoError(t, err)
	requireAfter(t, time.Hour, began, first.Expiry)
	_, _, err = r.client.Exchange(ctx, code, verifier)
	require.ErrorIs(t, err, osmclient.ErrRevoked, "a used code")

	second, _, err := r.client.Refresh(ctx, osmtest.OtherLeader, first.RefreshToken)
	require.NoError(t, err)
	_, _, err = r.client.Refresh(ctx, osmtest.OtherLeader, first.RefreshToken)
	require.ErrorIs(t, err, osmclient.ErrRevoked, "a used refresh token")

	profile, _, err := r.client.Profile(ctx, osmclient.Auth{AccessToken: second.AccessToken})
	require.NoError(t, err)
	require.Equal(t, r.Profile(osmtest.OtherLeader), profile)
}

func readAndWrite(t *testing.T, newClient NewClient) {
	for _, other := range []bool{false, true} {
		r := newRig(t, newClient, osmtest.Config{OtherSpelling: other})
		want := []osmclient.Patrol{
			{ID: 3, Name: "badgers", Points: -4, Members: 1},
			{ID: 2, Name: "Eagles", PointsUnreadable: true, Members: 3},
			{ID: 1, Name: "owls <title>Online Scout Manager (OSM): Blocked</title>"},
		}
		r.AddSection(r.Sections()[0], want...)
		_, err := r.client.SetPoints(t.Context(), r.auth, osmtest.Scouts, 1, -12)
		require.NoError(t, err)
		want[2].Points = -12
		got, _, err := r.client.Patrols(t.Context(), r.auth, osmtest.Scouts, osmtest.ScoutsTerm)
		require.NoError(t, err)
		require.Equal(t, want, got)

		r.AddSection(r.Sections()[0])
		got, _, err = r.client.Patrols(t.Context(), r.auth, osmtest.Scouts, osmtest.ScoutsTerm)
		require.NoError(t, err)
		require.Empty(t, got)
	}
}

func metaWithErrors(t *testing.T, newClient NewClient) {
	r, began := newRig(t, newClient, osmtest.Config{}), time.Now()
	r.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Listed)
	r.Inject(osmtest.Fault{Header: http.Header{"X-Deprecated": {"2027-01-31"}, "X-Ratelimit-Reset": {"1800"}}})
	meta, err := r.call(t.Context(), osmclient.EndpointPatrols)
	require.ErrorIs(t, err, osmclient.ErrForbidden)
	require.NotNil(t, meta.Budget)
	requireAfter(t, 30*time.Minute, began, meta.Budget.Reset)
	require.Equal(t, osmclient.Meta{
		Status: http.StatusForbidden, Deprecated: "2027-01-31", Budget: &osmclient.Budget{Limit: 1000, Remaining: 999, Reset: meta.Budget.Reset},
	}, meta)
}

func tokenBesideBlock(t *testing.T, newClient NewClient) {
	r := newRig(t, newClient, osmtest.Config{})
	r.Inject(osmtest.Fault{Effect: osmtest.BlockHeader200})
	token, _, err := r.client.Refresh(t.Context(), osmtest.Leader, r.Token(osmtest.Leader).RefreshToken)
	require.ErrorIs(t, err, osmclient.ErrBlocked)
	_, _, err = r.Client().Refresh(t.Context(), osmtest.Leader, token.RefreshToken)
	require.NoError(t, err, "the old refresh token is spent, so the new one must not be thrown away")
}
