package forward

import (
	"encoding/json"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// Event is a message as it travels.
type Event struct {
	// ID is the id of the message.
	ID string `json:"event_id"`
	// Tenant names whose event it is, or is empty.
	Tenant string `json:"tenant_id"`
	// Type names the kind of event, or is empty.
	Type string `json:"event_type"`
	// OccurredAt is when it happened.
	OccurredAt time.Time `json:"occurred_at"`
	// Headers are those of the message.
	Headers map[string]string `json:"headers,omitempty"`
	// Payload is that of the message.
	Payload json.RawMessage `json:"payload,omitempty"`
}

type reply struct {
	Rejected []rejection `json:"rejected,omitempty"`
}

type rejection struct {
	ID     string `json:"event_id"`
	Reason string `json:"reason"`
}

// encode adds each payload by hand, since package json would reformat it.
func encode(part []outbox.Delivery) ([]byte, error) {
	body := []byte(`{"events":[`)
	for i, d := range part {
		head, err := json.Marshal(Event{ID: d.ID, Tenant: d.Tenant, Type: d.Type, OccurredAt: d.OccurredAt.UTC(), Headers: d.Headers})
		if err != nil {
			return nil, err
		}
		if i > 0 {
			body = append(body, ',')
		}
		body = append(body, head[:len(head)-1]...)
		body = append(body, `,"payload":`...)
		body = append(body, d.Payload...)
		body = append(body, '}')
	}
	return append(body, "]}"...), nil
}
