package outboxtest

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func binaryCases() []storeCase {
	return []storeCase{
		{"any bytes come back as they went in", binaryRoundTrip},
		{"binary and JSON share a key's order", binaryKeepsOrder},
		{"application/json is JSON", jsonByName},
		{"bad binary messages are refused", badBinary},
	}
}

func binary(payload []byte) func(*outbox.Message) {
	return func(m *outbox.Message) { m.ContentType, m.Payload = "application/x-protobuf; proto=Order", payload }
}

func binaryRoundTrip(f *fixture) {
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	ids := []string{"every byte", "empty", "like JSON", "k/largest"}
	payloads := [][]byte{every, nil, []byte("null"), bytes.Repeat(every, outbox.MaxPayloadSize/len(every))}
	for i, id := range ids {
		f.addWith(binary(payloads[i]), id)
	}
	claim := f.claim(ids...)
	f.finish(claim, unspent)
	listed := listAll(f.t, f.store, f.topic, outbox.Query{})
	for i, id := range ids {
		for _, e := range []outbox.Entry{claim.Lease.Entries[i], listed[i], f.entry(id)} {
			require.Equal(f.t, "application/x-protobuf; proto=Order", e.ContentType, id)
			require.True(f.t, bytes.Equal(payloads[i], e.Payload), "the payload of %s", id)
		}
	}
}

func binaryKeepsOrder(f *fixture) {
	f.req.Ordered = true
	f.add("k/1")
	f.addWith(binary([]byte{0xff}), "k/2")
	f.add("k/3")
	claim := f.claim("k/1", "k/2", "k/3")
	require.Empty(f.t, claim.Lease.Entries[2].ContentType)
	require.JSONEq(f.t, `{}`, string(claim.Lease.Entries[2].Payload))
	f.finish(claim, ack, kill, unspent)
	f.claim()
	f.count(f.store.RedriveAll(f.t.Context(), f.topic))
	require.EqualValues(f.t, []byte{0xff}, f.claim("k/2", "k/3").Lease.Entries[0].Payload)
}

func jsonByName(f *fixture) {
	for i, name := range []string{" Application/JSON", "application/json; charset=utf-8", `application/json;charset="UTF-8"`} {
		id := fmt.Sprint(i)
		f.addWith(func(m *outbox.Message) { m.ContentType = name }, id)
		require.Empty(f.t, f.entry(id).ContentType, name)
	}
}

func badBinary(f *fixture) {
	for _, bad := range []outbox.Message{
		{ContentType: "a/b", Payload: make([]byte, outbox.MaxPayloadSize+1)},
		{ContentType: "a/b\r\nInjected: 1"},
		{ContentType: strings.Repeat("x", outbox.MaxContentTypeSize+1)},
		{ContentType: "application/json", Payload: []byte{0xff}},
	} {
		bad.Topic = f.topic
		require.ErrorIs(f.t, f.store.Enqueue(f.t.Context(), f.message("good"), bad), outbox.ErrInvalidMessage)
	}
	f.claim()
}

func boundsCases() []storeCase {
	return []storeCase{
		{"a claim ends at MaxBytes", boundedClaims},
		{"headers count", headersCount},
		{"a page ends at MaxPageBytes", boundedPages},
	}
}

func sized(size int) func(*outbox.Message) {
	return func(m *outbox.Message) { m.Payload = fmt.Appendf(nil, `"%s"`, strings.Repeat("x", size-2)) }
}

func boundedClaims(f *fixture) {
	f.req.MaxBytes = 25_000
	for _, prefix := range []string{"none", "k/"} {
		ids := numbered(prefix, 5)
		f.addWith(sized(10_000), ids[:3]...)
		f.addWith(sized(30_000), ids[3])
		f.add(ids[4])
		for _, batch := range [][]string{ids[:2], ids[2:3], ids[3:4], ids[4:]} {
			f.finish(f.claim(batch...), ack)
		}
	}

	// A key that did not fit is still there for the next claim.
	f.req.Ordered = true
	f.addWith(sized(20_000), "a/1", "b/1", "c/1")
	f.claim("a/1")
	f.claim("b/1")
	f.claim("c/1")
}

func headersCount(f *fixture) {
	f.req.MaxBytes = 25_000
	f.addWith(func(m *outbox.Message) { m.Headers = map[string]string{"h": strings.Repeat("x", 10_000)} }, "a", "b", "c")
	f.claim("a", "b")
}

func boundedPages(f *fixture) {
	const fit = outbox.MaxPageBytes / outbox.MaxPayloadSize
	ids := numbered("m", fit+1)
	f.addWith(sized(outbox.MaxPayloadSize), ids...)
	page, err := f.store.List(f.t.Context(), f.topic, outbox.Query{})
	require.NoError(f.t, err)
	require.Equal(f.t, ids[:fit], idsOf(page.Entries))
	require.NotEmpty(f.t, page.Next)
	require.Equal(f.t, ids[fit:], idsOf(listAll(f.t, f.store, f.topic, outbox.Query{Cursor: page.Next})))

	page, err = f.store.List(f.t.Context(), f.topic, outbox.Query{OmitPayload: true})
	require.NoError(f.t, err)
	require.Equal(f.t, ids, idsOf(page.Entries))
	require.Empty(f.t, page.Entries[0].Payload)
}
