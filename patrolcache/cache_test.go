package patrolcache_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/backendtest"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/patrolcache"
)

var (
	leader = patrolcache.Request{UserID: osmtest.Leader, SectionID: osmtest.Scouts}
	other  = patrolcache.Request{UserID: osmtest.OtherLeader, SectionID: osmtest.Scouts}
	board  = patrolcache.Request{UserID: osmtest.Leader, SectionID: osmtest.Scouts, Board: true, InTermOnly: true}
)

type fixture struct {
	*patrolcache.Cache
	t   *testing.T
	osm *osmtest.Fake
}

func newFixture(t *testing.T, b backendtest.Backends, osm *osmtest.Fake) fixture {
	t.Helper()
	cache, err := patrolcache.New(b.Replica(t, osm, nil))
	require.NoError(t, err)
	return fixture{cache, t, osm}
}

func inMemory(t *testing.T, test func(*testing.T, fixture)) {
	t.Helper()
	backendtest.Memory(t, func(t *testing.T, b backendtest.Backends) { test(t, newFixture(t, b, b.NewOSM(t))) })
}

func (f fixture) get(req patrolcache.Request) patrolcache.Result {
	f.t.Helper()
	result, err := f.Get(f.t.Context(), req, nil)
	require.NoError(f.t, err)
	require.True(f.t, result.ExpiresAt.After(time.Now()), "boards sleep until ExpiresAt")
	return result
}

func (f fixture) refuses(req patrolcache.Request, want error) {
	f.t.Helper()
	_, err := f.Get(f.t.Context(), req, nil)
	require.ErrorIs(f.t, err, want)
}

func (f fixture) refresh() patrolcache.Result {
	f.t.Helper()
	req := leader
	req.Refresh = true
	return f.get(req)
}

func (f fixture) reads() int { return f.osm.Count(osmclient.EndpointPatrols) }

// term runs from and to so many days from today.
func term(id int64, from, to int) osmclient.Term {
	day := func(n int) string { return time.Now().UTC().AddDate(0, 0, n).Format(time.DateOnly) }
	return osmclient.Term{ID: id, Name: "Term", Start: day(from), End: day(to)}
}

func TestManyBoardsOnThreeReplicasCauseOneRead(t *testing.T) {
	backendtest.Each(t, func(t *testing.T, b backendtest.Backends) {
		osm := b.NewOSM(t)
		osm.SetTotal(osmtest.Scouts, osmtest.Eagles, 32)
		var boards sync.WaitGroup
		for range 3 {
			f := newFixture(t, b, osm)
			for range 50 {
				boards.Go(func() {
					result, err := f.Get(t.Context(), board, func(context.Context) (map[int64]int64, error) {
						return map[int64]int64{osmtest.Eagles: 7}, nil
					})
					if assert.NoError(t, err) {
						eagles := result.Snapshot.Patrols[0]
						assert.Equal(t, []int64{32, 7}, []int64{eagles.Points, eagles.Version})
					}
				})
			}
		}
		boards.Wait()
		require.Equal(t, 1, osm.Count())
	})
}

func TestFreshnessStretchesAsTheBudgetShrinks(t *testing.T) {
	for left, minutes := range map[int]time.Duration{200: 5, 199: 10, 99: 15, 19: 30} {
		inMemory(t, func(t *testing.T, f fixture) {
			f.osm.SetRemaining(osmtest.Leader, left+1)
			require.WithinDuration(t, time.Now().Add(minutes*time.Minute), f.get(board).ExpiresAt, 0)
			time.Sleep(minutes*time.Minute - time.Second)
			require.True(t, f.get(other).FromCache)
			time.Sleep(time.Second)
			require.False(t, f.get(other).FromCache)
		})
	}
}

func TestBoardsLeaveTheEndOfTheBudgetForLeaders(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.osm.SetRemaining(osmtest.Leader, 11)
		f.get(board)
		time.Sleep(31 * time.Minute)
		require.True(t, f.get(board).Stale)
		require.False(t, f.get(leader).FromCache)
	})
}

