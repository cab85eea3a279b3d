package manage_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

const slot = `{"schedule": [{"day": "mon", "start": "18:30", "end": "20:00", "sectionId": %d}]}`

func TestALeaderCannotSeeOrTouchAnotherSectionsBoard(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start()
		both, scoutsOnly := r.SignIn(osmtest.Leader), r.SignIn(osmtest.OtherLeader)
		cubs, games, shared := both.Pair(osmtest.Cubs), both.Pair(0), both.Pair(osmtest.Scouts)
		before := both.Boards()
		require.Len(t, before, 3)
		assert.Equal(t, before[2:], scoutsOnly.Boards())

		for _, call := range [][3]string{
			{"PATCH", cubs.Path, `{"sectionId": 9001}`}, {"PATCH", games.Path, `{"name": "Mine"}`},
			{"DELETE", cubs.Path}, {"DELETE", games.Path},
			{"POST", cubs.Path + "/timer", `{"command": "start", "duration": 5}`},
			{"PATCH", shared.Path, `{"sectionId": 9002}`}, {"PATCH", shared.Path, fmt.Sprintf(slot, osmtest.Cubs)},
			{"POST", manage.Path, `{"sectionId": 9002, "userCode": "` + r.Public.AskCode().UserCode + `"}`},
			{"GET", "/api/admin/sections/9002/settings"}, {"PUT", "/api/admin/sections/9002/settings", `{}`},
			{"GET", "/api/admin/sections/9002/awards.csv"},
		} {
			scoutsOnly.Do(call[0], call[1], call[2]).WantError(http.StatusForbidden, "forbidden", "")
		}
		both.With("X-CSRF-Token", "").Do("DELETE", cubs.Path, "").WantError(http.StatusForbidden, "csrf_invalid", "")
		both.Do("DELETE", manage.Path+"/%00", "").WantError(http.StatusNotFound, "not_found", "board")
		both.Do("PATCH", cubs.Path, `{"name": " "}`).WantError(http.StatusBadRequest, "invalid_request", "name")
		both.Do("PATCH", cubs.Path, `{"name": "a\u0000"}`).WantError(http.StatusBadRequest, "invalid_request", "name")
		assert.Equal(t, before, both.Boards())

		// A slot shares the board with that section's leaders, for as long as it stands.
		both.Do("PATCH", cubs.Path, fmt.Sprintf(slot, osmtest.Scouts)).Want(http.StatusOK)
		assert.Contains(t, scoutsOnly.Do("PATCH", cubs.Path, `{"name": " Main   hall "}`).Want(http.StatusOK).Body, `"name":"Main hall"`)
		scoutsOnly.Do("PATCH", cubs.Path, fmt.Sprintf(slot, 0)).Want(http.StatusOK)
		both.Do("PATCH", cubs.Path, `{"schedule": []}`).Want(http.StatusOK)
		assert.Len(t, scoutsOnly.Boards(), 1)
	})
}

func TestABoardKeepsTheLoginOfTheLeaderWhoChoseItsSection(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start()
		both, scoutsOnly := r.SignIn(osmtest.Leader), r.SignIn(osmtest.OtherLeader)
		store := board.NewStore(testenv.Wrap(t, testenv.Open(t, c.Settings["DATABASE_URL"])), nil)
		has := func(userID int64) bool {
			has, err := store.HasBoard(t.Context(), userID)
			require.NoError(t, err)
			return has
		}
		hall := scoutsOnly.Pair(osmtest.Scouts)
		both.Do("PATCH", hall.Path, `{"name": "Den", "sectionId": 9001}`).Want(http.StatusOK)
		assert.True(t, has(osmtest.OtherLeader) && !has(osmtest.Leader))
		both.Do("PATCH", hall.Path, `{"sectionId": 9002}`).Want(http.StatusOK)
		assert.True(t, has(osmtest.Leader))
		assert.Equal(t, "Cubs", hall.Scores().Section.Name)
		assert.Empty(t, scoutsOnly.Boards())

		both.Post("/api/admin/adhoc/patrols", `{"name": "Private"}`).Want(http.StatusCreated)
		hall = both.Pair(osmtest.Scouts)
		scoutsOnly.Do("PATCH", hall.Path, `{"sectionId": 0}`).Want(http.StatusOK)
		assert.Empty(t, hall.Scores().Patrols, "the teams are the caller's, and not the first leader's")
	})
}

func TestChangesAtOnceAreAllKept(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		leader := c.Start().SignIn(osmtest.Leader)
		hall := leader.Pair(osmtest.Scouts)
		var changing sync.WaitGroup
		for _, body := range []string{`{"name": "Den"}`, `{"sectionId": 9002}`, fmt.Sprintf(slot, 0)} {
			changing.Go(func() { leader.Do("PATCH", hall.Path, body) })
		}
		leader.Post(hall.Path+"/timer", `{"command": "start", "duration": 600}`)
		changing.Wait()
		got := leader.Boards()[0]
		assert.Equal(t, []any{"Den", int64(9002), 1, "running"}, []any{got.Name, *got.SectionID, len(got.Schedule), got.Timer.State})
	})
}

func TestTheBoardsOfADeadReplicaGoOffline(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		leader := c.Start().SignIn(osmtest.Leader)
		leader.Pair(osmtest.Scouts)
		db := testenv.Open(t, c.Settings["DATABASE_URL"])
		_, err := db.Exec("INSERT INTO patrolsync_board_sockets SELECT id, 'dead', created_at FROM patrolsync_boards")
		require.NoError(t, err)
		assert.True(t, leader.Boards()[0].Online)
		_, err = db.Exec("UPDATE patrolsync_board_sockets SET seen_at = seen_at - 75000000")
		require.NoError(t, err)
		assert.False(t, leader.Boards()[0].Online)
		assert.NotNil(t, leader.Boards()[0].LastSeenAt)
	})
}

const path = servertest.PatrolsPath

func TestMain(m *testing.M) { servertest.Main(m) }
