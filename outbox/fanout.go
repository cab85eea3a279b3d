package outbox

import (
	"maps"

	"github.com/google/uuid"
)

// HeaderEventID is the header in which [FanOut] keeps the id that its copies share.
const HeaderEventID = "outbox-event-id"

// FanOut returns a copy of m for each topic, to be enqueued together. Each is
// then delivered, retried and redriven by itself.
//
// Ids are unique across topics, so a copy's id is the [Message.EventID] of m, "@"
// and its topic, and its EventID is that of m. If m has no id, it gets a new
// UUID. The copies share m's payload, and with no topics there are none.
func FanOut(m Message, topics ...string) []Message {
	if m.ID == "" {
		m.ID = uuid.Must(uuid.NewV7()).String()
	}
	id := m.EventID()
	copies := make([]Message, len(topics))
	for i, topic := range topics {
		c := m
		c.ID, c.Topic, c.Headers = copyID(id, topic), topic, make(map[string]string, len(m.Headers)+1)
		maps.Copy(c.Headers, m.Headers)
		c.Headers[HeaderEventID] = id
		copies[i] = c
	}
	return copies
}

// EventID returns the id that consumers know the message by. It is ID, except in
// a copy that [FanOut] made.
func (m Message) EventID() string {
	// The header alone proves nothing, since a handler may pass its headers on to a
	// new message. Consumers would drop that one as a duplicate of the first.
	if shared := m.Headers[HeaderEventID]; shared != "" && m.ID == copyID(shared, m.Topic) {
		return shared
	}
	return m.ID
}

func copyID(eventID, topic string) string { return eventID + "@" + topic }
