package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing/synctest"
	"time"
)

var (
	errCrashed = errors.New("the replica has crashed")
	errStore   = errors.New("the store failed")
)

// fate is what the scheduler decides for a call.
type fate int

const (
	proceed fate = iota
	failBefore
	failAfter
	crashed
	// again sends the call back to the gate, to sit out a pause.
	again
)

// waiter is a goroutine stopped at a gate. Its node is nil for a person or for OSM.
type waiter struct {
	node    *node
	label   string
	step    int
	canFail bool
	release chan fate
}

type gates struct {
	mu      sync.Mutex
	step    int
	waiting []*waiter
	arrived chan struct{}
	closed  bool
}

// gate stops the caller until it is the only goroutine that runs. Until it next
// blocks, it may use the simulation's state and random numbers.
func (s *sim) gate(n *node, label string, canFail bool) fate {
	w := &waiter{node: n, label: label, canFail: canFail, release: make(chan fate, 1)}
	s.gates.mu.Lock()
	if s.gates.closed || n != nil && n.dead.Load() {
		s.gates.mu.Unlock()
		return crashed
	}
	w.step = s.gates.step
	s.gates.waiting = append(s.gates.waiting, w)
	s.gates.mu.Unlock()
	select {
	case s.gates.arrived <- struct{}{}:
	default:
	}
	if result := <-w.release; result != again {
		return result
	}
	return s.gate(n, label, canFail)
}

// schedule lets waiters through, and checks the model after each, until the run is over.
func (s *sim) schedule() {
	for synctest.Wait(); s.failure == nil && !s.finished; synctest.Wait() {
		w := s.pick()
		if w == nil {
			<-s.gates.arrived
			continue
		}
		// Calls take time, which also keeps timers from falling on one instant.
		time.Sleep(s.between(time.Microsecond, 2*time.Millisecond))
		synctest.Wait()
		w.release <- s.decide(w)
		synctest.Wait()
		s.check()
	}
}

// pick takes a waiter whose replica is not paused. Goroutines that arrive in one
// step do so in any order, so the choice is made from a sorted list.
func (s *sim) pick() *waiter {
	s.gates.mu.Lock()
	defer s.gates.mu.Unlock()
	s.gates.step++
	slices.SortStableFunc(s.gates.waiting, func(a, b *waiter) int {
		return cmp.Or(cmp.Compare(a.step, b.step), cmp.Compare(a.node.name(), b.node.name()), cmp.Compare(a.label, b.label))
	})
	var ready []int
	for i, w := range s.gates.waiting {
		if w.node == nil || !time.Now().Before(w.node.pausedUntil) {
			ready = append(ready, i)
		}
	}
	if len(ready) == 0 {
		return nil
	}
	i := oneOf(s, ready...)
	w := s.gates.waiting[i]
	s.gates.waiting = slices.Delete(s.gates.waiting, i, i+1)
	return w
}

func (s *sim) decide(w *waiter) fate {
	n := w.node
	switch {
	case n == nil:
		return proceed
	case n.dead.Load():
		return crashed
	case s.chance(s.rates.crash):
		s.note("%s crashes at %s", n.id, w.label)
		s.crash(n)
		return crashed
	case s.chance(s.rates.pause):
		pause := oneOf(s, s.between(0, 12*time.Second), s.between(0, 90*time.Second))
		s.note("%s pauses for %s at %s", n.id, pause, w.label)
		n.pausedUntil = time.Now().Add(pause)
		s.after(pause, "resume "+n.id, func() {})
		return again
	case w.canFail && s.chance(s.rates.storeFault):
		result := oneOf(s, failBefore, failAfter)
		s.note("%s %s fails (it took effect: %t)", n.id, w.label, result == failAfter)
		return result
	}
	s.note("%s %s", n.id, w.label)
	return proceed
}

// shutDown crashes everything and lets every goroutine end.
func (s *sim) shutDown() {
	s.gates.mu.Lock()
	s.gates.closed = true
	for _, w := range s.gates.waiting {
		w.release <- crashed
	}
	s.gates.mu.Unlock()
	s.cancel()
	s.running.Wait()
	time.Sleep(time.Hour) // for what the replicas left to their own timeouts
}

// turn waits for a delay and then for the gate. It reports whether the run is still on.
func (s *sim) turn(delay time.Duration, label string) bool {
	select {
	case <-s.ctx.Done():
		return false
	case <-time.After(delay):
		return s.gate(nil, label, false) == proceed
	}
}

// after runs act in a turn of its own.
func (s *sim) after(delay time.Duration, label string, act func()) {
	s.running.Go(func() {
		if s.turn(delay, label) {
			act()
		}
	})
}

// chance is never true once the faults have stopped.
func (s *sim) chance(p float64) bool { return s.elapsed() < storm && s.rand.Float64() < p }

func (s *sim) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.rand.Int64N(int64(most-least)))
}

func oneOf[T any](s *sim, choices ...T) T { return choices[s.rand.IntN(len(choices))] }

func (s *sim) elapsed() time.Duration { return time.Since(s.began) }

// event is a line of the trace, formatted only if someone reads it.
type event struct {
	at     time.Duration
	format string
	args   []any
}

func (e event) String() string {
	return fmt.Sprintf("%14s  %s", e.at, fmt.Sprintf(e.format, e.args...))
}

func (s *sim) note(format string, args ...any) {
	s.trace = append(s.trace, event{s.elapsed(), format, args})
}

func (s *sim) fail(format string, args ...any) {
	if s.failure == nil {
		s.failure = fmt.Errorf(format, args...)
	}
}
