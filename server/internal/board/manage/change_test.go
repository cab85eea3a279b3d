package manage

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// group has, by leader, the sections that they lead.
var group = map[int64][]int64{11: {1}, 12: {2}, 13: {1, 2}, 14: {2, 3}}

// accessIn is Directory.access for a group whose leaders have all signed in.
func accessIn(b board.Board, userID int64) (a access) {
	a.UserID, a.roster.Listed = userID, map[int64][]int64{}
	for leader, sections := range group {
		for _, id := range sections {
			if a.roster.Listed[id] = append(a.roster.Listed[id], leader); leader == userID {
				a.Sections = append(a.Sections, osmclient.Section{ID: id})
			}
		}
	}
	a.manages = slices.ContainsFunc(b.Homes(), a.leads) || len(b.Homes()) == 0 && b.UserID == userID
	a.guestOf = slices.DeleteFunc(slices.Clone(b.Guests), func(id int64) bool { return !a.leads(id) })
	a.sees = a.manages || len(a.guestOf) > 0 || b.ShowsTeamsOf(userID)
	return a
}

func randomChange(random *rand.Rand, b board.Board) (c ScoreboardChange) {
	section := func() int64 { return random.Int64N(4) }
	slot := func() []board.Slot {
		return []board.Slot{{Day: []string{"thu", "fri", "sat"}[random.IntN(3)], Start: "00:00", End: "24:00", SectionID: section()}}
	}
	for range 1 + random.IntN(2) {
		switch random.IntN(7) {
		case 0:
			c.SectionID = new(section())
		case 1:
			c.AddNights = slot()
		case 2:
			if len(b.Schedule) > 0 {
				c.RemoveNights = []board.Slot{b.Schedule[random.IntN(len(b.Schedule))].Slot}
			}
		case 3:
			c.Schedule = slot()[:random.IntN(2)]
		case 4:
			c.ShowNow = new(section())
		case 5:
			c.EndShowNow = true
		case 6:
			c.RemoveGuest = section()
		}
	}
	return c
}

// saved returns a copy of the board, as the store would read it back.
func saved(t *testing.T, b board.Board) (read board.Board) {
	b.Tidy(time.Now())
	encoded, err := json.Marshal(b)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(encoded, &read))
	return read
}

func TestWhateverLeadersDoABoardHasAManagerAndHidesFromNoSection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		met := map[string]bool{}
		for seed := range uint64(250) {
			random := rand.New(rand.NewPCG(seed, 0))
			b := saved(t, board.Board{UserID: 13, SectionID: []*int64{nil, new(int64(0)), new(int64(1))}[seed%3], Schedule: nights(board.Slot{Day: "sat", Start: "00:00", End: "24:00", SectionID: 2})})
			var steps []any
			for range 12 {
				a, next := accessIn(b, 11+random.Int64N(4)), saved(t, b)
				c := randomChange(random, b)
				if id := a.Sections[0].ID; random.IntN(5) == 0 && !slices.Contains(b.Sections(), id) {
					c, next.Guests, steps = ScoreboardChange{}, append(next.Guests, id), append(steps, a.UserID, "joins")
					next.NoteAdded(id, a.UserID)
				} else if a.sees && c.apply(&next, a, time.Now()) == nil {
					steps = append(steps, a.UserID, c)
				} else {
					continue
				}
				b = saved(t, next)
				if problem := problemOf(t, b, c, a); problem != "" && !met[problem] {
					story, err := json.Marshal(steps)
					require.NoError(t, err)
					met[problem] = true
					t.Errorf("%s, with seed %d after %s", problem, seed, story)
				}
				time.Sleep(time.Duration(random.IntN(2)) * time.Hour)
				b = saved(t, b)
			}
		}
	})
}

// outline returns what a board shows, and whose it is.
func outline(b board.Board) []any {
	byDay := slices.SortedFunc(slices.Values(b.Schedule), func(x, y board.Night) int { return strings.Compare(x.Day, y.Day) })
	return []any{b.Usual(), byDay, b.Override.Target, b.Override.Until.Unix(), fmt.Sprint(b.Homes(), b.Guests)}
}

// problemOf says what is wrong with a board that a leader has just changed.
func problemOf(t *testing.T, b board.Board, c ScoreboardChange, before access) string {
	for _, shown := range b.Targets() {
		switch id := shown.SectionID; {
		case id == scores.GameTeams:
		case !slices.Contains(b.Sections(), id):
			return "it shows a section whose leaders cannot see it"
		case !slices.Contains(group[b.ReaderOf(shown)], id):
			return "the login that it keeps for a section cannot read that section"
		}
	}
	again, after := saved(t, b), accessIn(b, before.UserID)
	switch {
	case after.sees && after.manages == before.manages && c.apply(&again, after, time.Now()) == nil && !reflect.DeepEqual(outline(saved(t, again)), outline(b)):
		return "a repeat of the change does more"
	case b.Pairer() != 13:
		return "it has forgotten who paired it"
	case before.manages && b.Bare() && len(b.Homes()) == 0 && !after.manages:
		return "it shows nothing, and is neither a section's nor the leader's who emptied it"
	}
	return ""
}

func TestASectionThatIsShownNowCanSeeTheBoardAfterItHasStoppedBeingAGuest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := board.Board{UserID: 13, SectionID: new(int64(1))}
		b.Guests = []int64{2}
		for _, c := range []ScoreboardChange{{ShowNow: new(int64(2))}, {SectionID: new(int64(2))}, {SectionID: new(int64(1))}} {
			require.NoError(t, c.apply(&b, accessIn(b, 13), time.Now()))
			b = saved(t, b)
			require.True(t, accessIn(b, 12).sees)
		}
	})
}

func TestShowNowEndsByItself(t *testing.T) {
	monday := func(hour, minute int) time.Time { return time.Date(2026, 1, 5, hour, minute, 0, 0, time.UTC) }
	a := access{manages: true}
	a.UserID, a.Sections = 7, []osmclient.Section{{ID: 1}}
	for now, want := range map[time.Time]time.Time{
		monday(9, 0):   monday(12, 0), // No night is near.
		monday(15, 0):  monday(16, 0), // Another section's night begins.
		monday(18, 20): monday(20, 0), // The leader is setting up for their own.
		monday(19, 0):  monday(20, 0),
	} {
		b := board.Board{SectionID: new(int64(1)), Schedule: nights(board.Slot{Day: "mon", Start: "16:00", End: "17:00", SectionID: 2}, board.Slot{Day: "mon", Start: "18:30", End: "20:00", SectionID: 1})}
		for _, at := range []time.Time{now, now.Add(time.Minute)} {
			require.NoError(t, ScoreboardChange{ShowNow: new(int64(0))}.apply(&b, a, at))
		}
		shown, until := b.Showing(want.Add(-time.Second))
		assert.Equal(t, []any{int64(7), want}, []any{shown.OwnerID, until}, "a repeat does not prolong it")
		shown, _ = b.Showing(want)
		assert.NotZero(t, shown.SectionID)
	}
}

func nights(slots ...board.Slot) board.Schedule {
	return httpapi.List(slots, func(s board.Slot) board.Night { return board.Night{Slot: s} })
}
