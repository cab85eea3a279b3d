package redislock_test

import (
	"context"
	"errors"
	"log"
	"strconv"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/redislock"
)

func TestLocker(t *testing.T) {
	shorten := rueidis.NewLuaScript(`for _, key in ipairs(redis.call('KEYS', ARGV[1])) do
		redis.call('PEXPIRE', key, redis.call('PTTL', key) - ARGV[2]) end return 0`)
	outboxtest.TestLocker(t, func(t *testing.T) (outbox.Locker, func(time.Duration)) {
		t.Helper()
		redis := testenv.NewRedis(t)
		return redislock.New(redis.Client, redis.Prefix), func(d time.Duration) {
			args := []string{redis.Prefix + ":lock:*", strconv.FormatInt(d.Milliseconds(), 10)}
			require.NoError(t, shorten.Exec(t.Context(), redis.Client, nil, args).Error())
		}
	})
}

// This example needs a Redis, so it is compiled and not run.
func ExampleNew() {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{"127.0.0.1:6379"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	held, unlock, err := redislock.New(client, "shop").TryLock(context.Background(), "cleanup", time.Minute)
	switch {
	case errors.Is(err, outbox.ErrLocked):
		log.Print("another replica is cleaning up")
	case err != nil:
		log.Print(err)
	default:
		defer unlock()
		log.Print("cleaning up, while this is nil: ", held.Err())
	}
}
