package board

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

func TestSlotsAreCleanedOrRefusedInALeadersWords(t *testing.T) {
	cleaned, err := cleanSlots("schedule", []Slot{{"mon", " 9:05", "18:00 ", 1}, {"mon", "18:00", "00:00", 2}, {"tue", "00:00", "24:00", 1}})
	require.NoError(t, err)
	assert.Equal(t, []Slot{{"mon", "09:05", "18:00", 1}, {"mon", "18:00", "24:00", 2}, {"tue", "00:00", "24:00", 1}}, cleaned)
	for slot, want := range map[Slot][2]string{
		{"tue", "6pm", "20:00", 1}:   {"schedule[1].start", "Tuesday must start at a time"},
		{"tue", "24:00", "24:00", 1}: {"schedule[1].start", "Tuesday must start at a time"},
		{"tue", "18:00", "19:60", 1}: {"schedule[1].end", "Tuesday must end at a time"},
		{"tue", "22:00", "01:00", 1}: {"schedule[1].end", "must end after it starts"},
		{"tue", "22:00", "22:00", 1}: {"schedule[1].end", "must end after it starts"},
		{"mon", "9:00", "18:01", 1}:  {"schedule[1]", "Monday 09:00–18:01 overlaps Monday 18:00–20:00"},
	} {
		_, err := cleanSlots("schedule", []Slot{{"mon", "18:00", "20:00", 1}, slot})
		var reply *httpapi.Error
		require.ErrorAs(t, err, &reply)
		assert.Equal(t, want[0], reply.Field)
		assert.Contains(t, reply.Message, want[1])
	}
}

func nights(slots ...Slot) schedule {
	return httpapi.List(slots, func(s Slot) night { return night{Slot: s} })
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
		b := Board{SectionID: new(int64(1)), Schedule: nights(Slot{"mon", "16:00", "17:00", 2}, Slot{"mon", "18:30", "20:00", 1})}
		for _, at := range []time.Time{now, now.Add(time.Minute)} {
			require.NoError(t, ScoreboardChange{ShowNow: new(int64(0))}.apply(&b, a, at))
		}
		shown, until := b.showing(want.Add(-time.Second))
		assert.Equal(t, []any{int64(7), want}, []any{shown.OwnerID, until}, "a repeat does not prolong it")
		shown, _ = b.showing(want)
		assert.NotZero(t, shown.SectionID)
	}
}

func TestLatin1(t *testing.T) {
	for name, want := range map[string]string{
		"Bob’s Bulls": "Bob's Bulls", "Dŵr": "Dwr", "Café ½ ß": "Café ½ ß", "Cafe\u0301": "Café", "“Łoś” – Œil…": `"Los" - OEil...`,
		"🦊 Foxes ❤️": "Foxes", "狼 Six": "? Six", "🦊": "?", "": "",
	} {
		assert.Equal(t, want, latin1(name))
	}
}

func TestABoardNeverSwitchesBeforeItSaid(t *testing.T) {
	london, err := time.LoadLocation("Europe/London")
	require.NoError(t, err)
	b := Board{SectionID: new(int64(1)), Schedule: nights(Slot{"sun", "00:30", "01:30", 2}, Slot{"sun", "01:30", "03:00", 3}, Slot{"mon", "18:30", "24:00", 4})}
	// Two weeks around each change of the clocks.
	for _, from := range []time.Time{time.Date(2026, 3, 22, 0, 0, 0, 0, london), time.Date(2026, 10, 18, 0, 0, 0, 0, london)} {
		showing, until := b.showing(from)
		for now := from; now.Before(from.AddDate(0, 0, 14)); now = now.Add(10 * time.Minute) {
			id, next := b.showing(now)
			require.True(t, next.After(now))
			require.True(t, *id == *showing || now.Equal(until), "a switch at %s, and not at %s", now, until)
			clock := now.Format("15:04")
			require.Equal(t, now.Weekday() == time.Monday && clock >= "18:30", id.SectionID == 4, now)
			showing, until = id, next
		}
	}
}

func TestTimerMessages(t *testing.T) {
	at := func(seconds float64) time.Time {
		return time.Unix(1000, 0).Add(time.Duration(seconds * float64(time.Second)))
	}
	var none Timer
	started := none.after(start, time.Minute, at(0))
	held := started.after(pause, 0, at(20))
	resumed := held.after(resume, 0, at(500))
	is := func(got []string, want ...string) {
		t.Helper()
		assert.Equal(t, strings.Join(want, ""), strings.Join(got, ""))
	}

	is(none.frames(nil, at(0)))
	is(started.frames(&none, at(0.25)), `{"type":"timer-start","duration":60,"nowMs":1000250,"endsAtMs":1060000}`)
	// On a replica whose clock is behind.
	is(started.frames(nil, at(-3)), `{"type":"timer-start","duration":60,"nowMs":997000,"endsAtMs":1060000}`)
	is(started.frames(nil, at(15)), `{"type":"timer-start","duration":45,"nowMs":1015000,"endsAtMs":1060000}`)
	is(started.frames(&started, at(99)))
	is(started.frames(nil, at(60)), `{"type":"timer-reset","nowMs":1060000,"endsAtMs":1060000}`)
	is(started.frames(nil, at(120)), timerReset)
	is(held.frames(&started, at(21)), `{"type":"timer-pause","nowMs":1021000,"remainingMs":40000}`)
	for _, shown := range []*Timer{nil, &none} {
		is(held.frames(shown, at(400)), `{"type":"timer-start","duration":40,"nowMs":1400000,"remainingMs":40000}`, `{"type":"timer-pause","nowMs":1400000,"remainingMs":40000}`)
	}
	is(resumed.frames(&held, at(500)), `{"type":"timer-resume","nowMs":1500000,"endsAtMs":1540000}`)
	// A missed pause is not skipped.
	is(resumed.frames(&started, at(510)), `{"type":"timer-start","duration":30,"nowMs":1510000,"endsAtMs":1540000}`)
	is(held.after(reset, 0, at(30)).frames(nil, at(31)), timerReset)

	assert.Equal(t, started, started.after(resume, 0, at(1)))
	assert.Equal(t, started, started.after(pause, 0, at(61)))
	assert.Equal(t, held, held.after(pause, 0, at(30)))
	assert.Equal(t, TimerState{State: idle, Countdown: Countdown{EndsAtMs: 1540000}}, resumed.state(at(540)))
	assert.Equal(t, TimerState{State: idle}, resumed.state(at(600)))
}
