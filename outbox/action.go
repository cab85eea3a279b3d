package outbox

import (
	"context"
	"time"
)

// Topics lists the topics of a store.
func Topics(ctx context.Context, store Admin) ([]string, error) { return store.Topics(ctx) }

// Action is something that an operator does to messages. None touches a message
// that is claimed, and none changes what a message says.
type Action string

// The actions.
const (
	// ActionCancel drops pending messages. They are deleted once no other subscription has them.
	ActionCancel Action = "cancel"
	// ActionRetry ends the backoff or linger of pending messages, and the pause of their keys. They keep the attempts
	// that they have spent. It ends the wait for AvailableAt only of messages that are selected by id, key or type.
	ActionRetry Action = "retry"
	// ActionReplay makes acked messages due again, with the same ids and no attempts spent.
	ActionReplay Action = "replay"
	// ActionRelease makes held messages due.
	ActionRelease Action = "release"
	// ActionRedrive makes dead messages due, with no attempts spent.
	ActionRedrive Action = "redrive"
	// ActionDiscard is ActionCancel for dead messages.
	ActionDiscard Action = "discard"
)

// From returns the status of the messages that a acts on, or "" if a is no action.
func (a Action) From() Status {
	switch a {
	case ActionCancel, ActionRetry:
		return StatusPending
	case ActionReplay:
		return StatusAcked
	case ActionRelease:
		return StatusHeld
	case ActionRedrive, ActionDiscard:
		return StatusDead
	}
	return ""
}

// Selection chooses the messages for [Apply]: either by IDs, or by whichever of
// Key, Type, Reason and Since are set. It is an error to set nothing, so that an empty
// form field cannot select a whole topic.
type Selection struct {
	// IDs are the messages themselves.
	IDs []string
	// Key is the [Message.Key] to match.
	Key string
	// Type is the [Message.Type] to match.
	Type string
	// Reason is the [Entry.Reason] to match, for held or dead messages.
	Reason string
	// Since matches the messages that were stored at that time or later.
	Since time.Time
	// All selects every message, unless the fields above narrow it.
	All bool

	// Until leaves out the messages that came later, by [Entry.ArrivedAt]. It narrows
	// any selection, so that an action covers no more than a person was shown.
	Until time.Time
	// Where, if set, narrows any selection to the messages for which it returns true. It is not given
	// their payloads or headers, and must not call the store. An action that has it always begins afresh.
	Where func(Entry) bool `json:"-"`
}

// ArrivedAt is when the message joined those that an action can cover: when it took its status or,
// since a pending message changes at each try and is still the same one, when that was stored.
func (e Entry) ArrivedAt() time.Time {
	if e.Status == StatusPending {
		return e.EnqueuedAt
	}
	return e.ChangedAt
}

// Apply carries out an action on the selected messages of a topic that have the status action.From(),
// and returns how many it changed, also when it fails part of the way. [ActionRetry] does not count a
// message that is waiting for neither a time nor a paused key.
//
// It works in chunks of [MaxPageSize] that commit one by one, so workers and producers go on meanwhile.
// After each chunk it calls progress, unless that is nil, with the count so far. It can be stopped
// and run again: within an hour, the same action goes on from where it stopped.
func Apply(ctx context.Context, store Admin, topic string, action Action, selection Selection, progress func(changed int)) (int, error) {
	return store.Apply(ctx, topic, action, selection, progress)
}
