package outboxtest

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func enqueueCases() []storeCase {
	return []storeCase{
		{"content is kept exactly", contentIsKept},
		{"defaults", defaults},
		{"payloads at the limits", payloadsAtTheLimits},
		{"an invalid message stores nothing", invalidStoresNothing},
		{"repeated ids are reported", repeatedIDs},
		{"enqueueing wakes a watcher", enqueueWakes},
	}
}

func contentIsKept(f *fixture) {
	const awkward = `NULL "a\b" 'c' {d,e} ?0 $1 %_ é😀`
	message := func(id string) outbox.Message {
		return outbox.Message{
			ID: id, Topic: f.topic, Key: awkward, Type: awkward, Tenant: "NULL", Priority: -3, Linger: time.Microsecond,
			Payload:     []byte(" {\"b\": 1.50, \"a\":\"\\u0000\\ud800 \\\"é\\\\\",\r\n\"b\": 1e999}\n"),
			Headers:     map[string]string{"traceparent": awkward, "": "<&>"},
			OccurredAt:  time.Date(1969, 7, 20, 20, 17, 40, 999_999_000, time.UTC),
			AvailableAt: time.Date(2001, 2, 3, 4, 5, 6, 7000, time.UTC),
		}
	}
	want := []outbox.Message{message(awkward), message("second"), message("third")}
	given := want[0].Clone()
	require.NoError(f.t, f.store.Enqueue(f.t.Context(), given))
	require.NoError(f.t, f.store.Enqueue(f.t.Context(), want[1:]...))
	clear(given.Payload)
	clear(given.Headers)
	require.Equal(f.t, want[0], f.entry(awkward).Message)
	require.Len(f.t, listAll(f.t, f.store, f.topic, outbox.Query{Key: awkward, Type: awkward}), len(want))

	f.addWith(func(m *outbox.Message) { m.Key, m.Priority = awkward, -4 }, "sweeper")
	claim := f.claim(awkward, "second", "third", "sweeper")
	for i := range want {
		require.Equal(f.t, want[i], claim.Lease.Entries[i].Message)
		clear(claim.Lease.Entries[i].Payload)
	}
	f.finish(claim, outbox.Outcome{Status: outbox.StatusHeld, Reason: awkward, Error: awkward})
	require.Equal(f.t, want[0], f.entry(awkward).Message)
	require.Equal(f.t, awkward, f.entry(awkward).LastError)
	require.Equal(f.t, 4, f.count(f.store.Release(f.t.Context(), f.topic, awkward)))
}

func defaults(f *fixture) {
	require.NoError(f.t, f.store.Enqueue(f.t.Context()))
	f.add("", "")
	entries := Enqueued(f.t, f.store, f.topic)
	require.Len(f.t, entries, 2)
	for _, e := range entries {
		require.NoError(f.t, uuid.Validate(e.ID))
		require.Equal(f.t, outbox.StatusPending, e.Status)
		require.False(f.t, e.EnqueuedAt.IsZero())
		for _, t := range []time.Time{e.OccurredAt, e.AvailableAt, e.ChangedAt, e.DueAt} {
			require.WithinDuration(f.t, e.EnqueuedAt, t, slack)
		}
	}
}

func stringOfSize(n int) []byte { return []byte(`"` + strings.Repeat("x", n-2) + `"`) }
func nested(depth int) []byte   { return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }

func payloadsAtTheLimits(f *fixture) {
	payloads := map[string][]byte{"large": stringOfSize(outbox.MaxPayloadSize), "deep": nested(1000), "null": []byte("null")}
	headers := map[string]string{"h": strings.Repeat("\x01", outbox.MaxHeadersSize-1)}
	name := strings.Repeat("é", outbox.MaxNameSize/2)
	f.addWith(func(m *outbox.Message) { m.Payload, m.Headers, m.Key, m.Type = payloads[m.ID], headers, name, name },
		"large", "deep", "null")
	for _, e := range f.claim("large", "deep", "null").Lease.Entries {
		require.Equal(f.t, payloads[e.ID], []byte(e.Payload))
		require.Equal(f.t, headers, e.Headers)
	}
}

func invalidStoresNothing(f *fixture) {
	for cause, spoil := range map[string]func(*outbox.Message){
		"topic is empty":        func(m *outbox.Message) { m.Topic = "" },
		"limit of 1 MiB":        func(m *outbox.Message) { m.Payload = stringOfSize(outbox.MaxPayloadSize + 1) },
		"not valid JSON":        func(m *outbox.Message) { m.Payload = []byte(`{"a":`) },
		"payload is not":        func(m *outbox.Message) { m.Payload = nil },
		"is not valid":          func(m *outbox.Message) { m.Payload = []byte("\"\xff\"") },
		"nested":                func(m *outbox.Message) { m.Payload = nested(1001) },
		"key holds a NUL":       func(m *outbox.Message) { m.Key = "a\x00" },
		"id is 513 bytes":       func(m *outbox.Message) { m.ID = strings.Repeat("x", 513) },
		"header holds":          func(m *outbox.Message) { m.Headers = map[string]string{"a": "\xff"} },
		"limit of 64 KiB":       func(m *outbox.Message) { m.Headers = map[string]string{"a": strings.Repeat("x", 64<<10)} },
		"linger is negative":    linger(-1),
		"lies outside the year": func(m *outbox.Message) { m.AvailableAt = time.Unix(1<<40, 0) },
	} {
		bad := f.message("bad")
		spoil(&bad)
		err := f.store.Enqueue(f.t.Context(), f.message("good"), bad)
		require.ErrorIs(f.t, err, outbox.ErrInvalidMessage, cause)
		require.ErrorContains(f.t, err, cause)
	}
	require.Empty(f.t, Enqueued(f.t, f.store, f.topic))
}

func repeatedIDs(f *fixture) {
	f.settle("a", ack)
	changed := f.message("a")
	changed.Payload = []byte("1")
	require.ErrorIs(f.t, f.store.Enqueue(f.t.Context(), changed), outbox.ErrDuplicate)

	var duplicate *outbox.DuplicateError
	require.ErrorAs(f.t, f.store.Enqueue(f.t.Context(), f.message("b"), changed, f.message("b"), f.message("A")), &duplicate)
	require.Equal(f.t, []string{"a", "b"}, duplicate.IDs)
	require.Equal(f.t, "{}", string(f.entry("a").Payload))
	f.claim("b", "A")
}

func enqueueWakes(f *fixture) {
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	woken, done := make(chan struct{}, 100), make(chan error, 1)
	go func() { done <- f.store.Watch(ctx, f.topic, func() { woken <- struct{}{} }) }()
	await(f.t, woken, "the watch to begin")
	f.add("a")
	await(f.t, woken, "a wake")
	cancel()
	_ = await(f.t, done, "the watch to end")
}
