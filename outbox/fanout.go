package outbox

import (
	"cmp"
	"maps"

	"github.com/google/uuid"
)

// HeaderEventID is the header in which [FanOut] keeps the id that its copies share.
const HeaderEventID = "outbox-event-id"

// FanOut returns a copy of m for each topic, to be enqueued together. Each is
// then delivered, retried and redriven by itself.
//
// Ids are unique across topics, so a copy's id is that of m, "@" and its topic.
// [Message.EventID] gives the id of m in all of them. If m has no id, it gets a
// new UUID. The copies share m's payload, and with no topics there are none.
func FanOut(m Message, topics ...string) []Message {
	if m.ID == "" {
		m.ID = uuid.Must(uuid.NewV7()).String()
	}
	copies := make([]Message, len(topics))
	for i, topic := range topics {
		c := m
		c.ID, c.Topic, c.Headers = m.ID+"@"+topic, topic, make(map[string]string, len(m.Headers)+1)
		maps.Copy(c.Headers, m.Headers)
		c.Headers[HeaderEventID] = m.EventID()
		copies[i] = c
	}
	return copies
}

// EventID returns the id that consumers know the message by. It is ID, except in
// a copy that [FanOut] made.
func (m Message) EventID() string { return cmp.Or(m.Headers[HeaderEventID], m.ID) }
