package leader_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestASectionsLeadersShareItsSettings(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		const path, defaults = "/api/admin/sections/9001/settings", `{"patrolColors": {}, "showBetweenTerms": false}`
		r := c.Start()
		leader, other := r.SignIn(osmtest.Leader), r.SignIn(osmtest.OtherLeader)
		assert.JSONEq(t, defaults, leader.Get(path).Body)
		leader.Do(http.MethodPut, path, `{"patrolColors": {"501": "red", "502": "cyan"}}`).Want(http.StatusOK)
		other.Do(http.MethodPut, path, `{"showBetweenTerms": true}`).Want(http.StatusOK)
		for _, colors := range []string{`{"501": "pink"}`, `{"eagles": "red"}`, `{"0501": "red"}`, `{"501": null}`, `{"501": ""}`} {
			leader.Do(http.MethodPut, path, `{"patrolColors": `+colors+`}`).WantError(http.StatusBadRequest, "invalid_request", "patrolColors")
		}
		assert.JSONEq(t, `{"patrolColors": {"501": "red", "502": "cyan"}, "showBetweenTerms": true}`, other.Get(path).Body)
		assert.JSONEq(t, defaults, leader.Get("/api/admin/sections/9002/settings").Body)
		assert.JSONEq(t, defaults, leader.Do(http.MethodPut, path, defaults).Body)
	})
}

func TestTwoLeadersColoursAreBothKept(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		const colors = "/api/admin/sections/9001/settings/colors/"
		replica := c.Start()
		one, other := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		one.Do("PUT", colors+"501", `{"color": "red"}`).Want(200)
		assert.Contains(t, other.Do("PUT", colors+"502", `{"color": "blue", "others": {"501": "cyan", "503": "green"}}`).Want(200).Body, `{"501":"red","502":"blue","503":"green"}`)
		assert.Contains(t, one.Do("PUT", colors+"501", `{}`).Want(200).Body, `{"502":"blue","503":"green"}`)
		one.Do("PUT", colors+"0", `{}`).WantError(400, "invalid_request", "patrolId")
		other.Do("PUT", "/api/admin/sections/9002/settings/colors/601", `{}`).WantError(403, "forbidden", "section")
	})
}

func TestASectionChoosesItsQuickButtons(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		const path = "/api/admin/sections/9001/settings"
		scouter := c.Start().SignIn(osmtest.Leader)
		scouter.Do("PUT", path, `{"quickPoints": [-5, 10, 25]}`).Want(200)
		for _, wrong := range []string{"[]", "[1, 2]", "[1, 2, 2]", "[0, 1, 2]", "[1, 2, 1001]", "[1, 2, 3, 3]"} {
			scouter.Do("PUT", path, `{"quickPoints": `+wrong+`}`).WantError(400, "invalid_request", "three different")
		}
		assert.Contains(t, scouter.Do("PUT", path, `{"showBetweenTerms": true}`).Want(200).Body, `"quickPoints":[-5,10,25]`)
	})
}

func TestEmblemsAreSetSinglyAndReachBoardsAndLinks(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		const emblems = "/api/admin/sections/9001/settings/emblems/"
		replica := c.Start()
		one, other := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		one.Do("PUT", emblems+"501", `{"emblem": " 🦅\n"}`).Want(200)
		other.Do("PUT", emblems+"502", `{"emblem": "🦊"}`).Want(200)
		other.Do("PUT", emblems+"502", `{"emblem": "Fox"}`).WantError(400, "invalid_request", "one emoji")
		other.Do("PUT", "/api/admin/sections/9002/settings/emblems/601", `{}`).WantError(403, "forbidden", "section")
		for _, screen := range []servertest.Board{one.Pair(osmtest.Scouts), one.MakeLink(osmtest.Scouts)} {
			assert.Equal(t, map[string]string{"501": "🦅", "502": "🦊"}, screen.Scores().Settings.PatrolEmblems)
		}
		assert.Empty(t, one.PairAs("scoreboard-rpi", osmtest.Scouts).Scores().Settings.PatrolEmblems, "the adapter's client takes only Latin-1")
		assert.Contains(t, one.Do("PUT", emblems+"501", `{}`).Want(200).Body, `"patrolEmblems":{"502":"🦊"}`)
	})
}
