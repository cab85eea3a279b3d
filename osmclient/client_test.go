package osmclient_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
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
		settings := fake.ClientConfig(" " + server.URL + "/ ")
		settings.Transport = server.Client().Transport
		test(t, rig{fake, newClient(t, settings), fake.Auth(osmtest.Leader)})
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

func TestEveryFaultOnEveryEndpoint(t *testing.T) {
	const doubt, proven = false, true
	rows := []struct {
		effect        osmtest.Effect
		status        int
		reason        string
		atToken       string // where the token endpoint differs
		notApplied    bool
		totalAfterOne int64
	}{
		{osmtest.LostRequest, 0, "unavailable", "", doubt, 0},
		{osmtest.LostReply, 0, "unavailable", "", doubt, 37},
		{osmtest.LateWrite, 0, "unavailable", "", doubt, 0},
		{osmtest.BadGateway, 502, "unavailable", "", doubt, 0},
		{osmtest.BadGatewayAfterWrite, 502, "unavailable", "", doubt, 37},
		{osmtest.HTMLPage, 200, "unavailable", "", doubt, 0},
		{osmtest.EmptyReply, 200, "unavailable", "", doubt, 0},
		{osmtest.Garbled, 200, "bad_reply", "", doubt, 0},
		{osmtest.Oversized, 200, "bad_reply", "", doubt, 0},
		{osmtest.Redirect, 307, "unavailable", "", doubt, 0},
		{osmtest.BlockHeader, 403, "blocked", "", proven, 0},
		{osmtest.BlockHeader200, 200, "blocked", "", doubt, 37},
		{osmtest.BlockPage, 200, "blocked", "", doubt, 0},
		{osmtest.BlockPage403, 403, "blocked", "", proven, 0},
		{osmtest.RateLimited, 429, "rate_limited", "", proven, 0},
		{osmtest.RateLimitedDate, 429, "rate_limited", "", proven, 0},
		{osmtest.RateLimitedBare, 429, "rate_limited", "", proven, 0},
		{osmtest.TokenDead, 401, "token_dead", "revoked", proven, 0},
		{osmtest.TokenDead403, 403, "token_dead", "unavailable", proven, 0},
		{osmtest.TokenDead200, 200, "token_dead", "refused", proven, 0},
		{osmtest.TokenDeadMessage, 403, "token_dead", "unavailable", proven, 0},
		{osmtest.Forbidden, 403, "forbidden", "unavailable", proven, 0},
		{osmtest.StatusFalse, 200, "refused", "", doubt, 0},
		{osmtest.StatusFalseObject, 200, "refused", "", doubt, 0},
		{osmtest.BadRequest, 400, "invalid_request", "", proven, 0},
		{osmtest.Unprocessable, 422, "invalid_request", "", proven, 0},
		{osmtest.Gone, 410, "gone", "", proven, 0},
		{osmtest.InvalidClient, 401, "token_dead", "invalid_client", proven, 0},
		{osmtest.InvalidGrant, 400, "invalid_request", "revoked", proven, 0},
	}
	for _, row := range rows {
		t.Run(string(row.effect), func(t *testing.T) {
			eachTransport(t, osmtest.Config{}, func(t *testing.T, r rig) {
				for _, endpoint := range endpoints {
					// A connection that has been used is the one on which net/http resends.
					_, err := r.call(t.Context(), osmclient.EndpointProfile)
					require.NoError(t, err)
					r.ResetCalls()

					r.Inject(osmtest.Fault{Effect: row.effect, Endpoint: endpoint})
					meta, err := r.call(t.Context(), endpoint)
					want := row.reason
					if endpoint == osmclient.EndpointToken && row.atToken != "" {
						want = row.atToken
					}
					require.Equal(t, want, osmclient.KindName(err), "%s: %v", endpoint, err)
					require.Equal(t, row.status, meta.Status, endpoint)
					require.Equal(t, 1, r.Count(), endpoint)
					for e := err; e != nil; e = errors.Unwrap(e) {
						text := fmt.Sprintf("%v %+v %#v", e, e, e)
						require.NotContains(t, text, osmtest.MemberName)
						require.NotContains(t, text, osmtest.TokenPrefix)
					}
					if endpoint == osmclient.EndpointSetPoints {
						require.Equal(t, row.notApplied, osmclient.NotApplied(fmt.Errorf("wrapped: %w", err)))
					}
				}
				require.Equal(t, row.totalAfterOne, r.Total(osmtest.Scouts, osmtest.Eagles))
			})
		})
	}
}

