package forward

import (
	"encoding/json"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// orderedHeader is "true" in a request whose events must be applied in order.
const orderedHeader = "Outbox-Ordered"

// Event is a message as it travels.
type Event struct {
	// ID is the message's [outbox.Message.EventID].
	ID string `json:"event_id"`
	// Tenant names whose event it is, or is empty.
	Tenant string `json:"tenant_id"`
	// Subscription is the one that sent it, or is empty for the default one.
	Subscription string `json:"subscription,omitempty"`
	// Type names the kind of event, or is empty.
	Type string `json:"event_type"`
	// OccurredAt is when it happened.
	OccurredAt time.Time `json:"occurred_at"`
	// Headers are those of the message.
	Headers map[string]string `json:"headers,omitempty"`
	// ContentType is that of a binary payload, and is empty for JSON.
	ContentType string `json:"content_type,omitempty"`
	// Payload is that of the message if it is JSON, and is otherwise empty.
	Payload json.RawMessage `json:"payload,omitempty"`
	// Binary is the payload if there is a ContentType. It has a field of its own
	// so that code which expects JSON cannot take it for that.
	Binary []byte `json:"payload_base64,omitzero"`
}

type reply struct {
	Rejected []rejection `json:"rejected,omitempty"`
	// Binary is true if the endpoint has read the request's binary events. It takes
	// any value, since a user's own endpoint may use the name for something else.
	Binary any `json:"binary,omitempty"`
}

type rejection struct {
	ID     string `json:"event_id"`
	Reason string `json:"reason"`
}

// encode adds each JSON payload by hand, since package json would reformat it.
func encode(part []outbox.Delivery) ([]byte, error) {
	body := []byte(`{"events":[`)
	for i, d := range part {
		e := Event{ID: d.EventID(), Tenant: d.Tenant, Subscription: d.Subscription, Type: d.Type, OccurredAt: d.OccurredAt.UTC(), Headers: d.Headers}
		if d.Binary() {
			e.ContentType, e.Binary = d.ContentType, append([]byte{}, d.Payload...) // Not nil, even if it is empty.
		}
		object, err := json.Marshal(e)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			body = append(body, ',')
		}
		body = append(body, object[:len(object)-1]...)
		if e.Binary == nil {
			body = append(append(body, `,"payload":`...), d.Payload...)
		}
		body = append(body, '}')
	}
	return append(body, "]}"...), nil
}
