package scoresync_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

func (r *replica) newTeam(userID int64) scoresync.Team {
	team, err := r.CreateTeam(r.w.t.Context(), userID, "", "Pirates")
	require.NoError(r.w.t, err)
	return team
}

func (r *replica) play(userID int64, key string, team scoresync.Team, points int64) scoresync.Receipt {
	sub := submission(userID, key, update(team.ID, points))
	sub.SectionID = scoresync.GameSection(userID)
	return r.submit(sub)
}

func (r *replica) gameHistory(userID int64) []scoresync.Award {
	page, err := r.History(r.w.t.Context(), scoresync.HistoryRequest{UserID: userID, SectionID: scoresync.GameSection(userID), Limit: scoresync.MaxPageSize})
	require.NoError(r.w.t, err)
	return page.Awards
}

func TestAGamesHistoryAddsUpWhateverRaces(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.newReplica()
		team := r.newTeam(leader)
		var playing sync.WaitGroup
		for i := range 12 {
			playing.Go(func() {
				award := r.play(leader, fmt.Sprint(i/2), team, 5).Awards[0]
				if i%3 == 0 {
					assert.NoError(t, r.ResetTeams(t.Context(), leader, fmt.Sprint(i/6)))
				} else if _, err := r.Undo(t.Context(), scoresync.UndoRequest{AwardID: award.ID, UserID: leader}); err != nil {
					assert.ErrorIs(t, err, scoresync.ErrBeforeReset)
				}
			})
		}
		playing.Wait()

		teams, err := r.Teams(t.Context(), leader)
		require.NoError(t, err)
		total, submitted := teams[0].Total, 0
		for _, a := range r.gameHistory(leader) {
			require.Equal(t, []int64{total, total - a.Points}, []int64{*a.After, *a.Before})
			require.GreaterOrEqual(t, total, int64(0), "no undo takes off what a reset has")
			if total = *a.Before; a.Points > 0 {
				submitted++
			}
		}
		assert.Zero(t, total)
		assert.Equal(t, 6, submitted)
		assert.Zero(t, w.osm.Count())
	})
}

func TestGameTeamsAreTheirLeadersAlone(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r, ctx, games := w.newReplica(), t.Context(), scoresync.GameSection(leader)
		team := r.newTeam(leader)
		id := r.play(leader, "k", team, 5).Awards[0].ID
		assert.False(t, r.submit(submission(leader, "k", update(eagles, 1))).Replayed, "the keys are apart")

		_, err := r.Submit(ctx, scoresync.Submission{UserID: otherLeader, SectionID: games, Key: "k", Updates: []scoresync.Update{update(team.ID, 1)}})
		assert.ErrorIs(t, err, patrolcache.ErrNoAccess)
		_, err = r.History(ctx, scoresync.HistoryRequest{UserID: otherLeader, SectionID: games})
		assert.ErrorIs(t, err, patrolcache.ErrNoAccess)
		_, err = r.Scores(ctx, patrolcache.Request{UserID: otherLeader, SectionID: games})
		assert.ErrorIs(t, err, patrolcache.ErrNoAccess)
		_, err = r.Scores(ctx, patrolcache.Request{UserID: 7, SectionID: scoresync.GameSection(7)})
		assert.NoError(t, err, "a board shows a leader's teams also once their login has gone")
		_, err = r.Undo(ctx, scoresync.UndoRequest{UserID: otherLeader, AwardID: id})
		assert.ErrorIs(t, err, scoresync.ErrNotFound)
		assert.ErrorIs(t, r.BlankNote(ctx, otherLeader, id), scoresync.ErrNotFound)
		assert.ErrorIs(t, r.DeleteTeam(ctx, otherLeader, team.ID), scoresync.ErrNoTeam)
	})
}

func TestARepeatedResetOfNothingLeavesLaterPoints(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.newReplica()
		team := r.newTeam(leader)
		require.NoError(t, r.ResetTeams(t.Context(), leader, "k"))
		r.play(leader, "k", team, 5)
		require.NoError(t, r.ResetTeams(t.Context(), leader, "k"))
		assert.Len(t, r.gameHistory(leader), 1)
	})
}

func TestPruningKeepsGameTeamsAndForgettingDeletesThem(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r, ctx := w.newReplica(), t.Context()
		team, theirs := r.newTeam(leader), r.newTeam(otherLeader)
		r.play(leader, "old", team, 5)
		_, err := w.Ledger.Prune(ctx, time.Now().Add(time.Hour))
		require.NoError(t, err)
		assert.Empty(t, r.gameHistory(leader))
		award := r.play(leader, "k", team, 1).Awards[0]
		assert.EqualValues(t, 6, *award.After)
		undo, err := r.Undo(ctx, scoresync.UndoRequest{UserID: leader, AwardID: award.ID})
		require.NoError(t, err)
		r.play(otherLeader, "k", theirs, 1)

		require.NoError(t, scoresync.Forget(ctx, w.Ledger, leader))
		teams, err := r.Teams(ctx, leader)
		require.NoError(t, err)
		assert.Empty(t, teams)
		assert.Empty(t, r.gameHistory(leader))
		assert.Len(t, r.gameHistory(otherLeader), 1)
		left, err := w.Ledger.Prune(ctx, time.Now().Add(time.Hour))
		require.NoError(t, err)
		assert.Equal(t, 1, left, "the batches of %s and %s are gone", award.BatchID, undo.BatchID)
	})
}
