package redisstream_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/redisstream"
)

func TestPublish(t *testing.T) {
	ctx, redis := t.Context(), testenv.NewRedis(t)
	client, stream := redis.Client, redis.Prefix+":events"
	broker := redisstream.New(client, redisstream.Config{})
	require.NoError(t, broker.Ping(ctx, stream))
	require.NoError(t, broker.Publish(ctx, publish.Batch{Destination: stream, Messages: []publish.Message{
		{Body: []byte(`{ "a": 1 }`), Attributes: map[string]string{"event_id": "e1", "payload": "a header"}},
		{Body: []byte(`2`)},
	}}))
	require.NoError(t, broker.Ping(ctx, stream))
	entries, err := client.Do(ctx, client.B().Xrange().Key(stream).Start("-").End("+").Build()).AsXRange()
	require.NoError(t, err)
	require.Len(t, entries, 2)
	require.Equal(t, map[string]string{"event_id": "e1", "payload": `{ "a": 1 }`}, entries[0].FieldValues)
	require.Equal(t, map[string]string{"payload": "2"}, entries[1].FieldValues)

	many := publish.Batch{Destination: stream, Messages: slices.Repeat([]publish.Message{{Body: []byte("1")}}, 1000)}
	require.NoError(t, redisstream.New(client, redisstream.Config{MaxLen: 100}).Publish(ctx, many))
	length, err := client.Do(ctx, client.B().Xlen().Key(stream).Build()).AsInt64()
	require.NoError(t, err)
	require.InDelta(t, 150, length, 50)
}

func TestAKeyThatIsNoStream(t *testing.T) {
	ctx, redis := t.Context(), testenv.NewRedis(t)
	key, broker := redis.Prefix+":text", redisstream.New(redis.Client, redisstream.Config{})
	require.NoError(t, redis.Client.Do(ctx, redis.Client.B().Set().Key(key).Value("x").Build()).Error())
	require.ErrorIs(t, broker.Publish(ctx, publish.Batch{Destination: key, Messages: []publish.Message{{Body: []byte("1")}}}), publish.ErrDestination)
	require.ErrorContains(t, broker.Ping(ctx, key), "holds a string")
}
