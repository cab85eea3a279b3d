package outbox

import (
	"errors"
	"fmt"
	"time"
)

// ErrNoSubscription is wrapped by the error for a subscription that does not exist.
var ErrNoSubscription = errors.New("no such subscription")

// Subscription is one consumer of a topic. Each gets every message, with attempts, order and dead
// letters of its own. It exists from its first claim or from [Admin.Subscribe], and retention
// then keeps every message until it has finished with it.
type Subscription struct {
	// Topic is the topic that it reads.
	Topic string
	// Name is empty for the topic's default subscription.
	Name string
	// Since leaves out the messages that were stored before it. With none, the subscription
	// starts at the oldest message that is kept. It cannot be changed.
	Since time.Time
	// Types, if there are any, are the only [Message.Type]s that it takes. A message of another
	// type holds up no key. A change applies to the messages that it has not yet read.
	Types []string
	// Ordered is [Config.Ordered], for all its workers.
	Ordered bool

	// CreatedAt and LastClaimAt are set by the store. LastClaimAt is when a worker last looked for
	// messages, to within a minute, so an old one shows a subscription that has been abandoned.
	CreatedAt, LastClaimAt time.Time
}

// maxTypes bounds [Subscription.Types], which every claim sends to the database.
const maxTypes = 1000

// Validate returns an error that wraps [ErrInvalidQuery] unless a store would take s.
func (s Subscription) Validate() error {
	errs := []error{checkName("topic", s.Topic), checkName("subscription", s.Name)}
	for _, name := range s.Types {
		if errs = append(errs, checkName("type", name)); name == "" {
			errs = append(errs, errors.New("one of the types is empty"))
		}
	}
	switch {
	case s.Topic == "":
		errs = append(errs, errors.New("the topic is empty"))
	case s.Name == "-":
		errs = append(errs, errors.New(`the name "-" is how an operator writes the default subscription, whose name is empty`))
	case len(s.Types) > maxTypes:
		errs = append(errs, fmt.Errorf("there are %d types, over the limit of %d", len(s.Types), maxTypes))
	case s.Since.Year() < 1 || s.Since.Year() >= 9000:
		errs = append(errs, errors.New("the start lies outside the years 1 to 8999"))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidQuery, err)
	}
	return nil
}
