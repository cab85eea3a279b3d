package outbox

import (
	"math"
	"math/rand/v2"
	"time"
)

// Backoff returns how long a message waits after its nth failed attempt,
// counted from 1. The Delay method of an [Exponential] is one.
type Backoff func(attempt int) time.Duration

// Exponential is a delay that grows up to a cap. Its zero value works.
type Exponential struct {
	// Initial is the first delay. The default is 1 s.
	Initial time.Duration
	// Factor multiplies the delay at each attempt. The default is 2, the least is 1.
	Factor float64
	// Cap bounds every delay, the first too. The default is 5 minutes.
	Cap time.Duration
	// Rand returns a number in [0, 1), which takes up to a fifth off the delay so
	// that retries spread out. The default is [rand.Float64].
	Rand func() float64
}

// Delay is a [Backoff].
func (e Exponential) Delay(attempt int) time.Duration {
	const jitter = 0.2
	limit, random := positiveOr(e.Cap, 5*time.Minute), e.Rand
	if random == nil {
		random = rand.Float64
	}
	// A float goes to infinity where an integer would wrap round.
	growth := math.Pow(max(1, positiveOr(e.Factor, 2)), float64(max(attempt, 1)-1))
	delay := min(float64(positiveOr(e.Initial, time.Second))*growth, float64(limit)) * (1 - jitter*random())
	if delay >= float64(limit) {
		return limit
	}
	return time.Duration(delay)
}

func positiveOr[T ~int | ~int64 | ~float64](value, fallback T) T {
	if value > 0 {
		return value
	}
	return fallback
}
