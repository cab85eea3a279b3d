// Package rediskv is a kv.Store on Redis.
package rediskv

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/redis/rueidis"
)

// timeout bounds each call, since rueidis retries a read for as long as its context lives.
const timeout = 2 * time.Second

const swapScript = `
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
if ARGV[2] == '' then redis.call('DEL', KEYS[1])
elseif ARGV[3] == '0' then redis.call('SET', KEYS[1], ARGV[2])
else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
return 1`

// Store is safe for concurrent use.
type Store struct {
	client rueidis.Client
	prefix string
	swap   *rueidis.Lua
}

// New returns a store whose keys are <prefix>:<key>. An empty prefix is "patrolsync".
func New(client rueidis.Client, prefix string) *Store {
	return &Store{client: client, prefix: cmp.Or(prefix, "patrolsync") + ":", swap: rueidis.NewLuaScript(swapScript)}
}

// Get implements kv.Store.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	value, err := s.client.Do(ctx, s.client.B().Get().Key(s.prefix+key).Build()).AsBytes()
	if rueidis.IsRedisNil(err) {
		return nil, nil
	}
	return value, err
}

// CompareAndSwap implements kv.Store.
func (s *Store) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var millis int64
	if ttl > 0 {
		millis = max(ttl.Milliseconds(), 1)
	}
	args := []string{string(old), string(next), strconv.FormatInt(millis, 10)}
	return s.swap.Exec(ctx, s.client, []string{s.prefix + key}, args).AsBool()
}
