package sdk_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/memledger"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/memcache"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

const day = 24 * time.Hour

// rig is a fake OSM and a database, on which each call of open starts a replica.
type rig struct {
	*osmtest.Fake
	t   *testing.T
	url string
	db  *sql.DB
	cfg sdk.Config
}

func newRig(t *testing.T, url string) *rig {
	fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
	return &rig{Fake: fake, t: t, url: url, db: testenv.Open(t, url), cfg: sdk.Config{
		OSM: fake.Client(), Keys: [][]byte{credentials.NewKey()}, Scores: scoresync.Config{InteractiveWait: scoresync.NoWait},
	}}
}

func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, testenv.SQLiteURL(t))) })
}

func (r *rig) open() *sdk.SDK {
	r.t.Helper()
	s, err := sdk.Open(r.t.Context(), r.db, r.cfg)
	require.NoError(r.t, err)
	return s
}

func (r *rig) run(s *sdk.SDK) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(r.t, <-stopped)
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) signIn(s *sdk.SDK, userID int64) error {
	verifier := osmclient.NewVerifier()
	back, err := r.Authorize(r.Client().AuthCodeURL("state", verifier), userID)
	if err == nil {
		_, err = s.SignIn(r.t.Context(), back.Query().Get("code"), verifier)
	}
	return err
}

// award signs the leader in, and gives the Eagles 5 points.
func (r *rig) award(s *sdk.SDK) {
	r.t.Helper()
	require.NoError(r.t, r.signIn(s, osmtest.Leader))
	_, err := s.Scores.Submit(r.t.Context(), scoresync.Submission{
		UserID: osmtest.Leader, SectionID: osmtest.Scouts, Key: osmclient.NewVerifier(), Updates: []scoresync.Update{{PatrolID: osmtest.Eagles, Points: 5}},
	})
	require.NoError(r.t, err)
}

func (r *rig) count(from string) (n int) {
	r.t.Helper()
	require.NoError(r.t, r.db.QueryRow("SELECT count(*) FROM "+from).Scan(&n))
	return n
}

func TestWithoutMigrationAnUnmigratedDatabaseIsRefused(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		r.cfg.SkipMigration = true
		refused := func() {
			_, err := sdk.Open(t.Context(), r.db, r.cfg)
			require.ErrorIs(t, err, sqldb.ErrOlderSchema)
			require.ErrorContains(t, err, "call Migrate")
		}
		refused()
		require.NoError(t, sdk.Migrate(t.Context(), r.db))
		r.open()
		for _, component := range []string{"outbox", "values", "ledger", "credentials", "restore"} {
			const shift = "UPDATE patrolsync_schema SET version = version + $1 WHERE component = $2"
			changed, err := sqldb.Changed(r.db.Exec(shift, -1, component))
			require.True(t, changed, err)
			refused()
			_, err = r.db.Exec(shift, 1, component)
			require.NoError(t, err)
		}
	})
}

