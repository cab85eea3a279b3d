package scoresync_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

func TestABlankedNoteIsGoneWhateverItsAwardIsDoing(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		noted := func(points int64) scoresync.Submission {
			return submission(leader, string(rune('a'+points)), scoresync.Update{PatrolID: eagles, Points: points, Note: "Sam was ill"})
		}
		blank := func(id string) { assert.NoError(t, r.BlankNote(context.Background(), otherLeader, id)) }

		w.breakWrite(osmtest.Fault{Before: func(context.Context, osmtest.Call) { blank(w.history()[0].ID) }})
		require.Zero(t, r.submit(noted(1)).Unapplied, "the write is closed as usual")
		require.True(t, r.submit(noted(1)).Replayed)

		undone := r.submit(noted(2)).Awards[0]
		r.undo(leader, undone)
		blank(undone.ID)
		blank(r.undo(leader, r.submit(noted(3)).Awards[0]).Awards[0].ID)

		racing := r.submit(noted(4)).Awards[0]
		w.beforeCommit(func(change scoresync.Change) bool { return len(change.Added) > 0 }, func() { blank(racing.ID) }).undo(leader, racing)

		var notes []string
		for _, a := range w.history() {
			notes = append(notes, a.Note)
		}
		require.Equal(t, []string{"Undo of +4", "", "Undo of +3", "", "Undo of +2", "", ""}, notes)

		cubs := noted(5)
		cubs.SectionID, cubs.Updates[0].PatrolID = osmtest.Cubs, osmtest.RedSix
		require.ErrorIs(t, r.BlankNote(t.Context(), otherLeader, r.submit(cubs).Awards[0].ID), patrolcache.ErrNoAccess)
		require.ErrorIs(t, r.BlankNote(t.Context(), leader, "none"), scoresync.ErrNotFound)
	})
}
