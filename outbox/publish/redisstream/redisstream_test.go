package redisstream_test

import (
	"slices"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/publishtest"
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

func read(t *testing.T, client rueidis.Client, stream string) (messages []publish.Message) {
	entries, err := client.Do(t.Context(), client.B().Xrange().Key(stream).Start("-").End("+").Build()).AsXRange()
	require.NoError(t, err)
	for _, e := range entries {
		messages = append(messages, publish.Message{Body: []byte(e.FieldValues["payload"]), Attributes: e.FieldValues})
	}
	return messages
}

func connect(t *testing.T, options rueidis.ClientOption) rueidis.Client {
	client, err := redisstream.NewClient(options)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestSuite(t *testing.T) {
	publishtest.TestBroker(t, func(t *testing.T, link *publishtest.Link) publishtest.Fixture {
		const taken = "refunds"
		url := testenv.OwnRedis(t).URL
		direct, options := connect(t, rueidis.MustParseURL(url)), rueidis.MustParseURL(url)
		limitMemory := func(bytes string) {
			require.NoError(t, direct.Do(t.Context(), direct.B().ConfigSet().ParameterValue().ParameterValue("maxmemory", bytes).Build()).Error())
		}
		// Redis makes a missing stream itself, unless its key holds something else.
		require.NoError(t, direct.Do(t.Context(), direct.B().Set().Key(taken).Value("x").Build()).Error())
		options.InitAddress = []string{link.To(options.InitAddress[0])}
		return publishtest.Fixture{
			Broker: redisstream.New(connect(t, options), redisstream.Config{}), Destination: "orders", Missing: taken,
			Create:   func() { require.NoError(t, direct.Do(t.Context(), direct.B().Del().Key(taken).Build()).Error()) },
			Obstruct: func() func() { limitMemory("1"); return func() { limitMemory("0") } },
			Read:     func(stream string) []publish.Message { return read(t, direct, stream) },
		}
	})
}

func TestAUserWhoMayNotUseTransactionsMakesNoCopy(t *testing.T) {
	ctx, options := t.Context(), rueidis.MustParseURL(testenv.OwnRedis(t).URL)
	admin := connect(t, options)
	grant := func(rules ...string) {
		require.NoError(t, admin.Do(ctx, admin.B().Arbitrary("ACL", "SETUSER", "shop").Args(rules...).Build()).Error())
	}
	grant("on", ">secret", "~events", "+xadd", "+ping", "+client")
	options.Username, options.Password = "shop", "secret"
	broker := redisstream.New(connect(t, options), redisstream.Config{})
	batch := publish.Batch{Destination: "events", Messages: []publish.Message{{Body: []byte("1")}}}
	requireRefused := func(command string, stored int) {
		t.Helper()
		for _, err := range []error{broker.Publish(ctx, batch), broker.Ping(ctx, "events")} {
			require.ErrorIs(t, err, publish.ErrDestination)
			require.ErrorContains(t, err, "'"+command+"'")
		}
		require.Len(t, read(t, admin, "events"), stored)
	}
	requireRefused("multi", 0)
	grant("+multi")
	requireRefused("exec", 0)
	grant("+exec")
	require.NoError(t, broker.Ping(ctx, "events"))
	require.NoError(t, broker.Publish(ctx, batch))

	grant("-multi")
	require.NoError(t, broker.Publish(ctx, batch), "the add ran, so it must not be sent again")
	requireRefused("multi", 2)
}
