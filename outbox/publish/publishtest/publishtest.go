// Package publishtest is the suite that a [publish.Broker] should pass. It runs a
// worker and a publisher against the broker's real client and a server, and breaks
// the network between those two.
package publishtest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/publish"
)

// Fixture is a broker with a server that no other test writes to.
type Fixture struct {
	// Broker reaches its server through [Link.To].
	Broker publish.Broker
	// Destination exists, and is empty.
	Destination string
	// Missing is a destination that cannot be used until Create has been called.
	Missing string
	Create  func()
	// Read returns the Body and Attributes of each message that a destination has,
	// those of a key in order. It does not go through the link.
	Read func(destination string) []publish.Message
	// RefusedSize is a size of body that Destination refuses, of 1 MiB at most.
	// If it is 0, the broker must take the largest payload.
	RefusedSize int
	// Deduplicates says that a message which is sent again is stored only once.
	Deduplicates bool
	// Obstruct, if set, makes Destination refuse for a time some or all of the next 50
	// messages, as a full stream or a failing partition does. It returns the function
	// that ends that. Without it, the suite obstructs messages by sending them to Missing.
	Obstruct func() (end func())
}

// TestBroker runs the suite. It calls start for each case, and the cases run in parallel.
func TestBroker(t *testing.T, start func(t *testing.T, link *Link) Fixture) {
	t.Helper()
	for name, test := range map[string]func(*run){
		"Bytes": testBytes, "Order": testOrder, "Outage": testOutage, "MissingDestination": testMissingDestination,
		"RefusedMessage":          func(r *run) { testRefusedMessage(r, false) },
		"RefusedMessageWithOrder": func(r *run) { testRefusedMessage(r, true) },
		"Obstruction":             func(r *run) { testObstruction(r, false) },
		"ObstructionWithOrder":    func(r *run) { testObstruction(r, true) },
		"LostReply":               testLostReply,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			link := &Link{t: t}
			test(newRun(t, link, start(t, link)))
		})
	}
}

func testBytes(r *run) {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	messages := []outbox.Message{
		{ID: "json", Payload: []byte(`{ "b": "<é>", "a": 1.50 }`), Type: "paid", Key: "order/7", Headers: map[string]string{"traceparent": "00-1"}},
		{ID: "binary", Payload: everyByte, ContentType: "application/x-protobuf"},
		{ID: "empty", ContentType: "application/x-protobuf"},
	}
	r.start(false, messages...)
	r.await("acked acked acked")
	got := map[string]publish.Message{}
	for _, m := range r.Read(r.Destination) {
		got[m.Attributes["event_id"]] = m
	}
	require.Len(r.t, got, len(messages))
	for _, m := range messages {
		require.Equal(r.t, string(m.Payload), string(got[m.ID].Body), m.ID)
		require.Equal(r.t, m.ContentType, got[m.ID].Attributes["content_type"], m.ID)
	}
	require.Subset(r.t, got["json"].Attributes,
		map[string]string{"event_type": "paid", "aggregate_type": "order", "aggregate_id": "7", "traceparent": "00-1"})
}

func testOrder(r *run) {
	r.start(true, numbered(0, 60)...)
	r.awaitAllAcked()
	require.Len(r.t, r.Read(r.Destination), 60, "with no failure there is no duplicate")
	r.requireInOrder(60)
}

func testOutage(r *run) {
	r.start(true, numbered(0, 6)...)
	r.awaitAllAcked()
	r.link.cut()
	r.enqueue(numbered(6, 30)...)
	for range maxAttempts + 1 {
		r.round()
	}
	for _, e := range r.entries()[6:] {
		require.Equal(r.t, outbox.StatusPending, e.Status, "%s: %s", e.ID, e.LastError)
	}
	require.Equal(r.t, "broker_unavailable", r.entries()[6].ErrorCode)
	r.link.restore()
	r.awaitAllAcked()
	r.requireInOrder(30)
}

