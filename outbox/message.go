package outbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/patrolsync/patrolsync/internal/text"
)

// The limits of a message, in bytes.
const (
	// MaxPayloadSize bounds the payload.
	MaxPayloadSize = 1 << 20
	// MaxNameSize bounds each of the id, topic, key, type and tenant, and a hold's reason.
	MaxNameSize = 512
	// MaxHeadersSize bounds the names and values of the headers, added up.
	MaxHeadersSize = 64 << 10
	// MaxContentTypeSize bounds the content type.
	MaxContentTypeSize = 255
)

// maxDepth is the deepest JSON that SQLite accepts.
const maxDepth = 1000

// ErrInvalidMessage is wrapped by the error for a message that no store takes.
var ErrInvalidMessage = errors.New("invalid message")

// Message is what a program enqueues. It never changes once it is stored.
type Message struct {
	// ID is unique in the store, across topics. The default is a new UUID.
	ID string
	// Topic says which worker takes the message. It is required.
	Topic string
	// Key groups messages that must never be handled at the same time. It is optional.
	Key string
	// Payload is delivered byte for byte. It is JSON, and is required, unless
	// ContentType says otherwise.
	Payload json.RawMessage
	// Type names the kind of event. It is optional.
	Type string
	// Tenant names whose event it is. It is optional.
	Tenant string
	// Headers are passed on to the destination. They are optional.
	Headers map[string]string
	// Priority orders due messages: higher first, then oldest first.
	Priority int
	// OccurredAt is when the event happened. The default is now.
	OccurredAt time.Time
	// AvailableAt is the earliest time of delivery. The default is now.
	AvailableAt time.Time
	// Linger debounces. For this long after it becomes available, the message is
	// delivered only along with another message of its key that is due.
	Linger time.Duration
	// ContentType, such as "application/x-protobuf", makes the message binary: its
	// payload is then any bytes, or none. The default means JSON.
	ContentType string
}

// Binary reports whether the payload is something other than JSON.
// The content type application/json is JSON, also with the charset UTF-8.
func (m Message) Binary() bool {
	if m.ContentType == "" {
		return false
	}
	// The tables' triggers make the same test.
	bare := strings.ToLower(withoutSpacesAndQuotes.Replace(strings.TrimSpace(m.ContentType)))
	return bare != "application/json" && bare != "application/json;charset=utf-8"
}

var withoutSpacesAndQuotes = strings.NewReplacer(" ", "", `"`, "")

// Validate returns an error that wraps [ErrInvalidMessage] unless a store would take m.
func (m Message) Validate() error {
	err := errors.Join(m.checkNames(), m.checkPayload(), checkHeaders(m.Headers), m.checkSchedule())
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	return nil
}

func (m Message) checkNames() error {
	if m.Topic == "" {
		return errors.New("the topic is empty")
	}
	return errors.Join(checkName("id", m.ID), checkName("topic", m.Topic), checkName("key", m.Key),
		checkName("type", m.Type), checkName("tenant", m.Tenant))
}

func checkName(what, value string) error {
	switch {
	case len(value) > MaxNameSize:
		return fmt.Errorf("the %s is %d bytes, over the limit of %d", what, len(value), MaxNameSize)
	case !text.Storable(value):
		return fmt.Errorf("the %s holds a NUL or is not UTF-8", what)
	}
	return nil
}

func (m Message) checkPayload() error {
	switch payload := m.Payload; {
	case len(payload) > MaxPayloadSize:
		return fmt.Errorf("the payload is %d bytes, over the limit of 1 MiB", len(payload))
	case m.Binary():
		return checkContentType(m.ContentType)
	case !utf8.Valid(payload) || !json.Valid(payload):
		return errors.New("the payload is not valid JSON")
	case len(payload) > 2*maxDepth && tooDeep(payload):
		return fmt.Errorf("the payload is nested more than %d deep", maxDepth)
	}
	return nil
}

// checkContentType allows what every broker can carry in a header.
func checkContentType(value string) error {
	unprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if len(value) > MaxContentTypeSize || strings.TrimSpace(value) == "" || strings.ContainsFunc(value, unprintable) {
		return fmt.Errorf("the content type is not 1 to %d printable ASCII characters", MaxContentTypeSize)
	}
	return nil
}

func tooDeep(validJSON []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(validJSON) && depth <= maxDepth; i++ {
		switch c := validJSON[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > maxDepth
}

func checkHeaders(headers map[string]string) error {
	size := 0
	for name, value := range headers {
		if !text.Storable(name) || !text.Storable(value) {
			return errors.New("a header holds a NUL or is not UTF-8")
		}
		size += len(name) + len(value)
	}
	if size > MaxHeadersSize {
		return fmt.Errorf("the headers are %d bytes, over the limit of 64 KiB", size)
	}
	return nil
}

func (m Message) checkSchedule() error {
	inRange := func(t time.Time) bool { return t.UTC().Year() >= 1 && t.UTC().Year() < 9000 }
	switch {
	case m.Priority < math.MinInt32 || m.Priority > math.MaxInt32:
		return errors.New("the priority does not fit 32 bits")
	case m.Linger < 0:
		return errors.New("the linger is negative")
	case !inRange(m.OccurredAt) || !inRange(m.AvailableAt):
		return errors.New("a time lies outside the years 1 to 8999")
	}
	return nil
}

// Clone returns a copy of m that shares no memory with it.
func (m Message) Clone() Message {
	m.Payload, m.Headers = slices.Clone(m.Payload), maps.Clone(m.Headers)
	return m
}

// ErrDuplicate matches every [DuplicateError].
var ErrDuplicate = errors.New("repeated message id")

// DuplicateError reports the messages that an enqueue left out because their
// ids were taken. It stored the others, and the caller's transaction is intact.
type DuplicateError struct {
	// IDs are the repeated ids, in the order in which they were given.
	IDs []string
}

// Error names the first few ids.
func (e *DuplicateError) Error() string {
	const shown = 5
	message := fmt.Sprintf("%v: %s", ErrDuplicate, strings.Join(e.IDs[:min(len(e.IDs), shown)], ", "))
	if len(e.IDs) > shown {
		message += fmt.Sprintf(" and %d more", len(e.IDs)-shown)
	}
	return message
}

// Unwrap returns [ErrDuplicate].
func (e *DuplicateError) Unwrap() error { return ErrDuplicate }