func TestAWrongConfigIsNamed(t *testing.T) {
	r := newRig(t, testenv.SQLiteURL(t))
	for want, spoil := range map[string]func(*sdk.Config){
		"OSM and Keys":       func(c *sdk.Config) { c.Keys = nil },
		"Groups or AnyGroup": func(c *sdk.Config) { c.Groups, c.AnyGroup = []int64{1}, true },
		"both or neither":    func(c *sdk.Config) { c.Scores.Outbox = memstore.New(memstore.Config{}) },
		"not days":           func(c *sdk.Config) { c.KeepHistory = 400 },
	} {
		cfg := r.cfg
		spoil(&cfg)
		_, err := sdk.Open(t.Context(), r.db, cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestEveryStoreCanBeReplaced(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		store := memstore.New(memstore.Config{})
		r.cfg.Scores.Outbox, r.cfg.Scores.Ledger, r.cfg.Logins.Store = store, memledger.New(store, nil), memcreds.New()
		r.cfg.Guard.Cache, r.cfg.Guard.Blocks, r.cfg.Cache.Store, r.cfg.Locker = memlimit.New(nil), memlimit.NewBlocks(), memcache.New(nil), memstore.NewLocker(nil)
		s := r.open()
		r.run(s)
		r.award(s)
		time.Sleep(time.Minute)
		assert.EqualValues(t, 5, r.Total(osmtest.Scouts, osmtest.Eagles))
		assert.Zero(t, r.count("score_awards")+r.count("patrolsync_credentials")+r.count("patrolsync_values WHERE name NOT IN ('trail', 'allowed-groups', 'cache-prefix')"))
	})
}

func TestDeploymentsThatShareACacheSeeOnlyTheirOwnScores(t *testing.T) {
	shared := memcache.New(nil)
	for total := range int64(2) {
		r := newRig(t, testenv.SQLiteURL(t))
		r.cfg.Cache.Store = shared
		r.SetTotal(osmtest.Scouts, osmtest.Eagles, total)
		for _, replica := range []*sdk.SDK{r.open(), r.open()} {
			require.NoError(t, r.signIn(replica, osmtest.Leader))
			scores, err := replica.Scores.Scores(t.Context(), patrolcache.Request{UserID: osmtest.Leader, SectionID: osmtest.Scouts})
			require.NoError(t, err)
			assert.Equal(t, total, scores.Patrols[0].Score)
		}
		assert.Equal(t, 1, r.Count(osmclient.EndpointPatrols))
	}
}

func TestTheCleanupRepeatsEverySixHoursAndSoonAfterAFailure(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		began, broken := time.Now(), errors.New("broken")
		var runs []string
		var failures []error
		r.cfg.Observer.CleanupFailed = func(err error) { failures = append(failures, err) }
		r.cfg.Scores.Worker.PollInterval, r.cfg.Scores.SweepInterval = day, day
		s := r.open()
		s.OnCleanup(func(context.Context) error {
			if len(runs) == 1 {
				return broken
			}
			return nil
		}, func(context.Context) error {
			runs = append(runs, time.Since(began).String())
			return nil
		})
		stop := r.run(s)
		time.Sleep(7 * time.Hour)
		stop()
		assert.Equal(t, []string{"0s", "6h0m0s", "6h10m0s"}, runs)
		require.Len(t, failures, 1)
		assert.ErrorIs(t, failures[0], broken)
	})
}

func TestAnAwardDoesNotWaitForTheCleanup(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		s := r.open()
		var cleaning atomic.Bool
		s.OnCleanup(func(ctx context.Context) error {
			cleaning.Store(true)
			<-ctx.Done()
			return ctx.Err()
		})
		r.run(s)
		synctest.Wait()
		require.True(t, cleaning.Load())
		r.award(s)
		time.Sleep(time.Minute)
		assert.EqualValues(t, 5, r.Total(osmtest.Scouts, osmtest.Eagles))
	})
}

func TestAStartDeletesIdleLoginsAndReencryptsTheRest(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		s := r.open()
		require.NoError(t, errors.Join(r.signIn(s, osmtest.Leader), r.signIn(s, osmtest.OtherLeader)))
		time.Sleep(8 * day)
		r.cfg.Keys = [][]byte{credentials.NewKey(), r.cfg.Keys[0]}
		// A login that is re-encrypted while the cleanup looks at it is spared until the next.
		for range 2 {
			s = r.open()
			s.KeepLoginsFor(func(_ context.Context, userID int64) (bool, error) { return userID == osmtest.Leader, nil })
			stop := r.run(s)
			synctest.Wait()
			stop()
		}
		assert.Equal(t, 1, r.count("patrolsync_credentials"))
		r.cfg.Keys = r.cfg.Keys[:1]
		lost, err := r.open().Logins.NeedsSignIn(t.Context(), osmtest.Leader)
		require.NoError(t, err)
		assert.False(t, lost)
	})
}

func TestALeaderWhoIsRemovedInOSMLosesTheSectionWithinTenMinutes(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		ctx, s := t.Context(), r.open()
		require.NoError(t, errors.Join(r.signIn(s, osmtest.Leader), r.signIn(s, osmtest.OtherLeader)))
		r.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Hidden)
		r.Revoke(osmtest.OtherLeader)
		time.Sleep(10 * time.Minute)
		account, err := s.Account(ctx, osmtest.Leader)
		require.NoError(t, err)
		assert.Len(t, account.Sections, 1)
		_, err = s.Scores.Scores(ctx, patrolcache.Request{UserID: osmtest.Leader, SectionID: osmtest.Scouts})
		require.ErrorIs(t, err, patrolcache.ErrNoAccess)
		_, err = s.Account(ctx, osmtest.OtherLeader)
		assert.ErrorIs(t, err, osmclient.ErrRevoked)
	})
}

func TestAnOldProfileDoesNotServeOnceItsKeyIsLost(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.signIn(r.open(), osmtest.Leader))
		r.cfg.Keys = [][]byte{credentials.NewKey()}
		s := r.open()
		time.Sleep(10 * time.Minute)
		_, err := s.Account(t.Context(), osmtest.Leader)
		assert.ErrorIs(t, err, osmclient.ErrRevoked)
	})
}