func testMissingDestination(r *run) {
	messages := numbered(0, 2)
	messages[0].Type = toMissing
	r.start(false, messages...)
	r.until("the destination to be found missing", func() bool { r.round(); return r.entries()[0].ErrorCode == "bad_destination" })
	r.await("pending acked")

	// The missing destination fails again, and no time passes before the next message.
	r.round()
	r.enqueue(numbered(2, 3)...)
	require.NoError(r.t, r.worker.Drain(r.t.Context()))
	require.NotEmpty(r.t, r.entries()[2].ClaimedBy, "the worker has paused, though another destination works")

	r.Create()
	r.awaitAllAcked()
	require.Len(r.t, r.Read(r.Missing), 1)
}

// testObstruction checks that the broker's answer for each message is honoured for that
// message, however often the rest are tried: what it takes is acked, and nothing else is.
func testObstruction(r *run, ordered bool) {
	const n = 50
	messages, end, destinations := numbered(0, n), r.Create, []string{r.Destination}
	if r.Obstruct != nil {
		end = r.Obstruct()
	} else {
		for i := 0; i < n; i += keys {
			messages[i].Type = toMissing
		}
	}
	r.start(ordered, messages...)
	for range maxAttempts + 1 {
		r.round()
	}
	r.requireAckedOnce(destinations...)
	require.NotEmpty(r.t, r.withStatus(outbox.StatusPending), "nothing was obstructed")

	end()
	r.awaitAllAcked()
	if r.Obstruct == nil {
		destinations = append(destinations, r.Missing)
	} else if ordered {
		r.requireInOrder(n)
	}
	r.requireAckedOnce(destinations...)
}

func testRefusedMessage(r *run, ordered bool) {
	messages := numbered(0, 9)
	// Random bytes, so that compression cannot bring them under the limit.
	large := make([]byte, outbox.MaxPayloadSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	messages[3].ContentType, messages[3].Payload = "application/octet-stream", large
	want, stored := "acked acked acked acked acked acked acked acked acked", []int{0, 1, 2, 3, 4, 5, 6, 7, 8}
	if r.RefusedSize > 0 {
		messages[3].Payload = large[:r.RefusedSize]
		want, stored = "acked acked acked dlq acked acked acked acked acked", []int{0, 1, 2, 4, 5, 6, 7, 8}
		if ordered { // 6 has the key of 3.
			want, stored = "acked acked acked dlq acked acked pending acked acked", []int{0, 1, 2, 4, 5, 7, 8}
		}
	}
	r.start(ordered, messages...)
	r.await(want)
	require.ElementsMatch(r.t, stored, r.firstArrivals())
	r.requireAckedOnce(r.Destination)
}

func testLostReply(r *run) {
	r.start(true, numbered(0, 1)...)
	r.awaitAllAcked()
	oneKey := slices.Concat(numbered(3, 4), numbered(6, 7))
	oneKey[0].Payload = []byte(loseReply)
	r.enqueue(oneKey...)
	drained := make(chan error, 1)
	go func() { drained <- r.worker.Drain(r.t.Context()) }()
	r.until("the broker to have the message", func() bool { return slices.Contains(r.firstArrivals(), 3) })
	require.True(r.t, r.link.lostReply.Load(), "the payload did not cross the link as it is")
	require.NotEqual(r.t, outbox.StatusAcked, r.entries()[1].Status, "it was acked with no reply")
	r.link.cut()
	r.link.restore()
	require.NoError(r.t, <-drained)
	r.awaitAllAcked()
	require.Equal(r.t, []int{0, 3, 6}, r.firstArrivals())
	if r.Deduplicates {
		require.Len(r.t, r.Read(r.Destination), 3)
	}
}

const keys = 3

// numbered returns messages whose ids count up, and whose keys take turns.
func numbered(from, to int) (messages []outbox.Message) {
	for i := from; i < to; i++ {
		messages = append(messages, outbox.Message{ID: strconv.Itoa(i), Key: fmt.Sprint("order/", i%keys), Payload: []byte(strconv.Itoa(i))})
	}
	return messages
}
