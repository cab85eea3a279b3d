// Package kvsuite has the cases that the exported suites of key-value stores
// share. Each suite takes only those that its own interface promises.
package kvsuite

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/kv/kvjson"
	"github.com/patrolsync/patrolsync/outbox/kv"
)

// Patience is how late an expiry may be, on a busy machine or a store with a coarse clock.
const Patience = 15 * time.Second

// Case is one promise of a store.
type Case struct {
	name  string
	check func(fixture)
}

// Basic returns the cases that every store must pass.
func Basic() []Case {
	return []Case{
		{"a swap needs the old value", swaps},
		{"keys are apart", keysAreApart},
		{"values are kept whole", valuesAreWhole},
		{"an expired value is gone", expires},
		{"a swap sets a new expiry", renews},
		{"one creator wins", oneCreator},
		{"concurrent swaps lose nothing", losesNothing},
	}
}

// Leases returns the further cases for a store of locks or reservations.
func Leases() []Case {
	return []Case{{"a nil value deletes", deletes}, {"long keys are apart", longKeys}, {"a swap that fails leaves the expiry", failsWhole}}
}

// Complete returns the further cases for a whole kv.Store.
func Complete() []Case {
	return []Case{{"a ttl of 0 is for ever", forEver}, {"an empty value is none", emptyIsNone}}
}

// Run runs each case on a new store.
func Run[S kv.Store](t *testing.T, newStore func(*testing.T) S, groups ...[]Case) {
	t.Helper()
	for _, cases := range groups {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) { c.check(fixture{t, newStore(t), "it's ?"}) })
		}
	}
}

type fixture struct {
	t     *testing.T
	store kv.Store
	key   string
}

func (f fixture) at(key string) fixture { return fixture{f.t, f.store, key} }

// swap passes nil for an empty string.
func (f fixture) swap(old, next string, ttl time.Duration) bool {
	f.t.Helper()
	swapped, err := f.store.CompareAndSwap(f.t.Context(), f.key, append([]byte(nil), old...), append([]byte(nil), next...), ttl)
	require.NoError(f.t, err)
	return swapped
}

func (f fixture) get() string {
	f.t.Helper()
	value, err := f.store.Get(f.t.Context(), f.key)
	require.NoError(f.t, err)
	return string(value)
}

func (f fixture) awaitExpiry() {
	f.t.Helper()
	for deadline := time.Now().Add(Patience); f.get() != ""; time.Sleep(10 * time.Millisecond) {
		require.True(f.t, time.Now().Before(deadline), "the value did not expire")
	}
}

// outwait returns once a value that is stored now for ttl has expired.
func (f fixture) outwait(ttl time.Duration) {
	f.t.Helper()
	timer := f.at("timer")
	require.True(f.t, timer.swap("", "running", ttl))
	timer.awaitExpiry()
}

func swaps(f fixture) {
	require.Empty(f.t, f.get())
	require.False(f.t, f.swap("1", "2", time.Hour), "there is no value to replace")
	require.True(f.t, f.swap("", "1", time.Hour))
	require.False(f.t, f.swap("", "2", time.Hour), "there is a value already")
	require.False(f.t, f.swap("01", "2", time.Hour), "the value is another")
	require.Equal(f.t, "1", f.get())
	require.True(f.t, f.swap("1", "2", time.Hour))
	require.Equal(f.t, "2", f.get())
}

func apart(f fixture, keys ...string) {
	for _, key := range keys {
		require.True(f.t, f.at(key).swap("", key, time.Hour), "the key %q is taken", key)
	}
	for _, key := range keys {
		require.Equal(f.t, key, f.at(key).get())
	}
}

func keysAreApart(f fixture) { apart(f, "patrols:1", "patrols:11", "patrols:2") }

func longKeys(f fixture) {
	long := strings.Repeat("k", 2399) // With one more byte, it is the longest key.
	apart(f, "a", "A", "a ", "a/b", "é", long+"1", long+"2")
}

func valuesAreWhole(f fixture) {
	value := bytes.Repeat([]byte("\x00\xff'"), 10_000)
	want := string(value)
	swapped, err := f.store.CompareAndSwap(f.t.Context(), f.key, nil, value, time.Hour)
	require.NoError(f.t, err)
	require.True(f.t, swapped)
	require.True(f.t, f.get() == want, "the value has changed")
	require.True(f.t, f.swap(want, "next", time.Hour))
}

func expires(f fixture) {
	lasting := f.at("lasting")
	require.True(f.t, lasting.swap("", "kept", time.Hour))
	require.True(f.t, f.swap("", "old", time.Millisecond))
	f.awaitExpiry()
	require.False(f.t, f.swap("old", "new", time.Hour), "an expired value must not match")
	require.True(f.t, f.swap("", "new", time.Hour), "an expired value must not hold its key")
	require.Equal(f.t, "kept", lasting.get())
}

// outlives checks that a swap to the same value replaces a short ttl by ttl.
func outlives(f fixture, ttl time.Duration) {
	// On a busy machine the value can expire between the two swaps, so try longer.
	for short := 50 * time.Millisecond; ; short *= 2 {
		require.Less(f.t, short, Patience, "a value cannot be swapped for itself")
		require.True(f.t, f.swap("", "same", short))
		if f.swap("same", "same", ttl) {
			f.outwait(short)
			require.Equal(f.t, "same", f.get(), "the value must outlive its first ttl")
			return
		}
		f.awaitExpiry()
	}
}

func renews(f fixture) { outlives(f, time.Hour) }

func forEver(f fixture) { outlives(f, 0) }

func oneCreator(f fixture) {
	var winners atomic.Int32
	var creators errgroup.Group
	for i := range byte(12) {
		creators.Go(func() error {
			won, err := f.store.CompareAndSwap(f.t.Context(), f.key, nil, []byte{'a' + i}, time.Hour)
			if won {
				winners.Add(1)
			}
			return err
		})
	}
	require.NoError(f.t, creators.Wait())
	require.EqualValues(f.t, 1, winners.Load())
}

func losesNothing(f fixture) {
	var writers errgroup.Group
	for range 12 {
		writers.Go(func() error {
			_, err := kvjson.Update(f.t.Context(), f.store, f.key, func(n int) (int, time.Duration) { return n + 1, time.Hour })
			return err
		})
	}
	require.NoError(f.t, writers.Wait())
	require.Equal(f.t, "12", f.get())
}

func deletes(f fixture) {
	require.True(f.t, f.swap("", "mine", time.Hour))
	require.False(f.t, f.swap("theirs", "", 0), "only the value that is named may be deleted")
	require.True(f.t, f.swap("mine", "", 0))
	require.Empty(f.t, f.get())
	require.False(f.t, f.swap("mine", "", 0))
	require.True(f.t, f.swap("", "next", time.Hour), "a deleted value must not hold its key")
}

// failsWhole matters since those who wait for a dead holder's lock try all the time to take it.
func failsWhole(f fixture) {
	require.True(f.t, f.swap("", "theirs", 50*time.Millisecond))
	for deadline := time.Now().Add(Patience); !f.swap("", "mine", time.Hour); time.Sleep(10 * time.Millisecond) {
		require.True(f.t, time.Now().Before(deadline), "the value did not expire")
	}
}

func emptyIsNone(f fixture) {
	require.True(f.t, f.swap("", "", 0))
	swapped, err := f.store.CompareAndSwap(f.t.Context(), f.key, []byte{}, []byte("1"), 0)
	require.NoError(f.t, err)
	require.True(f.t, swapped)
	require.False(f.t, f.swap("", "", 0))
	require.Equal(f.t, "1", f.get())
}
