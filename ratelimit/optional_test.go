package ratelimit_test

import (
	"errors"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

func guardOf(t *testing.T, client osmclient.Client) *ratelimit.Guard {
	t.Helper()
	guard, err := ratelimit.New(ratelimit.Config{Client: client, Blocks: memlimit.NewBlocks()})
	require.NoError(t, err)
	return guard
}

func TestAnyEndpointSharesTheLimits(t *testing.T) {
	for effect, kind := range map[osmtest.Effect]error{osmtest.RateLimited: osmclient.ErrRateLimited, osmtest.BlockPage: osmclient.ErrBlocked} {
		fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
		fake.AddEndpoint(osmtest.Endpoint{Path: "/ext/events/", Reply: func(int64, url.Values, url.Values) (any, error) { return 1, nil }})
		guard, auth, ctx := guardOf(t, fake.Client()), fake.Auth(osmtest.Leader), t.Context()
		fake.Inject(osmtest.Fault{Effect: effect})
		for range 2 {
			_, err := guard.Call(ctx, auth, osmclient.Request{Path: "/ext/events/"}, nil)
			require.ErrorIs(t, err, kind)
		}
		_, _, err := guard.Profile(ctx, auth)
		require.ErrorIs(t, err, kind)
		_, _, err = guard.ClientCredentials(ctx, osmtest.Leader)
		require.ErrorIs(t, err, kind)
		require.Equal(t, 1, fake.Count(), effect)
	}
}

func TestARemovedEndpointStopsNoOther(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	reply := func(int64, url.Values, url.Values) (any, error) { return 1, nil }
	old := fake.AddEndpoint(osmtest.Endpoint{Path: "/ext/?action=old", Reply: reply})
	fake.AddEndpoint(osmtest.Endpoint{Path: "/ext/?action=new", Reply: reply})
	fake.Inject(osmtest.Fault{Effect: osmtest.Gone, Endpoint: old, Times: osmtest.Always})
	guard, auth := guardOf(t, fake.Client()), fake.Auth(osmtest.Leader)
	for _, id := range []string{"1", "2", "3", "4"} {
		_, err := guard.Call(t.Context(), auth, osmclient.Request{Path: "/ext/?action=old&id=" + id}, nil)
		require.ErrorIs(t, err, osmclient.ErrGone)
	}
	require.Equal(t, 3, fake.Count(old))
	_, err := guard.Call(t.Context(), auth, osmclient.Request{Path: "/ext/?action=new"}, nil)
	require.NoError(t, err)
}

func TestAClientOfFiveMethodsSaysWhatItLacks(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	guard := guardOf(t, struct{ osmclient.Client }{fake.Client()})
	_, err := guard.Call(t.Context(), fake.Auth(osmtest.Leader), osmclient.Request{Path: "/ext/"}, nil)
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, "has no method Call")
	_, _, err = guard.ClientCredentials(t.Context(), 0)
	require.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestABoardLeavesTheReserveAtAnyEndpoint(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	fake.AddEndpoint(osmtest.Endpoint{Path: "/ext/events/", Reply: func(int64, url.Values, url.Values) (any, error) { return 1, nil }})
	fake.SetRemaining(osmtest.Leader, 11)
	guard, auth, board := guardOf(t, fake.Client()), fake.Auth(osmtest.Leader), ratelimit.ForBoard(t.Context())
	for _, want := range []error{nil, osmclient.ErrRateLimited} {
		_, err := guard.Call(board, auth, osmclient.Request{Path: "/ext/events/"}, nil)
		require.ErrorIs(t, err, want)
	}
	_, err := guard.Call(t.Context(), auth, osmclient.Request{Path: "/ext/events/"}, nil)
	require.NoError(t, err)
}
