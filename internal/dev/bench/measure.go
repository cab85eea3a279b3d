package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"
)

// patience bounds one trial.
const patience = 10 * time.Minute

// A scenario is one piece of work, done by each contender in turn.
type scenario struct {
	name, title string
	unit        unit
	contenders  []contender
	targets     []target
}

type contender struct {
	name     string
	messages int
	trial    trial
	// once keeps a long trial to the middle round.
	once bool
}

type trial func(ctx context.Context, l *lab, messages int) (sample, error)

// measure interleaves the contenders, and starts each round one further on, so
// that a slow period of the machine does not fall on one of them alone.
func (s scenario) measure(ctx context.Context, l *lab, rounds int, log io.Writer) (result, error) {
	r := result{scenario: s, samples: make([][]sample, len(s.contenders))}
	for round := range rounds {
		for turn := range s.contenders {
			i := (round + turn) % len(s.contenders)
			c := s.contenders[i]
			if c.once && round != rounds/2 {
				continue
			}
			start := time.Now()
			ctx, cancel := context.WithTimeout(ctx, patience)
			got, err := c.trial(ctx, l, c.messages)
			cancel()
			if err != nil {
				return r, fmt.Errorf("%s, %s: %w", s.name, c.name, err)
			}
			r.samples[i] = append(r.samples[i], got)
			fmt.Fprintf(log, "%s, round %d, %s: %s (%.1f s with setting up)\n",
				s.name, round+1, c.name, s.unit.format(got.value), time.Since(start).Seconds())
		}
	}
	r.load = loadAverage()
	return r, nil
}

func (s scenario) index(name string) int {
	return slices.IndexFunc(s.contenders, func(c contender) bool { return c.name == name })
}
