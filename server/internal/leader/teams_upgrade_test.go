package leader_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// storedGames is the tables of game teams as the releases left them. The first entry is from before
// undos were recorded. The others are a reset, a submission of two awards, the undo of one of
// those, a helper's award, an award to a team since deleted, and another leader's award.
const storedGames = `
	INSERT INTO patrolsync_games VALUES (4101, 7), (4102, 1), (4103, 0);
	INSERT INTO patrolsync_game_teams VALUES (4101, 1125899906842623, 'Pi"rates ŵ', 5), (4101, 8, 'Ninjas', 0), (4102, 8, 'Theirs', -1);
	INSERT INTO patrolsync_game_entries (user_id, seq, id, batch_id, idempotency_key, fingerprint, team_id, team_name,
		user_name, points, note, total_before, created_at, made_at, undoes, undone_by, helper_id) VALUES
	(4101, 7, 'gone', 'b7', 'k7', '', 9, 'Zebras', 'Ann', 1, '', 0, ?0, ?0, '', '', ''),
	(4102, 1, 'theirs', 'b8', 'pair', '', 8, 'Theirs', 'Bob', -1, '', 0, ?0, 0, '', '', ''),
	(4101, 1, 'first', 'b1', 'k1', '', 8, 'Ninjas', 'Ann', 4, 'Old', 0, ?0, 0, '', '', ''),
	(4101, 2, 'reset', 'b2', '', '', 8, 'Ninjas', 'Ann', -4, 'Reset', 4, ?0, ?0, '', '', ''),
	(4101, 3, 'undone', 'b3', 'pair', ?1, 8, 'Ninjas', 'Ann', 5, 'Tug', 0, ?0, ?0 - 60000000, '', 'undo', ''),
	(4101, 4, 'kept', 'b3', 'pair', ?1, 1125899906842623, 'Pirates', 'Ann', 3, '', 0, ?0, ?0 - 60000000, '', '', ''),
	(4101, 5, 'undo', 'b5', '', '', 8, 'Ninjas', 'Ann', -5, 'Undo of +5 · Tug', 5, ?0, ?0, 'undone', '', ''),
	(4101, 6, 'helper', 'b6', 'k6', '', 1125899906842623, 'Pirates', 'Sam', 2, '', 3, ?0, ?0, '', '', 'pass')`

func TestStoredGamesMoveIntoTheLedgerWhole(t *testing.T) {
	released := fstest.MapFS{}
	for _, name := range []string{"migrations/0001_games.sql", "migrations/0002_games_undo.sql"} {
		script, err := fs.ReadFile(os.DirFS("../scores"), name)
		require.NoError(t, err)
		released[name] = &fstest.MapFile{Data: script}
	}
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		db, at := testenv.Open(t, c.Settings["DATABASE_URL"]), time.Now().UTC().Truncate(time.Second)
		require.NoError(t, sqldb.Schema{Name: "games", Files: released}.Migrate(t.Context(), db))
		fingerprint := fmt.Sprintf("%x", sha256.Sum256([]byte("0\n1125899906842623 3 \n8 5 547567")))
		_, err := testenv.Wrap(t, db).ExecContext(t.Context(), storedGames, at.UnixMicro(), fingerprint)
		require.NoError(t, err)

		replica := c.Start()
		scouter, other := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		ninjas, pirates := scores.Team{ID: "8", Name: "Ninjas"}, scores.Team{ID: "1125899906842623", Name: `Pi"rates ŵ`, Score: 5}
		assert.Equal(t, []scores.Team{ninjas, pirates}, list(scouter))
		assert.Equal(t, []scores.Team{{ID: "8", Name: "Theirs", Score: -1}}, list(other))
		rows := func(l servertest.Leader) (rows []string) {
			for _, a := range history(l, "").Awards {
				rows = append(rows, fmt.Sprintf("%s %s %s %d>%d %q %v undoes=%s undoneBy=%s undoable=%t reset=%t",
					a.ID, a.UserName, a.PatrolName, *a.Before, *a.After, a.Note, at.Sub(a.MadeAt), a.Undoes, a.UndoneBy, a.Undoable, a.Reset))
			}
			return rows
		}
		assert.Equal(t, []string{
			`gone Ann Zebras 0>1 "" 0s undoes= undoneBy= undoable=false reset=false`,
			`helper Sam Pirates 3>5 "" 0s undoes= undoneBy= undoable=true reset=false`,
			`undo Ann Ninjas 5>0 "Undo of +5 · Tug" 0s undoes=undone undoneBy= undoable=false reset=false`,
			`kept Ann Pirates 0>3 "" 1m0s undoes= undoneBy= undoable=true reset=false`,
			`undone Ann Ninjas 0>5 "Tug" 1m0s undoes= undoneBy=undo undoable=false reset=false`,
			`reset Ann Ninjas 4>0 "Reset" 0s undoes= undoneBy= undoable=false reset=true`,
			`first Ann Ninjas 0>4 "Old" 0s undoes= undoneBy= undoable=false reset=false`,
		}, rows(scouter))
		assert.Equal(t, []string{`theirs Bob Theirs 0>-1 "" 0s undoes= undoneBy= undoable=false reset=false`}, rows(other))

		resent := servertest.Decode[leader.Receipt](submit(scouter, "pair", update(ninjas, 5, "Tug"), update(pirates, 3, "")).Want(200))
		assert.Equal(t, []string{"undone", "kept"}, resent.AwardIDs)
		assert.Equal(t, []string{"undo"}, servertest.Decode[leader.Receipt](scouter.Undo("undone").Want(200)).AwardIDs)
		scouter.Undo("first").WantError(409, "not_undoable", "reset")
		scouter.Undo("kept").Want(200)
		pirates.Score = 2
		assert.Equal(t, []scores.Team{ninjas, pirates}, list(scouter))
	})
}
