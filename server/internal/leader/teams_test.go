package leader_test

import (
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const teams, section = "/api/admin/adhoc/patrols", "/api/admin/sections/0"

func create(l servertest.Leader, body string) scores.Team {
	return servertest.Decode[scores.Team](l.Post(teams, body).Want(http.StatusCreated))
}

func list(l servertest.Leader) []scores.Team {
	return servertest.Decode[leader.TeamList](l.Get(teams).Want(http.StatusOK)).Patrols
}

func update(team scores.Team, points int, note string) string {
	return fmt.Sprintf(`{"patrolId": %q, "points": %d, "note": %q}`, team.ID, points, note)
}

func submit(l servertest.Leader, key string, updates ...string) servertest.Reply {
	return l.With("X-Idempotency-Key", key).Post(section+"/scores", `{"updates": [`+strings.Join(updates, ",")+`]}`)
}

func history(l servertest.Leader, query string) leader.AwardPage {
	return servertest.Decode[leader.AwardPage](l.Get(section + "/awards" + query).Want(http.StatusOK))
}

func TestAnEveningOfGames(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.StartTwo()
		scouter, other := a.SignIn(osmtest.Leader), a.SignIn(osmtest.OtherLeader)
		c.OSM.ResetCalls()
		pirates, ninjas := create(scouter, `{"name": " Pirates ", "color": "red"}`), create(scouter, `{"name": "ninjas ?0"}`)
		board := scouter.Pair(0).On(b)
		socket := board.Connect()

		var sending sync.WaitGroup
		for i := range 12 {
			sending.Go(func() {
				reply := submit(scouter.On([]*servertest.Replica{a, b}[i%2]), fmt.Sprint(i/4), update(pirates, 5, ""), update(pirates, -1, ""))
				assert.Equal(t, http.StatusOK, reply.Status, reply.Body)
			})
		}
		sending.Wait()
		for socket.Until(push.RefreshScores); board.Scores().Patrols[1].Score != 12; {
			socket.Until(push.RefreshScores)
		}
		assert.Equal(t, "Game teams", board.Scores().Section.Name)
		assert.EqualValues(t, "red", board.Scores().Settings.PatrolColors[pirates.ID])
		assert.Equal(t, "true", submit(scouter, "0", update(pirates, -1, ""), update(pirates, 5, "")).Header.Get("Idempotent-Replayed"))
		submit(scouter, "0", update(pirates, 6, "")).WantError(422, "idempotency_key_reused", "")
		submit(scouter, "new", update(pirates, 6, ""), update(scores.Team{ID: "1"}, 1, "")).WantError(400, "invalid_request", "patrolId")

		scouter.Sending("X-Idempotency-Key", "k").Post("/api/admin/sections/-4101/scores", `{"updates": [`+update(pirates, 1, "")+`]}`).WantError(403, "forbidden", "section")

		assert.Empty(t, list(other))
		assert.Empty(t, history(other, "").Awards)
		assert.NotContains(t, other.Get(section+"/settings").Want(200).Body, "red")
		submit(other, "0", update(pirates, 1, "")).WantError(400, "invalid_request", "patrolId")
		other.Do("DELETE", teams+"/"+pirates.ID, "").WantError(404, "not_found", "team")
		other.Post(teams+"/reset", "").Want(http.StatusOK)

		scouter.Do("PATCH", teams+"/"+ninjas.ID, `{"color": "pink"}`).WantError(400, "invalid_request", "color")
		scouter.Do("PATCH", teams+"/"+ninjas.ID, `{"color": "blue"}`).Want(http.StatusOK)
		scouter.Do("PATCH", teams+"/"+ninjas.ID, `{"name": "Vikings"}`).Want(http.StatusOK)
		assert.Equal(t, []scores.Team{{ID: pirates.ID, Name: "Pirates", Color: "red", Score: 12}, {ID: ninjas.ID, Name: "Vikings", Color: "blue"}}, list(scouter))

		scouter.Post(teams+"/reset", "").Want(http.StatusOK)
		assert.Zero(t, list(scouter)[0].Score)
		scouter.Do("DELETE", teams+"/"+pirates.ID, "").Want(http.StatusNoContent)
		submit(scouter, "1", update(pirates, 5, ""), update(pirates, -1, "")).Want(http.StatusOK)
		assert.NotContains(t, scouter.Get(section+"/settings").Body, "red")
		page := history(scouter, "?limit=5")
		newest := page.Awards[0]
		assert.Equal(t, []any{"Reset", "Pirates", "Test Leader", int64(12), int64(0)}, []any{newest.Note, newest.PatrolName, newest.UserName, *newest.Before, *newest.After})
		assert.Len(t, history(scouter, "?cursor="+*page.Next).Awards, 2)
		assert.Empty(t, history(scouter, "?status=conflict,failed").Awards)
		assert.Zero(t, c.OSM.Count())
	})
}

