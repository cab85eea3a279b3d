package patrolcachetest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/patrolsync/patrolsync/internal/dev/mustfail"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/memcache"
	"github.com/patrolsync/patrolsync/patrolcache/patrolcachetest"
)

func TestStore(t *testing.T) {
	patrolcachetest.TestStore(t, func(*testing.T) patrolcache.Store { return memcache.New(nil) })
}

// lastWriterWins is wrong on purpose.
type lastWriterWins struct{ patrolcache.Store }

func (s lastWriterWins) CompareAndSwap(ctx context.Context, key string, _, next []byte, ttl time.Duration) (bool, error) {
	current, _ := s.Get(ctx, key)
	return s.Store.CompareAndSwap(ctx, key, current, next, ttl)
}

func TestTheSuiteFailsAWrongStore(t *testing.T) {
	mustfail.Run(t, "it never compares", "a swap needs the old value", func(t *testing.T) {
		patrolcachetest.TestStore(t, func(*testing.T) patrolcache.Store { return lastWriterWins{memcache.New(nil)} })
	})
}

// What the suite keeps from a board: on a store that never compares, a slow
// read replaces a newer snapshot.
func Example() {
	ctx := context.Background()
	for _, store := range []patrolcache.Store{memcache.New(nil), lastWriterWins{memcache.New(nil)}} {
		_, _ = store.CompareAndSwap(ctx, "patrols:9001", nil, []byte("newer"), time.Hour)
		_, _ = store.CompareAndSwap(ctx, "patrols:9001", nil, []byte("older"), time.Hour)
		snapshot, _ := store.Get(ctx, "patrols:9001")
		fmt.Printf("%s\n", snapshot)
	}
	// Output:
	// newer
	// older
}
