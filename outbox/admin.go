package outbox

import (
	"context"
	"errors"
	"time"
)

// ErrInvalidQuery is wrapped by the error for a [Query] that makes no sense.
var ErrInvalidQuery = errors.New("invalid query")

// Admin is what an operator needs of a store. Each method touches only the given topic, and
// those that change messages return how many they changed. They are about the topic's
// default subscription, unless the Admin came from [Admin.Subscription].
type Admin interface {
	// Subscription returns the Admin of the subscription with that name, in any topic. If a
	// topic has none such, the error of its methods wraps [ErrNoSubscription].
	Subscription(name string) Admin
	// Subscriptions returns a topic's subscriptions, sorted by name.
	Subscriptions(ctx context.Context, topic string) ([]Subscription, error)
	// Subscribe creates a subscription, or sets the Types and Ordered of one that exists.
	Subscribe(ctx context.Context, subscription Subscription) error
	// Unsubscribe removes a subscription with all that it had yet to deliver. Its running workers then fail.
	Unsubscribe(ctx context.Context, topic, name string) error

	// Topics returns the topics that have a message in any status, sorted.
	Topics(ctx context.Context) ([]string, error)
	// Stats counts the messages that are not acked.
	Stats(ctx context.Context, topic string) (Stats, error)
	// List returns one page of messages, in the order of their enqueueing.
	List(ctx context.Context, topic string, query Query) (Page, error)
	// Lookup returns the messages with these ids, by id. Those that are gone are absent.
	Lookup(ctx context.Context, topic string, ids ...string) (map[string]Entry, error)
	// Apply is the function [Apply].
	Apply(ctx context.Context, topic string, action Action, selection Selection, progress func(changed int)) (int, error)
	// Edit is Apply for a list of ids, which may be empty.
	Edit(ctx context.Context, topic string, action Action, ids ...string) (int, error)
	// Release makes the messages that are held for reason due now.
	Release(ctx context.Context, topic, reason string) (int, error)
	// Redrive makes those of ids that are dead due now, with no attempts spent.
	Redrive(ctx context.Context, topic string, ids ...string) (int, error)
	// RedriveAll redrives every dead message.
	RedriveAll(ctx context.Context, topic string) (int, error)
	// Discard deletes those of ids that are dead.
	Discard(ctx context.Context, topic string, ids ...string) (int, error)
	// UnclaimStuck frees the messages whose lease expired at least olderThan ago,
	// as the next claim would. It never takes a lease that is in force.
	UnclaimStuck(ctx context.Context, topic string, olderThan time.Duration) (int, error)
	// PauseKey keeps every message of the key, including those enqueued later, from being claimed
	// until delay has passed. If the key is paused already, the later end holds.
	PauseKey(ctx context.Context, topic, key string, delay time.Duration) error
	// Cleanup discards the subscription's old held and dead messages, and deletes the old messages
	// that every subscription has finished with. It works a chunk at a time.
	Cleanup(ctx context.Context, topic string, keep Retention) (int, error)
}

// Entry is a stored message with its delivery state.
type Entry struct {
	Message

	// Status is where the message stands.
	Status Status
	// Attempts is how many attempts it has spent. A success spends none.
	Attempts int
	// Replays is how many times it has been replayed.
	Replays int
	// LastError is the text of its handler's last error, cut to 1 KiB.
	LastError string
	// ErrorCode is the code of that error, if it had one.
	ErrorCode string
	// Reason is why it is held or dead.
	Reason string
	// ClaimedBy is the worker that claimed it last.
	ClaimedBy string
	// EnqueuedAt is when it was stored.
	EnqueuedAt time.Time
	// ChangedAt is when it took its status.
	ChangedAt time.Time
	// DueAt is when the delay, backoff or linger of a pending message ends. It is
	// in the past if the message waits only for a worker or for its key, and zero
	// if the message is not pending.
	DueAt time.Time
	// LeaseExpiresAt is when the lease of a claimed message ends, unless it is renewed.
	LeaseExpiresAt time.Time
}

// Stats describes the backlog of a topic.
type Stats struct {
	// Pending, Claimed, Held and Dead count the messages in each status.
	Pending, Claimed, Held, Dead int
	// Scheduled counts those among the pending whose [Message.AvailableAt] is yet to come.
	Scheduled int
	// OldestPendingAge is the longest that a pending message has been available.
	OldestPendingAge time.Duration
	// LastSuccessAt is when any worker last acked a message, to within a second.
	LastSuccessAt time.Time
	// LastErrorAt is when any worker last recorded an error, to within a second.
	LastErrorAt time.Time
}

// Backlog counts the pending messages that are not scheduled for later.
func (s Stats) Backlog() int { return s.Pending - s.Scheduled }

// The sizes of a [Page].
const (
	DefaultPageSize = 100
	MaxPageSize     = 1000
	// MaxPageBytes ends a page before the message that would take its payloads and
	// headers past this size, so a short page need not be the last.
	MaxPageBytes = 8 << 20
)

// Query selects messages. An empty field matches all.
type Query struct {
	// Status is the status to list.
	Status Status
	// Type is the [Message.Type] to list.
	Type string
	// Key is the [Message.Key] to list.
	Key string
	// Since leaves out the messages that were stored before it.
	Since time.Time
	// Limit is the size of the page: [DefaultPageSize] if 0, and at most [MaxPageSize].
	Limit int
	// Cursor is the [Page.Next] of the page before.
	Cursor string
	// OmitPayload lets the store leave out payloads and headers, which makes a
	// listing of large messages cheap.
	OmitPayload bool
}

// Page is part of a listing.
type Page struct {
	// Entries are the messages, oldest first.
	Entries []Entry
	// Next is the cursor of the next page, or empty if this is the last.
	Next string
}

// Retention is how long a message may stay in each status before
// [Admin.Cleanup] deletes it. Zero means for ever. Among a topic's subscriptions the
// longest age for acked messages holds, so a worker with none keeps them for all.
type Retention struct {
	Acked, Dead, Held time.Duration
}
