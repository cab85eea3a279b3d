package osmclienttest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// fault is what a client must make of one of the fake's effects.
type fault struct {
	effect      osmtest.Effect
	status      int
	kind        string // as osmclient.KindName gives it
	kindAtToken string // where the token endpoint differs
	notApplied  bool
	totalAfter  int64 // in OSM, after a write of 37 has met the fault
}

func faults() []fault {
	const doubt, proven = false, true
	return []fault{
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
}

func everyFault(t *testing.T, newClient NewClient) {
	for _, want := range faults() {
		t.Run(string(want.effect), func(t *testing.T) {
			for _, endpoint := range []osmclient.Endpoint{
				osmclient.EndpointToken, osmclient.EndpointProfile, osmclient.EndpointPatrols, osmclient.EndpointSetPoints,
			} {
				want.check(t, newRig(t, newClient, osmtest.Config{}), endpoint)
			}
		})
	}
}

func (want fault) check(t *testing.T, r rig, endpoint osmclient.Endpoint) {
	// net/http resends only on a connection that has been used before.
	_, err := r.call(t.Context(), osmclient.EndpointProfile)
	require.NoError(t, err)
	r.ResetCalls()

	r.Inject(osmtest.Fault{Effect: want.effect, Endpoint: endpoint})
	meta, err := r.call(t.Context(), endpoint)
	if endpoint == osmclient.EndpointToken && want.kindAtToken != "" {
		want.kind = want.kindAtToken
	}
	require.Equal(t, want.kind, osmclient.KindName(err), "%s: %v", endpoint, err)
	require.ErrorAs(t, err, new(*osmclient.Error), endpoint)
	require.Equal(t, want.status, meta.Status, endpoint)
	require.Equal(t, 1, r.Count(), "%s: a call is one request", endpoint)
	for e := err; e != nil; e = errors.Unwrap(e) {
		text := fmt.Sprintf("%v %+v %#v", e, e, e)
		require.NotContains(t, text, osmtest.MemberName, "an error must not quote a reply")
		require.NotContains(t, text, osmtest.TokenPrefix, "an error must not quote a token")
	}
	if endpoint == osmclient.EndpointSetPoints {
		require.Equal(t, want.notApplied, osmclient.NotApplied(fmt.Errorf("wrapped: %w", err)), "NotApplied of: %v", err)
		require.Equal(t, want.totalAfter, r.Total(osmtest.Scouts, osmtest.Eagles))
	}
}

func abandonedWrite(t *testing.T, newClient NewClient) {
	r := newRig(t, newClient, osmtest.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.Inject(osmtest.Fault{After: func(ctx context.Context, _ osmtest.Call) { cancel(); <-ctx.Done() }})
	_, err := r.call(ctx, osmclient.EndpointSetPoints)
	require.ErrorIs(t, err, context.Canceled)
	require.False(t, osmclient.NotApplied(err))
	require.EqualValues(t, 37, r.Total(osmtest.Scouts, osmtest.Eagles))
}

func endedContext(t *testing.T, newClient NewClient) {
	r := newRig(t, newClient, osmtest.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.call(ctx, osmclient.EndpointSetPoints)
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, osmclient.NotApplied(err))
	require.Zero(t, r.Count())
}

func retryAt(t *testing.T, newClient NewClient) {
	for effect, wait := range map[osmtest.Effect]time.Duration{
		osmtest.RateLimited: time.Hour, osmtest.RateLimitedDate: time.Hour, osmtest.RateLimitedBare: time.Minute,
	} {
		r, began := newRig(t, newClient, osmtest.Config{}), time.Now()
		r.Inject(osmtest.Fault{Effect: effect, RetryAfter: time.Hour})
		_, err := r.call(t.Context(), osmclient.EndpointSetPoints)
		until, ok := osmclient.RetryAt(err)
		require.True(t, ok)
		requireAfter(t, wait, began, until)
	}
}

func badArguments(t *testing.T, newClient NewClient) {
	r, ctx := newRig(t, newClient, osmtest.Config{}), t.Context()
	last := func(results ...any) error { err, _ := results[len(results)-1].(error); return err }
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
}
