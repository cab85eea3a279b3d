// Package mark is the stored form of a consumer's marks.
package mark

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
)

const (
	// Done is the value of an event that was processed. Any other is a reservation.
	Done = "1"
	// DefaultTTL is how long a mark lasts.
	DefaultTTL = 168 * time.Hour

	// These limits keep a whole key small enough for a Postgres index entry.
	maxConsumer = 256
	maxEventID  = 2048
)

// Key returns where the mark of an event is kept.
func Key(consumer, eventID string) (string, error) {
	switch {
	case consumer == "" || len(consumer) > maxConsumer || strings.Contains(consumer, ":") || !text.Storable(consumer):
		// With a colon, two pairs could share a key.
		return "", fmt.Errorf("dedupe: a consumer's name is 1 to %d bytes of UTF-8 with no colon or NUL", maxConsumer)
	case eventID == "" || len(eventID) > maxEventID || !text.Storable(eventID):
		return "", fmt.Errorf("dedupe: an event id is 1 to %d bytes of UTF-8 with no NUL", maxEventID)
	}
	return "evt:processed:" + consumer + ":" + eventID, nil
}

// TTL returns ttl, or fallback if it is 0.
func TTL(ttl, fallback time.Duration) (time.Duration, error) {
	switch {
	case ttl < 0:
		return 0, errors.New("dedupe: the ttl is negative")
	case ttl == 0:
		return fallback, nil
	}
	return ttl, nil
}