func TestUndoingAGameAward(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.StartTwo()
		scouter, other := a.SignIn(osmtest.Leader), a.SignIn(osmtest.OtherLeader)
		pirates, ninjas := create(scouter, `{"name": "Pirates"}`), create(scouter, `{"name": "Zebras"}`)
		award := func(key string, updates ...string) []string {
			return servertest.Decode[leader.Receipt](submit(scouter.Sending("X-Award-Age", "3600"), key, updates...).Want(200)).AwardIDs
		}
		ids := award("k", update(pirates, 5, "Tug"), update(pirates, 5, ""), update(ninjas, 1, ""))

		other.Undo(ids[0]).WantError(404, "not_found", "award")
		var undoing sync.WaitGroup
		for _, replica := range []*servertest.Replica{a, b, a, b} {
			undoing.Go(func() { assert.Equal(t, 200, scouter.On(replica).Undo(ids[0]).Status) })
		}
		undoing.Wait()
		assert.EqualValues(t, 5, list(scouter)[0].Score)
		rows := history(scouter, "").Awards
		require.Len(t, rows, 4)
		assert.Equal(t, []string{"Undo of +5 · Tug", ids[0], rows[0].ID, ""}, []string{rows[0].Note, rows[0].Undoes, rows[3].UndoneBy, rows[2].UndoneBy})
		assert.Equal(t, time.Hour, rows[3].CreatedAt.Sub(rows[3].MadeAt))
		offered := func() (ids []string) {
			for _, row := range history(scouter, "").Awards {
				if row.Undoable {
					ids = append(ids, row.ID)
				}
			}
			return ids
		}
		assert.Equal(t, []string{ids[2], ids[1]}, offered())
		scouter.Undo(rows[0].ID).WantError(409, "not_undoable", "undo")

		scouter.Do("DELETE", teams+"/"+ninjas.ID, "").Want(204)
		scouter.Undo(ids[2]).WantError(409, "not_undoable", "Zebras has been deleted")
		scouter.Post(teams+"/reset", "").Want(200)
		scouter.Undo(ids[1]).WantError(409, "not_undoable", "reset")
		scouter.Undo(history(scouter, "").Awards[0].ID).WantError(409, "not_undoable", "reset")
		scouter.Undo(ids[0]).Want(200)
		assert.Equal(t, ids, award("k", update(pirates, 5, "Tug"), update(pirates, 5, ""), update(ninjas, 1, "")), "a resend is still known")
		submit(scouter.Sending("X-Award-Age", "3600"), "late", update(pirates, 9, "")).WantError(400, "invalid_request", "before the teams were reset")
		assert.Equal(t, servertest.Decode[leader.Receipt](submit(scouter, "later", update(pirates, 2, "")).Want(200)).AwardIDs, offered())
		assert.EqualValues(t, 2, list(scouter)[0].Score)
	})
}