func TestTheFallbackIsServedWhileOSMCannotBeRead(t *testing.T) {
	for effect, c := range map[osmtest.Effect]struct {
		mostCalls int
		without   error
	}{
		osmtest.BadGateway:  {7, osmclient.ErrUnavailable},
		osmtest.Garbled:     {7, osmclient.ErrBadReply},
		osmtest.RateLimited: {1, osmclient.ErrRateLimited},
		osmtest.BlockPage:   {1, osmclient.ErrBlocked},
	} {
		t.Run(string(effect), func(t *testing.T) {
			inMemory(t, func(t *testing.T, f fixture) {
				fetchedAt := f.get(board).FetchedAt
				time.Sleep(5 * time.Minute)
				f.osm.Inject(osmtest.Fault{Effect: effect, Times: osmtest.Always, RetryAfter: time.Hour})
				f.osm.ResetCalls()
				for range 600 {
					result := f.get(board)
					require.True(t, result.Stale)
					require.WithinDuration(t, fetchedAt, result.FetchedAt, 0)
					time.Sleep(time.Second)
				}
				require.LessOrEqual(t, f.osm.Count(), c.mostCalls)

				time.Sleep(8*24*time.Hour - 16*time.Minute)
				require.True(t, f.get(board).Stale)
				time.Sleep(time.Minute)
				f.refuses(board, c.without)
				f.refuses(board, c.without)
			})
		})
	}
}

func TestAHangingOSMIsReadOnceAndDelaysOnlyItsReader(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.get(board)
		time.Sleep(5 * time.Minute)
		f.osm.Inject(osmtest.Fault{Effect: osmtest.LostRequest, Times: osmtest.Always, Before: func(ctx context.Context, _ osmtest.Call) { <-ctx.Done() }})
		var reader sync.WaitGroup
		reader.Go(func() {
			impatient, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, _ = f.Get(impatient, board, nil)
		})
		time.Sleep(2 * time.Second)

		start := time.Now()
		require.True(t, f.get(other).Stale)
		require.Equal(t, 3*time.Second, time.Since(start))
		reader.Wait()
		require.True(t, f.get(other).Stale)
		require.Equal(t, 2, f.osm.Count())
	})
}

func TestTheRightIsCheckedBeforeTheCache(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.get(patrolcache.Request{UserID: osmtest.Leader, SectionID: osmtest.Cubs})
		f.refuses(patrolcache.Request{UserID: osmtest.OtherLeader, SectionID: osmtest.Cubs}, patrolcache.ErrNoAccess)
		f.refuses(patrolcache.Request{UserID: 7, SectionID: osmtest.Cubs}, patrolcache.ErrNoAccess)

		f.osm.SetRight(osmtest.OtherLeader, osmtest.Scouts, osmtest.Listed)
		f.refuses(other, patrolcache.ErrNoAccess)
		require.False(t, f.get(leader).Stale, "one leader's refusal holds up no other")
		f.osm.ResetCalls()
		f.refuses(other, patrolcache.ErrNoAccess)
		require.Zero(t, f.osm.Count())

		f.osm.SetRight(osmtest.OtherLeader, osmtest.Scouts, osmtest.Full)
		time.Sleep(5 * time.Minute)
		f.get(other)
	})
}

func TestARevokedLeaderGetsTheFallback(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.get(leader)
		f.osm.Revoke(osmtest.Leader)
		time.Sleep(5 * time.Minute)
		require.True(t, f.get(leader).Stale)
		require.False(t, f.get(other).Stale)
	})
}

