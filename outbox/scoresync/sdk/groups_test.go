package sdk_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/patrolcache"
)

const stranger, cubLeader, inBoth, noSections, explorers = 4103, 4104, 4105, 4106, 7001

func withNeighbours(t *testing.T, url string) *rig {
	r := newRig(t, url)
	r.AddSection(osmclient.Section{ID: explorers, Name: "Explorers", GroupID: 2002, GroupName: "1st Example"})
	r.AddUser(stranger, "Stranger", explorers)
	r.AddUser(cubLeader, "Akela", osmtest.Cubs)
	r.AddUser(inBoth, "In Both", explorers, osmtest.Scouts)
	r.AddUser(noSections, "A Parent")
	return r
}

func TestTheFirstLeadersGroupsAreTheServers(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		r := withNeighbours(t, url)
		a, b := r.open(), r.open()
		require.ErrorIs(t, r.signIn(a, noSections), sdk.ErrOtherGroup)
		require.NoError(t, r.signIn(a, osmtest.OtherLeader))
		_, err := b.Account(t.Context(), osmtest.OtherLeader)
		require.NoError(t, err)
		require.NoError(t, r.signIn(b, cubLeader))
		require.NoError(t, r.signIn(b, inBoth))
		for _, s := range []*sdk.SDK{a, b, r.open()} {
			require.ErrorIs(t, r.signIn(s, stranger), sdk.ErrOtherGroup)
		}
		assert.Equal(t, 3, r.count("patrolsync_credentials"))
		assert.Zero(t, r.count("patrolsync_credentials WHERE profile LIKE '%Explorers%'")+r.count("patrolsync_values WHERE name LIKE '%4103%'"))

		r.cfg.AnyGroup = true
		require.NoError(t, r.signIn(r.open(), stranger))
		_, err = a.Account(t.Context(), stranger)
		require.ErrorIs(t, err, sdk.ErrOtherGroup)
		r.cfg.AnyGroup, r.cfg.Groups = false, []int64{2002}
		require.NoError(t, r.signIn(r.open(), stranger))
		require.ErrorIs(t, r.signIn(r.open(), cubLeader), sdk.ErrOtherGroup)
	})
}

func TestARemovedUserIsKeptOutWhateverTheGroups(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		r := withNeighbours(t, url)
		a := r.open()
		require.NoError(t, r.signIn(a, osmtest.Leader))
		for _, userID := range []int64{osmtest.Leader, cubLeader} {
			require.NoError(t, a.Groups.RemoveUser(t.Context(), userID, "Gone"))
		}
		r.cfg.AnyGroup = true
		for _, s := range []*sdk.SDK{a, r.open()} {
			_, err := s.Account(t.Context(), osmtest.Leader)
			require.ErrorIs(t, err, sdk.ErrRemoved)
			require.ErrorIs(t, r.signIn(s, cubLeader), sdk.ErrRemoved)
		}
		assert.Equal(t, 1, r.count("patrolsync_credentials"))
		require.NoError(t, a.Groups.ReadmitUser(t.Context(), cubLeader))
		require.NoError(t, r.signIn(a, cubLeader))

		require.NoError(t, a.Groups.RemoveGroup(t.Context(), 1001, "1st Example"))
		require.ErrorIs(t, r.signIn(a, stranger), sdk.ErrOtherGroup, "a server with no group left is still not a stranger's")
	})
}

func TestARemovalClosesASectionAtOnceAndAcceptedAwardsStillSync(t *testing.T) {
	for name, remove := range map[string]func(context.Context, *sdk.Groups) error{
		"a user":  func(ctx context.Context, g *sdk.Groups) error { return g.RemoveUser(ctx, osmtest.Leader, "Gone") },
		"a group": func(ctx context.Context, g *sdk.Groups) error { return g.RemoveGroup(ctx, 1001, "1st Example") },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				ctx, s := t.Context(), r.open()
				r.award(s)
				require.NoError(t, remove(ctx, s.Groups))
				_, err := s.Scores.Submit(ctx, scoresync.Submission{
					UserID: osmtest.Leader, SectionID: osmtest.Scouts, Key: "late", Updates: []scoresync.Update{{PatrolID: osmtest.Eagles, Points: 1}},
				})
				require.ErrorIs(t, err, patrolcache.ErrNoAccess)
				_, err = s.Scores.Scores(ctx, patrolcache.Request{UserID: osmtest.Leader, SectionID: osmtest.Scouts})
				require.ErrorIs(t, err, patrolcache.ErrNoAccess)
				r.run(s)
				time.Sleep(time.Minute)
				assert.EqualValues(t, 5, r.Total(osmtest.Scouts, osmtest.Eagles))
			})
		})
	}
}

