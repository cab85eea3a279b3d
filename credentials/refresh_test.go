package credentials_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

// onRefresh runs hook once OSM has granted the next refresh, before its reply.
func (r rig) onRefresh(hook func()) {
	r.Inject(osmtest.Fault{Endpoint: osmclient.EndpointToken, After: func(context.Context, osmtest.Call) { hook() }})
}

func TestATokenIsRefreshedFiveMinutesEarly(t *testing.T) {
	inBubble(t, func(_ context.Context, t *testing.T, r rig) {
		first := r.auth()
		time.Sleep(55*time.Minute - time.Second)
		require.True(t, first == r.auth())
		time.Sleep(time.Second)
		require.False(t, first == r.auth())
		r.auth()
		require.Equal(t, 1, r.refreshes())
	})
}

func TestAFailingEarlyRefreshIsNotRepeatedForEveryCall(t *testing.T) {
	inBubble(t, func(_ context.Context, t *testing.T, r rig) {
		first := r.auth()
		time.Sleep(55 * time.Minute)
		r.Inject(osmtest.Fault{Effect: osmtest.BadGateway})
		for range 30 {
			require.True(t, first == r.auth())
			time.Sleep(time.Second)
		}
		require.False(t, first == r.auth())
		require.Equal(t, 2, r.refreshes())
	})
}

func TestAShortLivedTokenIsNotRefreshedForEveryCall(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		token := r.Token(leader)
		token.Expiry = time.Now().Add(time.Minute)
		require.NoError(t, r.logins.SignIn(ctx, token, r.Profile(leader)))
		r.auth()
		require.Zero(t, r.refreshes())
	})
}

type brokenLocker struct{ outbox.Locker }

func (brokenLocker) Lock(context.Context, string, time.Duration) (context.Context, func(), error) {
	return nil, nil, errDown
}

func TestManyCallersRefreshOnce(t *testing.T) {
	for name, c := range map[string]struct {
		locker   outbox.Locker
		replicas int
	}{"replicas": {memstore.NewLocker(nil), 3}, "no locker": {nil, 1}, "a broken locker": {brokenLocker{}, 1}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
				r.cfg.Locker = c.locker
				r.ExpireTokens(leader)
				r.onRefresh(func() { time.Sleep(time.Second) })
				var group sync.WaitGroup
				for range c.replicas {
					replica := r.replica()
					for range 10 {
						group.Go(func() { assert.NoError(t, replica.read(ctx)) })
					}
				}
				group.Wait()
				require.Equal(t, 1, r.refreshes())
			})
		})
	}
}

func TestOnlyARefusalRevokes(t *testing.T) {
	for _, effect := range []osmtest.Effect{
		osmtest.LostRequest, osmtest.BadGateway, osmtest.HTMLPage, osmtest.BlockPage403, osmtest.InvalidClient,
		osmtest.RateLimited, osmtest.Garbled, osmtest.BadRequest, osmtest.Forbidden,
	} {
		inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
			r.Inject(osmtest.Fault{Effect: effect, Endpoint: osmclient.EndpointToken, Times: 2})
			time.Sleep(56 * time.Minute)
			require.NoError(t, r.read(ctx), "the old token still serves")
			time.Sleep(4 * time.Minute)
			_, err := r.logins.Auth(ctx, leader)
			require.Error(t, err, effect)
			require.NotErrorIs(t, err, osmclient.ErrRevoked, effect)
			r.requireAlive()
		})
	}
}

func TestALostLockRevokesNobody(t *testing.T) {
	t.Run("the refusal is recorded first", func(t *testing.T) {
		inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
			r.ExpireTokens(leader)
			r.onRefresh(func() { require.ErrorIs(t, r.replica().read(ctx), osmclient.ErrRevoked) })
			require.NoError(t, r.read(ctx))
			require.EqualValues(t, 1, r.newTokens.Load(), "what the other replica held is released")
			r.requireAlive()
		})
	})
	t.Run("the new pair is saved first", func(t *testing.T) {
		inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
			r.ExpireTokens(leader)
			r.Inject(osmtest.Fault{Endpoint: osmclient.EndpointToken, Before: func(context.Context, osmtest.Call) {
				require.NoError(t, r.replica().read(ctx))
			}})
			require.NoError(t, r.read(ctx))
			r.requireAlive()
		})
	})
}

func TestARefreshNeverUndoesANewerSignIn(t *testing.T) {
	for _, refused := range []bool{false, true} {
		inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
			if refused {
				r.Revoke(leader)
			}
			var newer osmclient.Auth
			r.onRefresh(func() { newer = r.signIn(leader) })
			renewed, err := r.logins.Renew(ctx, r.auth())
			require.NoError(t, err)
			require.True(t, renewed == newer && r.auth() == newer)
		})
	}
}

func TestANewPairIsSavedAfterItsCallerHasGone(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		ctx, cancel := context.WithCancel(ctx)
		r.onRefresh(cancel)
		_, err := r.logins.Renew(ctx, r.auth())
		require.ErrorIs(t, err, context.Canceled)
		r.requireAlive()
	})
}

func TestANewPairIsSavedUnderABlockSign(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		r.Inject(osmtest.Fault{Effect: osmtest.BlockHeader200})
		_, err := r.logins.Renew(ctx, r.auth())
		require.ErrorIs(t, err, osmclient.ErrBlocked)
		r.requireAlive()
	})
}

func TestAFailedSaveIsRetried(t *testing.T) {
	for _, landing := range []bool{false, true} {
		inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
			r.store.landing = landing
			r.store.failures.Store(3)
			_, err := r.logins.Renew(ctx, r.auth())
			require.NoError(t, err)
			require.EqualValues(t, 1, r.newTokens.Load())
			r.store.failures.Store(0)
			r.requireAlive()
		})
	}
}

func TestANewPairOutlastsAnOutageOfTheStore(t *testing.T) {
	for name, mend := range map[string]func(context.Context, rig){
		"by the next use": func(_ context.Context, r rig) { r.auth() },
		"by Run":          func(ctx context.Context, r rig) { go func() { _ = r.logins.Run(ctx) }(); synctest.Wait() },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
				r.ExpireTokens(leader)
				r.store.failures.Store(1 << 30)
				require.ErrorIs(t, r.read(ctx), errDown)
				require.Equal(t, 1, r.Count(osmclient.EndpointPatrols), "the new token is not used before it is saved")

				r.store.failures.Store(0)
				require.ErrorIs(t, r.replica().read(ctx), osmclient.ErrRevoked)
				mend(ctx, r)
				require.EqualValues(t, 1, r.newTokens.Load())
				r.requireAlive()
			})
		})
	}
}

func TestAFailedHookIsRunAgain(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		var successes atomic.Int32
		back := time.Now().Add(time.Minute)
		r.logins.OnNewToken(func(context.Context, int64) error {
			if time.Now().Before(back) {
				return errDown
			}
			successes.Add(1)
			return nil
		})
		go func() { _ = r.logins.Run(ctx) }()
		r.signIn(leader)
		time.Sleep(2 * time.Minute)
		require.EqualValues(t, 1, successes.Load())
	})
}
