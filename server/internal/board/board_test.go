package board

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAScheduleIsCleanedOrRefused(t *testing.T) {
	cleaned, err := Schedule{{"mon", " 9:05", "18:00 ", 1}, {"mon", "18:00", "00:00", 2}, {"tue", "00:00", "24:00", 1}}.clean()
	require.NoError(t, err)
	assert.Equal(t, Schedule{{"mon", "09:05", "18:00", 1}, {"mon", "18:00", "24:00", 2}, {"tue", "00:00", "24:00", 1}}, cleaned)
	for slot, want := range map[Slot]string{
		{"tue", "6pm", "20:00", 1}:   "schedule[1].start",
		{"tue", "24:00", "24:00", 1}: "schedule[1].start",
		{"tue", "18:00", "19:60", 1}: "schedule[1].end",
		{"tue", "22:00", "01:00", 1}: "schedule[1].end must be after",
		{"tue", "22:00", "22:00", 1}: "schedule[1].end must be after",
		{"mon", "9:00", "18:01", 1}:  "schedule[1] overlaps schedule[0]",
	} {
		_, err := Schedule{{"mon", "18:00", "20:00", 1}, slot}.clean()
		assert.ErrorContains(t, err, want)
	}
}

func TestABoardNeverSwitchesBeforeItSaid(t *testing.T) {
	london, err := time.LoadLocation("Europe/London")
	require.NoError(t, err)
	b := Board{SectionID: new(int64(1)), Schedule: Schedule{{"sun", "00:30", "01:30", 2}, {"sun", "01:30", "03:00", 3}, {"mon", "18:30", "24:00", 4}}}
	// Two weeks around each change of the clocks.
	for _, from := range []time.Time{time.Date(2026, 3, 22, 0, 0, 0, 0, london), time.Date(2026, 10, 18, 0, 0, 0, 0, london)} {
		showing, until := b.Showing(from)
		for now := from; now.Before(from.AddDate(0, 0, 14)); now = now.Add(10 * time.Minute) {
			id, next := b.Showing(now)
			require.True(t, next.After(now))
			require.True(t, *id == *showing || now.Equal(until), "a switch at %s, and not at %s", now, until)
			clock := now.Format("15:04")
			require.Equal(t, now.Weekday() == time.Monday && clock >= "18:30", *id == 4, now)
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
	const pauses = `{"type":"timer-pause"}`
	starts := func(seconds string) string { return `{"type":"timer-start","duration":` + seconds + `}` }

	assert.Empty(t, none.Messages(nil, at(0)))
	assert.Equal(t, []string{starts("60")}, started.Messages(&none, at(0.2)))
	assert.Equal(t, []string{starts("60")}, started.Messages(nil, at(-3)), "on a replica whose clock is behind")
	assert.Equal(t, []string{starts("45")}, started.Messages(nil, at(15)))
	assert.Empty(t, started.Messages(&started, at(99)))
	assert.Equal(t, []string{timerReset}, started.Messages(nil, at(60)))
	assert.Equal(t, []string{pauses}, held.Messages(&started, at(21)))
	assert.Equal(t, []string{starts("40"), pauses}, held.Messages(&none, at(400)))
	assert.Equal(t, []string{starts("40"), pauses}, held.Messages(nil, at(400)))
	assert.Equal(t, []string{`{"type":"timer-resume"}`}, resumed.Messages(&held, at(500)))
	assert.Equal(t, []string{starts("30")}, resumed.Messages(&started, at(510)), "a missed pause is not skipped")
	assert.Equal(t, []string{timerReset}, held.after(reset, 0, at(30)).Messages(nil, at(31)))

	assert.Equal(t, started, started.after(resume, 0, at(1)))
	assert.Equal(t, started, started.after(pause, 0, at(61)))
	assert.Equal(t, held, held.after(pause, 0, at(30)))
	assert.Equal(t, TimerState{State: idle}, resumed.state(at(540)))
}