func TestBetweenTerms(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.osm.SetTerms(osmtest.Scouts, term(1, -30, 0), term(2, 3, 60))
		time.Sleep(12 * time.Hour)
		require.Equal(t, int64(1), f.refresh().Snapshot.TermID)
		time.Sleep(12*time.Hour - time.Minute)
		f.get(board)

		time.Sleep(time.Minute)
		f.refuses(board, patrolcache.ErrNotInTerm)
		f.osm.ResetCalls()
		time.Sleep(23 * time.Hour)
		f.refuses(board, patrolcache.ErrNotInTerm)
		require.Zero(t, f.osm.Count(), "not being in a term is cached")
		require.Equal(t, int64(1), f.get(leader).Snapshot.TermID)

		time.Sleep(25*time.Hour - time.Minute)
		require.Equal(t, int64(1), f.get(leader).Snapshot.TermID)
		time.Sleep(time.Minute)
		require.Equal(t, int64(2), f.get(board).Snapshot.TermID, "a new term makes a young snapshot stale")
	})
}

func TestTheTermIsReadAgainAfterAnError(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.osm.Inject(osmtest.Fault{Effect: osmtest.BadGateway})
		f.refuses(leader, osmclient.ErrUnavailable)
		f.osm.SetTerms(osmtest.Scouts, term(9, -1, 1))
		time.Sleep(15 * time.Second)
		require.Equal(t, int64(9), f.get(leader).Snapshot.TermID)
	})
}

func TestRefreshReadsAtMostOnceInTenSeconds(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.get(leader)
		require.False(t, f.refresh().Changed)
		f.osm.SetTotal(osmtest.Scouts, osmtest.Eagles, 9)
		time.Sleep(9 * time.Second)
		require.True(t, f.refresh().FromCache)
		time.Sleep(time.Second)
		require.True(t, f.refresh().Changed)
		require.Equal(t, 3, f.reads())
		require.Equal(t, 2, f.osm.Count(osmclient.EndpointProfile))
	})
}

func TestAnUnreadableTotalKeepsTheLastForShowingButNotForWriting(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.osm.SetTotal(osmtest.Scouts, osmtest.Eagles, 32)
		f.get(leader)
		f.osm.SetPatrol(osmtest.Scouts, osmclient.Patrol{ID: osmtest.Eagles, Name: "Eagles", Members: 3, PointsUnreadable: true})
		reading, err := f.Read(t.Context(), osmtest.Leader, osmtest.Scouts, nil)
		require.NoError(t, err)
		require.True(t, reading.Patrols[0].PointsUnreadable)
		require.Equal(t, osmclient.Patrol{ID: osmtest.Eagles, Name: "Eagles", Members: 3, Points: 32}, f.get(leader).Snapshot.Patrols[0].Patrol)
	})
}

func TestASlowReadDoesNotReplaceANewerOne(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.osm.Inject(osmtest.Fault{After: func(ctx context.Context, _ osmtest.Call) {
			time.Sleep(time.Second)
			f.osm.SetTotal(osmtest.Scouts, osmtest.Eagles, 9)
			_, err := f.Read(ctx, osmtest.OtherLeader, osmtest.Scouts, nil)
			assert.NoError(t, err)
		}})
		require.Equal(t, int64(9), f.get(leader).Snapshot.Patrols[0].Points)
	})
}

type brokenStore struct{}

func (brokenStore) Get(context.Context, string) ([]byte, error) { return nil, errors.New("down") }

func (brokenStore) CompareAndSwap(context.Context, string, []byte, []byte, time.Duration) (bool, error) {
	return false, errors.New("down")
}

func TestWithoutItsStoreAProcessStillCaches(t *testing.T) {
	backendtest.Memory(t, func(t *testing.T, b backendtest.Backends) {
		b.Snapshots = brokenStore{}
		f := newFixture(t, b, b.NewOSM(t))
		f.get(leader)
		require.True(t, f.get(other).FromCache)
		require.Equal(t, 1, f.reads())
	})
}

func TestOneLeadersDeadLoginHoldsUpNoOther(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.osm.Inject(osmtest.Fault{Effect: osmtest.TokenDead, Endpoint: osmclient.EndpointPatrols, UserID: osmtest.Leader, Times: osmtest.Always})
		f.refuses(leader, osmclient.ErrTokenDead)
		f.osm.ResetCalls()
		f.refuses(leader, osmclient.ErrUnavailable)
		require.Zero(t, f.osm.Count())
		require.False(t, f.get(other).Stale)
	})
}
