package credentialstest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/credentialstest"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/internal/dev/mustfail"
)

func TestStore(t *testing.T) {
	credentialstest.TestStore(t, func(*testing.T) credentials.Store { return memcreds.New() })
}

// noNUL is a good store that, like a jsonb column in Postgres, refuses a NUL in text.
type noNUL struct{ credentials.Store }

func (s noNUL) Put(ctx context.Context, r credentials.Record, oldVersion int64) (bool, error) {
	if strings.Contains(fmt.Sprint(r.Profile), "\x00") {
		return false, errors.New("unsupported Unicode escape sequence")
	}
	return s.Store.Put(ctx, r, oldVersion)
}

func TestAStoreNeedNotHoldANULInText(t *testing.T) {
	credentialstest.TestStore(t, func(*testing.T) credentials.Store { return noNUL{memcreds.New()} })
}

// lastWriterWins is wrong on purpose.
type lastWriterWins struct{ credentials.Store }

func (s lastWriterWins) Put(ctx context.Context, r credentials.Record, _ int64) (bool, error) {
	current, _ := s.Get(ctx, r.UserID)
	return s.Store.Put(ctx, r, current.Version)
}

// wholeSeconds is wrong on purpose.
type wholeSeconds struct{ credentials.Store }

func (s wholeSeconds) Put(ctx context.Context, r credentials.Record, oldVersion int64) (bool, error) {
	r.ReadAt = r.ReadAt.Truncate(time.Second)
	return s.Store.Put(ctx, r, oldVersion)
}

func TestTheSuiteFailsAWrongStore(t *testing.T) {
	mustfail.Run(t, "it never compares", "a change needs the old version", func(t *testing.T) {
		credentialstest.TestStore(t, func(*testing.T) credentials.Store { return lastWriterWins{memcreds.New()} })
	})
	mustfail.Run(t, "it rounds times", "a record is kept whole", func(t *testing.T) {
		credentialstest.TestStore(t, func(*testing.T) credentials.Store { return wholeSeconds{memcreds.New()} })
	})
}

// What the suite keeps from a leader: on a store that never compares, a slow
// replica puts a spent token in the place of a new one.
func Example() {
	ctx := context.Background()
	for _, store := range []credentials.Store{memcreds.New(), lastWriterWins{memcreds.New()}} {
		_, _ = store.Put(ctx, credentials.Record{Version: 3, Sealed: []byte("new")}, 0)
		_, _ = store.Put(ctx, credentials.Record{Version: 2, Sealed: []byte("spent")}, 1)
		record, _ := store.Get(ctx, 0)
		fmt.Printf("%s\n", record.Sealed)
	}
	// Output:
	// new
	// spent
}