func TestSignInAndRefresh(t *testing.T) {
	eachTransport(t, osmtest.Config{}, func(t *testing.T, r rig) {
		ctx, verifier := t.Context(), osmclient.NewVerifier()
		signIn := func() string {
			back, err := r.Authorize(r.client.AuthCodeURL("a&b", verifier), osmtest.OtherLeader)
			require.NoError(t, err)
			require.Equal(t, "a&b", back.Query().Get("state"))
			return back.Query().Get("code")
		}
		_, _, err := r.client.Exchange(ctx, signIn(), osmclient.NewVerifier())
		require.ErrorIs(t, err, osmclient.ErrRevoked, "another verifier")

		code := signIn()
		first, _, err := r.client.Exchange(ctx, code, verifier)
		require.NoError(t, err)
		require.Equal(t, epoch.Add(time.Hour), first.Expiry)
		_, _, err = r.client.Exchange(ctx, code, verifier)
		require.ErrorIs(t, err, osmclient.ErrRevoked, "a used code")

		second, _, err := r.client.Refresh(ctx, osmtest.OtherLeader, first.RefreshToken)
		require.NoError(t, err)
		_, _, err = r.client.Refresh(ctx, osmtest.OtherLeader, first.RefreshToken)
		require.ErrorIs(t, err, osmclient.ErrRevoked, "a used refresh token")

		profile, _, err := r.client.Profile(ctx, osmclient.Auth{AccessToken: second.AccessToken})
		require.NoError(t, err)
		require.Equal(t, osmclient.Profile{UserID: 4102, Name: "Other Leader", Sections: []osmclient.Section{{
			ID: 9001, Name: "Scouts", GroupName: "1st Example", Type: "scouts",
			Terms: []osmclient.Term{{ID: 301, Name: "This term", Start: "2026-09-01", End: "2026-12-30"}},
		}}}, profile)
	})
}

func TestAPairUnderABlockSignIsNotThrownAway(t *testing.T) {
	eachTransport(t, osmtest.Config{}, func(t *testing.T, r rig) {
		r.Inject(osmtest.Fault{Effect: osmtest.BlockHeader200})
		token, _, err := r.client.Refresh(t.Context(), osmtest.Leader, r.Token(osmtest.Leader).RefreshToken)
		require.ErrorIs(t, err, osmclient.ErrBlocked)
		_, _, err = r.client.Refresh(t.Context(), osmtest.Leader, token.RefreshToken)
		require.NoError(t, err)
	})
}

func TestReadAndWriteInBothSpellings(t *testing.T) {
	for _, other := range []bool{false, true} {
		eachTransport(t, osmtest.Config{OtherSpelling: other}, func(t *testing.T, r rig) {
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
		})
	}
}

func TestMetaComesWithErrorsToo(t *testing.T) {
	eachTransport(t, osmtest.Config{}, func(t *testing.T, r rig) {
		r.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Listed)
		r.Inject(osmtest.Fault{Header: http.Header{"X-Deprecated": {"2027-01-31"}}})
		meta, err := r.call(t.Context(), osmclient.EndpointPatrols)
		require.ErrorIs(t, err, osmclient.ErrForbidden)
		require.Equal(t, osmclient.Meta{
			Status: 403, Deprecated: "2027-01-31", Budget: &osmclient.Budget{Limit: 1000, Remaining: 999, Reset: epoch.Add(time.Hour)},
		}, meta)
	})
}

func TestRetryAt(t *testing.T) {
	eachTransport(t, osmtest.Config{}, func(t *testing.T, r rig) {
		for effect, wait := range map[osmtest.Effect]time.Duration{
			osmtest.RateLimited: 90 * time.Second, osmtest.RateLimitedDate: 90 * time.Second, osmtest.RateLimitedBare: time.Minute,
		} {
			r.Inject(osmtest.Fault{Effect: effect, RetryAfter: 90 * time.Second})
			_, err := r.call(t.Context(), osmclient.EndpointSetPoints)
			until, ok := osmclient.RetryAt(err)
			require.True(t, ok)
			require.Equal(t, wait, until.Sub(epoch), effect)
		}
	})
}

func TestBadArgumentsAreNeverSent(t *testing.T) {
	eachTransport(t, osmtest.Config{}, func(t *testing.T, r rig) {
		ctx := t.Context()
		last := func(results ...any) error { return results[len(results)-1].(error) }
		for i, err := range []error{
			last(r.client.SetPoints(ctx, r.auth, 0, 1, 1)),
			last(r.client.SetPoints(ctx, r.auth, 1, -2, 1)),
			last(r.client.SetPoints(ctx, osmclient.Auth{}, 1, 1, 1)),
			last(r.client.Patrols(ctx, r.auth, -1, 1)),
			last(r.client.Patrols(ctx, r.auth, 1, 0)),
			last(r.client.Exchange(ctx, "", "verifier")),
			last(r.client.Refresh(ctx, 1, osmclient.Secret{})),
		} {
			require.ErrorIs(t, err, osmclient.ErrInvalidRequest, i)
			require.True(t, osmclient.NotApplied(err), i)
		}
		require.Zero(t, r.Count())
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
