package dedupe_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/memdedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/redisdedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/sqldedupe"
)

func nothing(context.Context) error { return nil }

func onSQL(t *testing.T, url string) dedupe.Store {
	db := testenv.Open(t, url)
	require.NoError(t, sqldedupe.Migrate(t.Context(), db))
	store, err := sqldedupe.New(t.Context(), db)
	require.NoError(t, err)
	return store
}

func eachStore(t *testing.T, test func(*testing.T, *dedupe.Deduper)) {
	t.Run("memory", func(t *testing.T) { test(t, dedupe.New(memdedupe.New(nil), dedupe.Config{})) })
	testenv.EachDatabase(t, func(t *testing.T, url string) { test(t, dedupe.New(onSQL(t, url), dedupe.Config{})) })
	t.Run("redis", func(t *testing.T) {
		redis := testenv.NewRedis(t)
		test(t, dedupe.New(redisdedupe.New(redis.Client, redis.Prefix), dedupe.Config{}))
	})
}

func TestTwentyDeliveriesRunTheEffectOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, d *dedupe.Deduper) {
		var (
			effects, waiting, first atomic.Int32
			undecided, all          sync.WaitGroup
		)
		undecided.Add(20)
		for range 20 {
			all.Go(func() {
				decided := sync.OnceFunc(undecided.Done)
				_, err := d.Once(t.Context(), "mailer", "e1", func(context.Context) error {
					effects.Add(1)
					decided()
					undecided.Wait()
					return nil
				})
				decided()
				if errors.Is(err, dedupe.ErrInProgress) {
					waiting.Add(1)
				}
				if already, err := d.CheckAndMarkProcessed(t.Context(), "counter", "e1", 0); assert.NoError(t, err) && !already {
					first.Add(1)
				}
			})
		}
		all.Wait()
		require.Equal(t, []int32{1, 19, 1}, []int32{effects.Load(), waiting.Load(), first.Load()})
		already, err := d.Once(t.Context(), "mailer", "e1", nothing)
		require.NoError(t, err)
		require.True(t, already)
	})
}

func TestOnlySuccessMarks(t *testing.T) {
	eachStore(t, func(t *testing.T, d *dedupe.Deduper) {
		_, err := d.Once(t.Context(), "c", "e", func(context.Context) error { return assert.AnError })
		require.ErrorIs(t, err, assert.AnError)
		require.Panics(t, func() { _, _ = d.Once(t.Context(), "c", "e", func(context.Context) error { panic("no") }) })

		ctx, hangUp := context.WithCancel(t.Context())
		already, err := d.Once(ctx, "c", "e", func(context.Context) error { hangUp(); return nil })
		require.NoError(t, err)
		require.False(t, already)
		already, err = d.CheckAndMarkProcessed(t.Context(), "c", "e", 0)
		require.NoError(t, err)
		require.True(t, already, "the effect happened, though its caller had gone")
	})
}

func TestBadNames(t *testing.T) {
	d := dedupe.New(memdedupe.New(nil), dedupe.Config{})
	for _, c := range [][2]string{{"", "e"}, {"a:b", "e"}, {"c", ""}, {"c", "\x00"}, {"c", strings.Repeat("e", 2049)}} {
		_, err := d.Once(t.Context(), c[0], c[1], nothing)
		require.ErrorContains(t, err, "bytes of UTF-8", c)
	}
	_, err := d.CheckAndMarkProcessed(t.Context(), "c", "e", -1)
	require.ErrorContains(t, err, "negative")
}

func TestReservationIsRenewedAndMarkExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := dedupe.New(memdedupe.New(nil), dedupe.Config{})
		_, err := d.Once(t.Context(), "c", "e", func(ctx context.Context) error {
			time.Sleep(time.Hour)
			_, err := d.Once(ctx, "c", "e", nothing)
			require.ErrorIs(t, err, dedupe.ErrInProgress)
			return ctx.Err()
		})
		require.NoError(t, err)
		for _, want := range []bool{true, false} {
			time.Sleep(167 * time.Hour)
			already, err := d.Once(t.Context(), "c", "e", nothing)
			require.NoError(t, err)
			require.Equal(t, want, already)
		}
	})
}

type flaky struct {
	dedupe.Store
	down atomic.Bool
}

func (f *flaky) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	if f.down.Load() {
		return false, assert.AnError
	}
	return f.Store.CompareAndSwap(ctx, key, old, next, ttl)
}

func TestAnEffectThatOutlivesItsReservationIsStillMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &flaky{Store: memdedupe.New(nil)}
		d := dedupe.New(store, dedupe.Config{})
		_, err := d.Once(t.Context(), "c", "e", func(ctx context.Context) error {
			store.down.Store(true)
			<-ctx.Done()
			require.ErrorIs(t, context.Cause(ctx), dedupe.ErrReservationLost)
			time.AfterFunc(time.Second, func() { store.down.Store(false) })
			return nil
		})
		require.NoError(t, err)
		already, err := d.Once(t.Context(), "c", "e", nothing)
		require.NoError(t, err)
		require.True(t, already)
	})
}

func TestRedisKey(t *testing.T) {
	redis := testenv.NewRedis(t)
	_, err := dedupe.New(redisdedupe.New(redis.Client, redis.Prefix), dedupe.Config{}).CheckAndMarkProcessed(t.Context(), "mailer", "e1", 0)
	require.NoError(t, err)
	ttl, err := redis.Client.Do(t.Context(), redis.Client.B().Ttl().Key(redis.Prefix+":evt:processed:mailer:e1").Build()).AsInt64()
	require.NoError(t, err)
	require.InDelta(t, 168*3600, ttl, 600)
}
