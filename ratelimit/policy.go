package ratelimit

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// Policy holds the thresholds of a user's remaining requests. The zero value works.
type Policy struct {
	// Below Caution the level is [LevelDegraded]. The default is 200.
	Caution int
	// Falling below Warning is logged as a warning. The default is 100.
	Warning int
	// Falling below Critical is logged as an error. The default is 20.
	Critical int
	// BoardReserve is what reads for boards leave for writes. The default is 10.
	BoardReserve int
}

func (p Policy) withDefaults() (Policy, error) {
	p = Policy{cmp.Or(p.Caution, 200), cmp.Or(p.Warning, 100), cmp.Or(p.Critical, 20), cmp.Or(p.BoardReserve, 10)}
	if p.Caution < p.Warning || p.Warning < p.Critical || p.Critical < 0 || p.BoardReserve < 0 {
		return p, fmt.Errorf("ratelimit: the policy needs Caution >= Warning >= Critical and nothing negative, but is %+v", p)
	}
	return p, nil
}

// Level sums up a [State].
type Level string

// The levels, spelt as scoreboards expect them.
const (
	LevelNone     Level = "NONE"
	LevelDegraded Level = "DEGRADED"
	LevelBlocked  Level = "BLOCKED" // a user block, an empty budget or the service block
)

// State is where a user stands.
type State struct {
	Level Level
	// Known says whether OSM has told Limit, Remaining and Reset for this window.
	Known            bool
	Limit, Remaining int
	Reset            time.Time
	// Until is when a user block or an empty budget ends, or zero if there is neither.
	Until time.Time
	// ServiceBlocked says that the service block is set, which has no end.
	ServiceBlocked bool
	// Slowdown is how many times longer than usual a cache should keep what it
	// read: 1, or 2, 3 and 6 below the policy's Caution, Warning and Critical.
	Slowdown int
}

func (p Policy) state(u Usage) State {
	s := State{
		Level: LevelDegraded, Known: !u.Reset.IsZero(),
		Limit: u.Limit, Remaining: u.Remaining, Reset: u.Reset, Until: u.waitUntil(0),
	}
	switch {
	case u.below(p.Critical):
		s.Slowdown = 6
	case u.below(p.Warning):
		s.Slowdown = 3
	case u.below(p.Caution):
		s.Slowdown = 2
	default:
		s.Level, s.Slowdown = LevelNone, 1
	}
	if !s.Until.IsZero() {
		s.Level = LevelBlocked
	}
	return s
}

type boardKey struct{}

// ForBoard marks the reads made under the returned context as a scoreboard's.
// They stop at the policy's BoardReserve, which keeps the rest for writes. Any
// [Guard.Call] under it counts as a read.
func ForBoard(ctx context.Context) context.Context { return context.WithValue(ctx, boardKey{}, true) }

func (p Policy) reserve(ctx context.Context) int {
	if ctx.Value(boardKey{}) != nil {
		return p.BoardReserve
	}
	return 0
}
