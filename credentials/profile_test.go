package credentials_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

func TestAnOldProfileIsReadOnceAndAFailingReadIsSpaced(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		// after returns the error of five callers at once, and the number of reads so far.
		after := func(d time.Duration) (reads int, err error) {
			time.Sleep(d)
			stored, err := r.logins.Account(ctx, leader)
			require.NoError(t, err)
			var callers sync.WaitGroup
			var errs [5]error
			for i := range errs {
				callers.Go(func() {
					var account credentials.Account
					account, errs[i] = r.logins.Current(ctx, stored, credentials.ProfileLife)
					assert.Equal(t, errs[i] != nil, r.logins.ProfileIsOld(account))
				})
			}
			callers.Wait()
			return r.Count(osmclient.EndpointProfile), errs[0]
		}
		want := func(d time.Duration, wantReads int, wantErr error) {
			t.Helper()
			reads, err := after(d)
			require.ErrorIs(t, err, wantErr)
			require.Equal(t, wantReads, reads)
		}
		want(9*time.Minute, 0, nil)
		want(time.Minute, 1, nil)
		r.Inject(osmtest.Fault{Endpoint: osmclient.EndpointProfile, Effect: osmtest.LostReply})
		want(24*time.Hour, 2, osmclient.ErrUnavailable)
		want(9*time.Minute, 2, osmclient.ErrUnavailable)
		want(time.Minute, 3, nil)
		r.Revoke(leader)
		want(24*time.Hour, 3, osmclient.ErrRevoked)
	})
}

func TestACallerWhoGivesUpDoesNotHoldBackTheNextReadOfAProfile(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		time.Sleep(time.Minute)
		stored, err := r.logins.Account(ctx, leader)
		require.NoError(t, err)
		impatient, giveUp := context.WithCancel(ctx)
		r.Inject(osmtest.Fault{Endpoint: osmclient.EndpointProfile, Before: func(ctx context.Context, _ osmtest.Call) {
			giveUp()
			<-ctx.Done()
		}})
		_, err = r.logins.Current(impatient, stored, time.Minute)
		require.Error(t, err)

		fresh, err := r.logins.Current(ctx, stored, time.Minute)
		require.NoError(t, err)
		assert.True(t, fresh.ReadAt.After(stored.ReadAt))
	})
}
