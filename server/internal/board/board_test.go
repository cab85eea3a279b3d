package board

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

func TestSlotsAreCleanedOrRefusedInALeadersWords(t *testing.T) {
	cleaned, err := CleanSlots("schedule", []Slot{{"mon", " 9:05", "18:00 ", 1}, {"mon", "18:00", "00:00", 2}, {"tue", "00:00", "24:00", 1}})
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
		_, err := CleanSlots("schedule", []Slot{{"mon", "18:00", "20:00", 1}, slot})
		var reply *httpapi.Error
		require.ErrorAs(t, err, &reply)
		assert.Equal(t, want[0], reply.Field)
		assert.Contains(t, reply.Message, want[1])
	}
}

func nights(slots ...Slot) Schedule {
	return httpapi.List(slots, func(s Slot) Night { return Night{Slot: s} })
}

func TestABoardNeverSwitchesBeforeItSaid(t *testing.T) {
	london, err := time.LoadLocation("Europe/London")
	require.NoError(t, err)
	b := Board{SectionID: new(int64(1)), Schedule: nights(Slot{"sun", "00:30", "01:30", 2}, Slot{"sun", "01:30", "03:00", 3}, Slot{"mon", "18:30", "24:00", 4})}
	// Two weeks around each change of the clocks.
	for _, from := range []time.Time{time.Date(2026, 3, 22, 0, 0, 0, 0, london), time.Date(2026, 10, 18, 0, 0, 0, 0, london)} {
		showing, until := b.Showing(from)
		for now := from; now.Before(from.AddDate(0, 0, 14)); now = now.Add(10 * time.Minute) {
			id, next := b.Showing(now)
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
	started := none.After(Start, time.Minute, at(0))
	held := started.After(pause, 0, at(20))
	resumed := held.After(resume, 0, at(500))
	is := func(got []string, want ...string) {
		t.Helper()
		assert.Equal(t, strings.Join(want, ""), strings.Join(got, ""))
	}

	is(none.Frames(nil, at(0)))
	is(started.Frames(&none, at(0.25)), `{"type":"timer-start","duration":60,"nowMs":1000250,"endsAtMs":1060000}`)
	// On a replica whose clock is behind.
	is(started.Frames(nil, at(-3)), `{"type":"timer-start","duration":60,"nowMs":997000,"endsAtMs":1060000}`)
	is(started.Frames(nil, at(15)), `{"type":"timer-start","duration":45,"nowMs":1015000,"endsAtMs":1060000}`)
	is(started.Frames(&started, at(99)))
	is(started.Frames(nil, at(60)), `{"type":"timer-reset","nowMs":1060000,"endsAtMs":1060000}`)
	is(started.Frames(nil, at(120)), TimerReset)
	is(held.Frames(&started, at(21)), `{"type":"timer-pause","nowMs":1021000,"remainingMs":40000}`)
	for _, shown := range []*Timer{nil, &none} {
		is(held.Frames(shown, at(400)), `{"type":"timer-start","duration":40,"nowMs":1400000,"remainingMs":40000}`, `{"type":"timer-pause","nowMs":1400000,"remainingMs":40000}`)
	}
	is(resumed.Frames(&held, at(500)), `{"type":"timer-resume","nowMs":1500000,"endsAtMs":1540000}`)
	// A missed pause is not skipped.
	is(resumed.Frames(&started, at(510)), `{"type":"timer-start","duration":30,"nowMs":1510000,"endsAtMs":1540000}`)
	is(held.After(reset, 0, at(30)).Frames(nil, at(31)), TimerReset)

	assert.Equal(t, started, started.After(resume, 0, at(1)))
	assert.Equal(t, started, started.After(pause, 0, at(61)))
	assert.Equal(t, held, held.After(pause, 0, at(30)))
	assert.Equal(t, TimerState{ID: 1, State: Idle, Countdown: Countdown{EndsAtMs: 1540000}}, resumed.State(at(540)))
	assert.Equal(t, TimerState{State: Idle}, resumed.State(at(600)))
}

func TestAGuestsTimerEndsWithTheirTurn(t *testing.T) {
	at := func(hour int) time.Time { return time.Date(2026, 1, 7, hour, 0, 0, 0, time.UTC) }
	night := func(start, end string, guest int64) Night {
		return Night{Slot: Slot{Day: "wed", Start: start, End: end, SectionID: 2}, Guest: guest}
	}
	b := Board{SectionID: new(int64(1)), Schedule: Schedule{night("18:00", "19:00", 2), night("19:00", "20:00", 2), night("21:00", "22:00", 2)}}
	b.Guests = []int64{2}
	b.Timer = b.Timer.After(Start, time.Hour, at(18)).After(pause, 0, at(18))
	b.Timer.Guest = 2
	b.BoundTimer(at(18))
	for hour, want := range map[int]string{19: paused, 20: Idle, 21: Idle} {
		later := b
		later.Tidy(at(hour))
		assert.Equal(t, want, later.Timer.State(at(hour)).State, "at %d:00", hour)
	}
}
