package credentials_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

const leader = osmtest.Leader

var errDown = errors.New("the backend is down")

type rig struct {
	*osmtest.Fake
	t         *testing.T
	cfg       credentials.Config
	logins    *credentials.Manager
	store     *flakyStore
	newTokens *atomic.Int32
}

type flakyStore struct {
	credentials.Store
	failures atomic.Int64 // how many more calls of Put will fail
	landing  bool         // whether they take effect all the same
}

func (s *flakyStore) Put(ctx context.Context, r credentials.Record, old int64) (bool, error) {
	if s.failures.Add(-1) < 0 {
		return s.Store.Put(ctx, r, old)
	}
	if s.landing {
		_, _ = s.Store.Put(ctx, r, old)
	}
	return false, errDown
}

// newRig has the leader signed in, and checks at the end that no secret was logged.
func newRig(t *testing.T, store credentials.Store) rig {
	t.Helper()
	r := rig{Fake: osmtest.NewT(t, osmtest.Config{}).AddSample(), t: t, store: &flakyStore{Store: store}, newTokens: &atomic.Int32{}}
	var log strings.Builder
	t.Cleanup(func() {
		require.NotContains(t, log.String(), osmtest.TokenPrefix)
		require.NotContains(t, log.String(), osmtest.MemberName)
	})
	r.cfg = credentials.Config{
		Store: r.store, OSM: r.Client(), Keys: [][]byte{credentials.NewKey()},
		Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	r = r.replica()
	r.signIn(leader)
	r.newTokens.Store(0)
	return r
}

func inBubble(t *testing.T, test func(context.Context, *testing.T, rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t.Context(), t, newRig(t, memcreds.New())) })
}

// replica returns another process on the same OSM and store.
func (r rig) replica() rig {
	var err error
	r.logins, err = credentials.New(r.cfg)
	require.NoError(r.t, err)
	r.logins.OnNewToken(func(context.Context, int64) error { r.newTokens.Add(1); return nil })
	return r
}

func (r rig) signIn(userID int64) osmclient.Auth {
	token := r.Token(userID)
	require.NoError(r.t, r.logins.SignIn(r.t.Context(), token, r.Profile(userID)))
	return osmclient.Auth{UserID: userID, AccessToken: token.AccessToken}
}

func (r rig) auth() osmclient.Auth {
	r.t.Helper()
	auth, err := r.logins.Auth(r.t.Context(), leader)
	require.NoError(r.t, err)
	return auth
}

func (r rig) read(ctx context.Context) error {
	return r.logins.Do(ctx, leader, func(auth osmclient.Auth) error {
		_, _, err := r.Client().Patrols(ctx, auth, osmtest.Scouts, osmtest.ScoutsTerm)
		return err
	})
}

func (r rig) needsSignIn(userID int64) bool {
	needs, err := r.logins.NeedsSignIn(r.t.Context(), userID)
	require.NoError(r.t, err)
	return needs
}

// requireAlive proves that the stored refresh token is the one that OSM expects.
func (r rig) requireAlive() {
	r.t.Helper()
	r.ExpireTokens(leader)
	require.NoError(r.t, r.replica().read(r.t.Context()))
}

func (r rig) refreshes() int { return r.Count(osmclient.EndpointToken) }

func TestALoginFromSignInToRevocationAndBack(t *testing.T) {
	eachStore(t, func(t *testing.T, store credentials.Store) {
		ctx, r := t.Context(), newRig(t, store)
		require.NoError(t, r.read(ctx))
		require.Zero(t, r.refreshes())
		r.requireAlive()
		require.EqualValues(t, 1, r.newTokens.Load())

		r.Revoke(leader)
		require.ErrorIs(t, r.read(ctx), osmclient.ErrRevoked)
		r.ResetCalls()
		require.ErrorIs(t, r.replica().read(ctx), osmclient.ErrRevoked)
		require.True(t, r.needsSignIn(leader))
		account, err := r.logins.Account(ctx, leader)
		require.NoError(t, err)
		require.True(t, account.Revoked)
		require.Equal(t, r.Profile(leader), account.Profile)
		active, err := r.logins.CountActive(ctx)
		require.NoError(t, err)
		require.Zero(t, active)
		require.Zero(t, r.Count())

		r.signIn(leader)
		require.EqualValues(t, 2, r.newTokens.Load())
		require.False(t, r.needsSignIn(leader))
		r.requireAlive()
	})
}

func TestAnUnknownUserMustSignIn(t *testing.T) {
	r := newRig(t, memcreds.New())
	require.True(t, r.needsSignIn(7))
	_, err := r.logins.Auth(t.Context(), 7)
	require.ErrorIs(t, err, osmclient.ErrRevoked)
	require.ErrorIs(t, err, credentials.ErrNotFound)
	require.Error(t, r.logins.SignIn(t.Context(), osmclient.Token{}, r.Profile(leader)))
}

func TestDoRenewsOnlyOnce(t *testing.T) {
	r := newRig(t, memcreds.New())
	r.Inject(osmtest.Fault{Effect: osmtest.TokenDead403, Endpoint: osmclient.EndpointPatrols, Times: osmtest.Always})
	require.ErrorIs(t, r.read(t.Context()), osmclient.ErrTokenDead)
	require.Equal(t, []int{1, 2}, []int{r.refreshes(), r.Count(osmclient.EndpointPatrols)})
	require.False(t, r.needsSignIn(leader))
}

func TestASlowProfileDoesNotRestoreRights(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		r.Inject(osmtest.Fault{After: func(context.Context, osmtest.Call) {
			time.Sleep(time.Second)
			r.SetRight(leader, osmtest.Cubs, osmtest.Hidden)
			_, err := r.logins.ReadProfile(ctx, leader)
			require.NoError(t, err)
		}})
		account, err := r.logins.ReadProfile(ctx, leader)
		require.NoError(t, err)
		_, listed := account.Section(osmtest.Cubs)
		require.False(t, listed)
		require.Equal(t, time.Now(), account.ReadAt)
	})
}

func TestDeleteIdle(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		const week = 7 * 24 * time.Hour
		for id := range int64(250) {
			r.AddUser(id+1, "Idle")
			r.signIn(id + 1)
		}
		time.Sleep(2 * time.Hour)
		r.auth()
		time.Sleep(50 * time.Minute)
		r.auth() // too soon after the last use to be written down
		time.Sleep(week - time.Minute)

		_, err := r.logins.DeleteIdle(ctx, week, func(context.Context, int64) (bool, error) { return false, errDown })
		require.ErrorIs(t, err, errDown)
		deleted, err := r.logins.DeleteIdle(ctx, week, func(_ context.Context, id int64) (bool, error) {
			if id == 200 {
				r.signIn(id)
			}
			return id == 7, nil
		})
		require.NoError(t, err)
		require.Equal(t, 248, deleted)
		require.Equal(t, []bool{false, false, false, true}, []bool{r.needsSignIn(leader), r.needsSignIn(7), r.needsSignIn(200), r.needsSignIn(250)})
	})
}
