package driver

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
)

// The memos are stored as JSON, and the SQL migrations write them too, so their names are a stored format.
//
// Each Place in them is a bound: no row or key of that index lies before it. Only a transaction that
// holds the subscription can add one, and it lowers the bound as it does. So a scan can start there, and
// never steps over the old versions that Postgres keeps while a long transaction is open.

// progress is the memo of a [Cursor].
type progress struct {
	// Counter numbers the leases, and the turns in the queue.
	Counter int64 `json:"counter"`
	Ordered bool  `json:"ordered,omitzero"`
	// Rate is the limit of each key, and RateAsked about when a claim last asked for one.
	Rate      rate  `json:"rate,omitzero"`
	RateAsked int64 `json:"rate_asked,omitzero"`
	// Scout is how far the log has been searched for urgent messages.
	Scout int64 `json:"scout,omitzero"`
	// Level is the highest priority that the scout passes over. It is 0 except in a backlog that all has one priority.
	Level int `json:"level,omitzero"`
	// Keys counts the keys that have a memo. While there are none, none is looked up.
	Keys int `json:"keys,omitzero"`
	// Keyless bounds the due rows that have no key.
	Keyless Place `json:"keyless,omitzero"`
	Timers  Place `json:"timers,omitzero"`
	// Queue bounds each lane of the queue of keys.
	Queue [len(lanes)]Place `json:"queue,omitzero"`
	// Review, unless it is the end, is how far a pass over all open rows has come. See [change.review].
	Review Place `json:"review,omitzero"`

	// Clock is the time of the last write, by which a clock that has stepped back is noticed.
	Clock     int64 `json:"clock"`
	Created   int64 `json:"created"`
	Claimed   int64 `json:"claimed,omitzero"`
	Succeeded int64 `json:"succeeded,omitzero"`
	Failed    int64 `json:"failed,omitzero"`

	// Keep is the age for acked messages that a worker last started with, or a cleanup last applied.
	Keep time.Duration `json:"keep,omitzero"`
	// Unfinished is a replay or a redrive that stopped part of the way.
	Unfinished bookmark `json:"unfinished,omitzero"`
}

// The queue of keys goes by rank, which is the negative of a priority, and then by turn. A key that waits for
// a pause or for its rate has pausedRank, and the end of that wait as its turn. Each lane has its own bound, so that
// a key that waits in one does not hold back the bound of another. These are their last ranks.
var lanes = [...]int64{pausedRank, -1, 0, -pausedRank}

const pausedRank = -1 << 32

func laneOf(p Place) (lane int) {
	for p.Major > lanes[lane] {
		lane++
	}
	return lane
}

// standing is the memo of a [Key].
type standing struct {
	// From bounds each line. The open line is kept only for an ordered subscription.
	From [lineCount]Place `json:"from,omitzero"`
	// Stuck says that the oldest open row cannot go, and so keeps back the rest.
	Stuck bool `json:"stuck,omitzero"`
	// Behind is the topic's head when the key last had a batch to itself. Its next turn comes after those messages.
	Behind int64 `json:"behind,omitzero"`
	// Scouted is a seq up to which all its messages have rows, though the cursor is not there yet.
	Scouted int64 `json:"scouted,omitzero"`
	// PausedAt and PausedUntil are 0 unless it is paused.
	PausedAt    int64 `json:"paused_at,omitzero"`
	PausedUntil int64 `json:"paused_until,omitzero"`
	// Spent is what counts against the subscription's rate, oldest first.
	Spent []spending `json:"spent,omitempty"`
}

// terms is the memo of a [Lease].
type terms struct {
	Keys []keyName `json:"keys,omitempty"`
	// Runs has an element for each of Keys, if the subscription has a rate.
	Runs []run `json:"runs,omitempty"`
	// Rows counts its messages that have rows.
	Rows        int   `json:"rows,omitzero"`
	TTL         int64 `json:"ttl"`
	MaxAttempts int   `json:"max_attempts"`
	PerKey      bool  `json:"per_key,omitzero"`
	// Alone says that it is one suspect, which its expiry convicts.
	Alone bool `json:"alone,omitzero"`
}

// keyName is a key in JSON. Plain SQL can store one that is not UTF-8, which JSON would change, so that goes in hex after a NUL.
type keyName string

func (k keyName) MarshalText() ([]byte, error) {
	if text.Storable(string(k)) {
		return []byte(k), nil
	}
	return hex.AppendEncode([]byte{0}, []byte(k)), nil
}

func (k *keyName) UnmarshalText(name []byte) (err error) {
	if len(name) > 0 && name[0] == 0 {
		name, err = hex.AppendDecode(nil, name[1:])
	}
	*k = keyName(name)
	return err
}

// encode is for the memos, which always encode.
func encode(memo any) string {
	encoded, _ := json.Marshal(memo) //nolint:errchkjson // As above.
	return string(encoded)
}

func decode(stored string, memo any) error {
	if stored == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(stored), memo); err != nil {
		return fmt.Errorf("the outbox's own tables have been damaged: %w", err)
	}
	return nil
}

// timeOf turns a Log's time into Go's, and 0 into the zero time.
func timeOf(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}
