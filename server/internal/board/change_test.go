package board

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// group has, by leader, the sections that they lead.
var group = map[int64][]int64{11: {1}, 12: {2}, 13: {1, 2}, 14: {2, 3}}

// accessIn is Directory.access for a group whose leaders have all signed in.
func accessIn(b Board, userID int64) (a access) {
	a.UserID, a.roster.listed = userID, map[int64][]int64{}
	for leader, sections := range group {
		for _, id := range sections {
			if a.roster.listed[id] = append(a.roster.listed[id], leader); leader == userID {
				a.Sections = append(a.Sections, osmclient.Section{ID: id})
			}
		}
	}
	a.manages = slices.ContainsFunc(b.homes(), a.leads) || len(b.homes()) == 0 && b.UserID == userID
	a.guestOf = slices.DeleteFunc(slices.Clone(b.Guests), func(id int64) bool { return !a.leads(id) })
	a.sees = a.manages || len(a.guestOf) > 0 || b.showsTeamsOf(userID)
	return a
}

func randomChange(random *rand.Rand, b Board) (c ScoreboardChange) {
	section := func() int64 { return random.Int64N(4) }
	slot := func() []Slot { return []Slot{{days[4+random.IntN(3)], "00:00", "24:00", section()}} }
	for range 1 + random.IntN(2) {
		switch random.IntN(7) {
		case 0:
			c.SectionID = new(section())
		case 1:
			c.AddNights = slot()
		case 2:
			if len(b.Schedule) > 0 {
				c.RemoveNights = []Slot{b.Schedule[random.IntN(len(b.Schedule))].Slot}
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

// saved returns the board as the store would read it back.
func saved(t *testing.T, b Board) Board {
	b.tidy(time.Now())
	columns, err := b.encode()
	require.NoError(t, err)
	read := Board{UserID: b.UserID, SectionID: b.SectionID}
	require.NoError(t, read.decode(columns))
	return read
}

func TestWhateverLeadersDoABoardHasAManagerAndHidesFromNoSection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		met := map[string]bool{}
		for seed := range uint64(250) {
			random := rand.New(rand.NewPCG(seed, 0))
			// The board is as the first release stored it, with no extras.
			b := saved(t, Board{UserID: 13, SectionID: []*int64{nil, new(int64(0)), new(int64(1))}[seed%3], Schedule: nights(Slot{"sat", "00:00", "24:00", 2})})
			var steps []any
			for range 12 {
				a, next := accessIn(b, 11+random.Int64N(4)), saved(t, b)
				c := randomChange(random, b)
				if id := a.Sections[0].ID; random.IntN(5) == 0 && !slices.Contains(b.sections(), id) {
					c, next.Guests, steps = ScoreboardChange{}, append(next.Guests, id), append(steps, a.UserID, "joins")
					next.noteAdded(id, a.UserID)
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
func outline(b Board) []any {
	byDay := slices.SortedFunc(slices.Values(b.Schedule), func(x, y night) int { return int(x.weekday() - y.weekday()) })
	return []any{b.usual(), byDay, b.Override.target, b.Override.Until.Unix(), fmt.Sprint(b.homes(), b.Guests)}
}

// problemOf says what is wrong with a board that a leader has just changed.
func problemOf(t *testing.T, b Board, c ScoreboardChange, before access) string {
	for _, shown := range b.targets() {
		switch id := shown.SectionID; {
		case id == scores.GameTeams:
		case !slices.Contains(b.sections(), id):
			return "it shows a section whose leaders cannot see it"
		case !slices.Contains(group[b.readerOf(shown)], id):
			return "the login that it keeps for a section cannot read that section"
		}
	}
	again, after := saved(t, b), accessIn(b, before.UserID)
	switch {
	case after.sees && after.manages == before.manages && c.apply(&again, after, time.Now()) == nil && !reflect.DeepEqual(outline(saved(t, again)), outline(b)):
		return "a repeat of the change does more"
	case b.pairer() != 13:
		return "it has forgotten who paired it"
	case before.manages && b.bare() && len(b.homes()) == 0 && !after.manages:
		return "it shows nothing, and is neither a section's nor the leader's who emptied it"
	}
	return ""
}

func TestASectionThatIsShownNowCanSeeTheBoardAfterItHasStoppedBeingAGuest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := Board{UserID: 13, SectionID: new(int64(1)), extras: extras{Guests: []int64{2}}}
		for _, c := range []ScoreboardChange{{ShowNow: new(int64(2))}, {SectionID: new(int64(2))}, {SectionID: new(int64(1))}} {
			require.NoError(t, c.apply(&b, accessIn(b, 13), time.Now()))
			b = saved(t, b)
			require.True(t, accessIn(b, 12).sees)
		}
	})
}