func TestARepeatAfterALostReplyChangesNothing(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		scouter := c.Start().SignIn(osmtest.Leader)
		keyed := scouter.Sending("X-Idempotency-Key", "k")
		pirates := create(keyed, `{"name": "Pirates", "color": "red"}`)
		assert.Equal(t, pirates, create(keyed, `{"name": "Pirates!"}`))
		for i := range 2 {
			submit(scouter, fmt.Sprint(i), update(pirates, 5, "")).Want(200)
			keyed.Post(teams+"/reset", "").Want(200)
		}
		pirates.Score = 5
		assert.Equal(t, []scores.Team{pirates}, list(scouter))
	})
}

func TestFiftyTeamsAreTheLimit(t *testing.T) {
	t.Parallel()
	scouter := servertest.New(t, servertest.SQLite).Start().SignIn(osmtest.Leader)
	scouter.Post(teams, `{"name": "`+strings.Repeat("é", 61)+`"}`).WantError(400, "invalid_request", "name")
	for range 50 {
		create(scouter, `{"name": "`+strings.Repeat("é", 60)+`"}`)
	}
	scouter.Post(teams, `{"name": "More"}`).WantError(400, "invalid_request", "50")
}

func TestTheExportOpensCleanlyInASpreadsheet(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	scouter := c.Start().SignIn(osmtest.Leader)
	export := func(section string) [][]string {
		reply := scouter.Get(section + "/awards.csv").Want(http.StatusOK)
		assert.Equal(t, "text/csv; charset=utf-8", reply.Header.Get("Content-Type"))
		body, marked := strings.CutPrefix(reply.Body, "\xef\xbb\xbf")
		assert.True(t, marked)
		assert.Equal(t, strings.Count(body, "\n"), strings.Count(body, "\r\n"))
		rows, err := csv.NewReader(strings.NewReader(body)).ReadAll()
		require.NoError(t, err)
		return rows
	}
	assert.Len(t, export(section), 1)
	assert.Regexp(t, `^attachment; filename=awards-game-teams-[\d-]{10}\.csv$`, scouter.Get(section+"/awards.csv").Header.Get("Content-Disposition"))
	team := create(scouter, `{"name": "=Dŵr"}`)
	for i := range 6 {
		submit(scouter, fmt.Sprint(i), strings.Repeat(update(team, 1, "")+",", 99)+update(team, 1, "")).Want(http.StatusOK)
	}
	notes := map[string]string{
		"=1+1": "'=1+1", "+44": "'+44", "-late": "'-late", "@hall": "'@hall", "a=b, \"c\"\nd": "a=b, \"c\"\nd",
		"3-1": "'3-1", "007": "'007", "5 May": "'5 May", "7:30 pm": "'7:30 pm", "1e5": "'1e5", "True": "'True", "1st place": "1st place", "May": "May", "Won 3-1": "Won 3-1",
	}
	for note, want := range notes {
		submit(scouter, fmt.Sprintf("%x", note), update(team, -5, note)).Want(http.StatusOK)
		assert.Equal(t, []string{"'=Dŵr", "-5", want, "Test Leader", "applied"}, export(section)[1][1:6])
	}
	rows := export(section)
	require.Len(t, rows, 1+600+len(notes))
	for i := 2; i < len(rows); i++ {
		require.Equal(t, rows[i][8], rows[i-1][7], "each award starts where the one before ended")
	}

	scouter.Award(osmtest.Eagles, -3).Want(http.StatusOK)
	assert.Equal(t, []string{"Eagles", "-3", "", "Test Leader", "applied", "", "0", "-3"}, export("/api/admin/sections/9001")[1][1:9])

	_, err := testenv.Open(t, c.Settings["DATABASE_URL"]).Exec("UPDATE score_awards SET points = 'unreadable' WHERE seq = 1")
	require.NoError(t, err)
	_, err = scouter.Try(http.MethodGet, section+"/awards.csv", nil)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF, "a failure part-way must not look like the end")
}
