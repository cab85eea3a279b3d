package manage_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestABoardRevealsSavedStandings(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		atNoon(c)
		leader := c.Start().SignIn(osmtest.Leader)
		hall := leader.Pair(osmtest.Scouts)
		leader.Award(osmtest.Wolves, 9).Want(http.StatusOK)
		saved := leader.With("X-Idempotency-Key", "k").Post("/api/admin/sections/9001/standings", `{"name": "Autumn", "reset": true}`)
		ready := fmt.Sprintf(`{"standingsId": %q}`, servertest.Decode[struct{ ID string }](saved).ID)

		leader.Do(http.MethodPatch, "/api/admin/sections/9002/display", ready).WantError(400, "invalid_request", "no such standings")
		leader.Do(http.MethodPatch, "/api/admin/sections/0/display", ready).WantError(400, "invalid_request", "no such standings")
		leader.Do(http.MethodPatch, displayPath, `{"standingsId": "x", "hidden": false}`).WantError(400, "invalid_request", "by itself")
		assert.Equal(t, manage.Display{}, setDisplay(leader, `{}`))

		weeks := setDisplay(leader, `{"hidden": true, "days": 29, "tonight": true}`).Until
		for range 2 {
			assert.Equal(t, "Autumn", setDisplay(leader, ready).Standings)
		}
		assert.Equal(t, "[]", onShow(hall))
		setDisplay(leader, `{"reveal": 1}`)
		got := hall.Scores()
		assert.Equal(t, []any{"Scouts: Autumn", false, "Eagles", 5}, []any{got.Section.Name, got.Display.Tonight, got.Display.Lineup[0].Name, len(got.Patrols)})
		assert.Equal(t, weeks, setDisplay(leader, `{"reveal": 2}`).HiddenAgainUntil, "the totals stay hidden for as long as was chosen")
		assert.Contains(t, onShow(hall), "Wolves 9")
	})
}
