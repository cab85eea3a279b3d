package kvtest_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/patrolsync/patrolsync/internal/dev/mustfail"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/kv/kvtest"
	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
)

// swap is the arguments of one CompareAndSwap.
type swap struct {
	key       string
	old, next []byte
	ttl       time.Duration
}

// wrong changes each swap before a good store makes it. current is what the key holds.
type wrong struct {
	kv.Store
	spoil func(s *swap, current func() []byte)
}

func (w wrong) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	s := swap{key, old, next, ttl}
	w.spoil(&s, func() []byte { value, _ := w.Get(ctx, key); return value })
	return w.Store.CompareAndSwap(ctx, s.key, s.old, s.next, s.ttl)
}

func TestTheSuiteFailsAWrongStore(t *testing.T) {
	check := func(fault, caughtBy string, spoil func(*swap, func() []byte)) {
		mustfail.Run(t, fault, caughtBy, func(t *testing.T) {
			kvtest.TestStore(t, func(*testing.T) kv.Store { return wrong{memkv.New(nil), spoil} })
		})
	}
	check("it never compares", "a swap needs the old value", func(s *swap, current func() []byte) { s.old = current() })
	check("it compares and then writes", "one creator wins", func(s *swap, current func() []byte) {
		if bytes.Equal(current(), s.old) {
			time.Sleep(200 * time.Millisecond)
			s.old = current()
		}
	})
	check("it keeps only text", "values are kept whole", func(s *swap, _ func() []byte) { s.next = bytes.ToValidUTF8(s.next, nil) })
	check("it cuts keys short", "long keys are apart", func(s *swap, _ func() []byte) { s.key = s.key[:min(len(s.key), 2399)] })
	check("it takes 0 for no time", "a ttl of 0 is for ever", func(s *swap, _ func() []byte) { s.ttl = max(s.ttl, 1) })
	check("it does not renew", "a swap sets a new expiry", func(s *swap, _ func() []byte) {
		if bytes.Equal(s.old, s.next) {
			s.ttl = time.Millisecond
		}
	})
}