func TestDroppingTheListAdoptsNoGroupThatItKeptOut(t *testing.T) {
	for name, c := range map[string]struct {
		listed   int64
		stranger error
	}{"a list that fitted": {1001, sdk.ErrOtherGroup}, "a mistyped list": {5, nil}} {
		t.Run(name, func(t *testing.T) {
			r := withNeighbours(t, testenv.SQLiteURL(t))
			r.cfg.AnyGroup = true
			require.NoError(t, r.signIn(r.open(), inBoth))
			r.cfg.AnyGroup, r.cfg.Groups = false, []int64{c.listed}
			r.open()
			r.cfg.Groups = nil
			s := r.open()
			require.ErrorIs(t, r.signIn(s, stranger), c.stranger)
			require.NoError(t, r.signIn(s, cubLeader))
		})
	}
}

func TestASectionOfARemovedGroupStaysStoredWhileOSMListsIt(t *testing.T) {
	r := withNeighbours(t, testenv.SQLiteURL(t))
	s, ctx := r.open(), t.Context()
	check := func(stored, usable int) {
		t.Helper()
		require.NoError(t, r.signIn(s, inBoth))
		account, err := s.Logins.Account(ctx, inBoth)
		require.NoError(t, err)
		assert.Len(t, account.Sections, stored)
		account, err = s.Account(ctx, inBoth)
		require.NoError(t, err)
		assert.Len(t, account.Sections, usable)
	}
	check(2, 2)
	require.NoError(t, s.Groups.RemoveGroup(ctx, 2002, "Neighbours"))
	check(2, 1)
	r.SetRight(inBoth, explorers, osmtest.Hidden)
	check(1, 1)
}

func TestAProgramsOwnRuleOnSectionsIsKept(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.cfg.Cache.Allows = func(_ context.Context, userID int64, _ osmclient.Section) (bool, error) {
			return userID == osmtest.Leader, nil
		}
		s := r.open()
		for userID, want := range map[int64]error{osmtest.Leader: nil, osmtest.OtherLeader: patrolcache.ErrNoAccess} {
			require.NoError(t, r.signIn(s, userID))
			_, err := s.Cache.Authorize(t.Context(), userID, osmtest.Scouts)
			require.ErrorIs(t, err, want)
		}
	})
}

func TestOfRacingFirstSignInsOneGroupWins(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		replicas := map[int64]*sdk.SDK{}
		for id := int64(1); id <= 8; id++ {
			r.AddSection(osmclient.Section{ID: id, GroupID: id})
			r.AddUser(id, "First", id)
			r.db = testenv.Open(t, url)
			replicas[id] = r.open()
		}
		var racing sync.WaitGroup
		for id, s := range replicas {
			racing.Go(func() {
				if err := r.signIn(s, id); err != nil {
					assert.ErrorIs(t, err, sdk.ErrOtherGroup)
				}
			})
		}
		racing.Wait()
		admission, err := r.open().Groups.Admission(t.Context())
		require.NoError(t, err)
		assert.Len(t, admission.Groups, 1)
		assert.Equal(t, 1, r.count("patrolsync_credentials"))
	})
}

func TestClosingAServerInUseLocksNobodyOutAndLetsNoStrangerBeFirst(t *testing.T) {
	for name, age := range map[string]string{
		"logins name their groups": "DELETE FROM score_awards",
		"logins name no group":     `DELETE FROM score_awards; UPDATE patrolsync_credentials SET profile = replace(profile, ',"groupId":1001', '')`,
		"only the history is left": "DELETE FROM patrolsync_credentials",
	} {
		t.Run(name, func(t *testing.T) {
			r := withNeighbours(t, testenv.SQLiteURL(t))
			r.cfg.AnyGroup = true
			r.award(r.open())
			_, err := r.db.Exec(age)
			require.NoError(t, err)

			r.cfg.AnyGroup = false
			s := r.open()
			require.ErrorIs(t, r.signIn(s, stranger), sdk.ErrOtherGroup)
			if r.count("patrolsync_credentials") > 0 {
				account, err := s.Account(t.Context(), osmtest.Leader)
				require.NoError(t, err)
				assert.Len(t, account.Sections, 2)
			}
			require.NoError(t, r.signIn(s, inBoth))
			require.NoError(t, r.signIn(s, cubLeader))
			require.ErrorIs(t, r.signIn(s, stranger), sdk.ErrOtherGroup)
		})
	}
}
