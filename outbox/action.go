package outbox

import (
	"context"
	"fmt"
	"slices"
)

// Topics lists the topics of a store.
func Topics(ctx context.Context, store Admin) ([]string, error) { return store.Topics(ctx) }

// Action is something that an operator does to messages. None touches a message
// that is claimed, and none changes what a message says.
type Action string

// The actions.
const (
	// ActionCancel deletes pending messages.
	ActionCancel Action = "cancel"
	// ActionRetry ends the delay, backoff or linger of pending messages, and the
	// pause of their keys. They keep the attempts that they have spent.
	ActionRetry Action = "retry"
	// ActionReplay makes acked messages due again, with the same ids and no attempts spent.
	ActionReplay Action = "replay"
	// ActionRelease makes held messages due.
	ActionRelease Action = "release"
	// ActionRedrive makes dead messages due, with no attempts spent.
	ActionRedrive Action = "redrive"
	// ActionDiscard deletes dead messages.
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
// Key, Type and Reason are set. It is an error to set nothing, so that an empty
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
	// All selects every message, unless Key, Type or Reason narrows it.
	All bool
}

func (s Selection) validate() error {
	switch filtered := s.All || s.Key != "" || s.Type != "" || s.Reason != ""; {
	case len(s.IDs) > 0 && filtered:
		return fmt.Errorf("%w: select by ids or by key, type, reason or all, but not both", ErrInvalidQuery)
	case len(s.IDs) == 0 && !filtered:
		return fmt.Errorf("%w: nothing is selected: give ids, a key, a type, a reason or all", ErrInvalidQuery)
	}
	return nil
}

// Apply carries out an action on the selected messages of a topic, and returns how
// many it changed, also when it fails part of the way. It takes them oldest first,
// except that it divides [Selection.IDs] into chunks in the order given.
//
// It works in chunks of [MaxPageSize] that commit one by one, so workers and
// producers go on meanwhile, and it can be stopped and run again. After each
// chunk it calls progress, unless that is nil, with the count so far.
func Apply(ctx context.Context, store Admin, topic string, action Action, selection Selection, progress func(changed int)) (int, error) {
	if action.From() == "" {
		return 0, fmt.Errorf("%w: %q is no action", ErrInvalidQuery, action)
	}
	err := selection.validate()
	if err != nil {
		return 0, err
	}
	changed := 0
	apply := func(ids []string) error {
		n, err := store.Edit(ctx, topic, action, ids...)
		if changed += n; err == nil && progress != nil {
			progress(changed)
		}
		return err
	}
	if len(selection.IDs) == 0 {
		err = selection.walk(ctx, store, topic, action.From(), apply)
	}
	for ids := range slices.Chunk(selection.IDs, MaxPageSize) {
		if err = apply(ids); err != nil {
			break
		}
	}
	return changed, err
}

// walk visits the ids of the matching messages, a page at a time. It only moves
// forward, so a message that returns to the status meanwhile is not met again.
func (s Selection) walk(ctx context.Context, store Admin, topic string, status Status, visit func(ids []string) error) error {
	query := Query{Status: status, Key: s.Key, Type: s.Type, Limit: MaxPageSize, OmitPayload: true}
	for {
		page, err := store.List(ctx, topic, query)
		if err != nil {
			return err
		}
		var ids []string
		for i := range page.Entries {
			if e := &page.Entries[i]; s.Reason == "" || e.Reason == s.Reason {
				ids = append(ids, e.ID)
			}
		}
		if len(ids) > 0 {
			if err := visit(ids); err != nil {
				return err
			}
		}
		if query.Cursor = page.Next; page.Next == "" {
			return nil
		}
	}
}
