package main

import (
	"bytes"
	"context"
	cryptorand "crypto/rand"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox"
)

// filler makes a payload 200 bytes long.
var filler = strings.Repeat("x", 200-len(`{"n":"0000000000","data":""}`))

func payload(n int) []byte { return payloadWith(n, filler) }

func payloadWith(n int, data string) []byte {
	return fmt.Appendf(nil, `{"n":"%010d","data":"%s"}`, n, data)
}

// numberOf allows for the spaces that jsonb adds.
func numberOf(payload []byte) int {
	n, _ := strconv.Atoi(string(payload[bytes.IndexAny(payload, "0123456789"):][:10])) // payloadWith wrote it.
	return n
}

// A shape gives message number n what it has besides a payload. It may be nil.
type shape func(n int, m *outbox.Message)

func (s shape) messages(payloads [][]byte) []outbox.Message {
	messages := make([]outbox.Message, len(payloads))
	for i, payload := range payloads {
		messages[i] = outbox.Message{Topic: topic, Payload: payload}
		if s != nil {
			s(numberOf(payload), &messages[i])
		}
	}
	return messages
}

// dealt deals the messages in turn to that many keys.
func dealt(keys int) shape {
	return func(n int, m *outbox.Message) { m.Key = "key/" + strconv.Itoa(n%keys) }
}

// zipf draws from 10,000 keys, of which the first gets about a seventh of the messages.
func zipf(n int, m *outbox.Message) {
	m.Key = fmt.Sprint("key/", rand.NewZipf(rand.New(rand.NewPCG(uint64(n), 1)), 1.1, 1, 9999).Uint64())
}

// prioritised deals the messages in turn to the priorities from 1 to levels.
func prioritised(levels int) shape {
	return func(n int, m *outbox.Message) { m.Priority = 1 + n%levels }
}

func described(n int, m *outbox.Message) {
	m.Type = "order.placed"
	m.Headers = map[string]string{"source": "shop", "schema": "3", "request-id": fmt.Sprintf("%032x", n)}
}

// delayed is never due in a trial.
func delayed(_ int, m *outbox.Message) { m.AvailableAt = time.Now().Add(24 * time.Hour) }

// padded lengthens a contender's payloads to about size bytes, with text that Postgres cannot compress.
func padded(size int, open opener) opener {
	return func(ctx context.Context, d *database) (queue, error) {
		var text strings.Builder
		for text.Len() < size {
			text.WriteString(cryptorand.Text())
		}
		q, err := open(ctx, d)
		return paddedQueue{q, text.String()}, err
	}
}

type paddedQueue struct {
	queue
	text string
}

func (q paddedQueue) enqueue(ctx context.Context, tx pgx.Tx, payloads ...[]byte) error {
	for part := range slices.Chunk(payloads, 100) {
		long := make([][]byte, len(part))
		for i, short := range part {
			long[i] = payloadWith(numberOf(short), q.text)
		}
		if err := q.queue.enqueue(ctx, tx, long...); err != nil {
			return err
		}
	}
	return nil
}
