package outbox

import (
	"context"
	"errors"
	"time"
)

// Status is where a message stands.
type Status string

// The statuses, as the view outbox_deliveries gives them.
const (
	StatusPending Status = "pending"
	StatusClaimed Status = "claimed"
	StatusAcked   Status = "acked"
	StatusHeld    Status = "held"
	StatusDead    Status = "dlq"
)

// Why a message is dead, as [Entry.Reason] and the dlq_reason column give it.
const (
	// ReasonPermanent means that its handler returned [Permanent].
	ReasonPermanent = "permanent"
	// ReasonExhausted means that its last attempt failed.
	ReasonExhausted = "attempts_exhausted"
	// ReasonLeaseExpired means that its last attempt never ended, as when it
	// kills its process. It is also the error code of every such attempt.
	ReasonLeaseExpired = "lease_expired"
)

// ErrLeaseLost means that a lease is no longer its holder's. It is also the
// [context.Cause] of a handler's context that was cancelled for that reason.
var ErrLeaseLost = errors.New("the lease was lost")

// ErrUnsupported is wrapped by the error for something that a store cannot do.
var ErrUnsupported = errors.ErrUnsupported

// Enqueuer is what a producer needs of a store.
type Enqueuer interface {
	// Enqueue stores the messages, in order and atomically. If one is invalid it
	// stores none. It leaves out those whose ids are taken, and reports them in
	// a [*DuplicateError].
	Enqueue(ctx context.Context, messages ...Message) error
}

// Store is what a [Worker] needs of a store. Leases and delays run on the
// store's clock. Programs call these methods only through a Worker.
type Store interface {
	// Claim frees the subscription's expired leases, then leases one batch.
	Claim(ctx context.Context, req ClaimRequest) (Claim, error)
	// Renew makes the lease last for ttl from now, or returns [ErrLeaseLost].
	Renew(ctx context.Context, lease Lease, ttl time.Duration) error
	// Finish ends the lease and records outcomes[i] for lease.Entries[i], or
	// records nothing and returns [ErrLeaseLost]. It sets the outcome of a message
	// that the handler's own transaction has acked to [StatusAcked].
	//
	// If the claim was Divisible, some of the outcomes may be [StatusClaimed]. Those messages and
	// their keys then stay in the lease, which is renewed. A later Finish ignores the others' outcomes.
	Finish(ctx context.Context, lease Lease, outcomes []Outcome) error
	// Watch calls wake, which must not block, once it has begun to watch and then
	// whenever the topic may have new messages. It may miss some, since the worker
	// polls too. It returns when ctx ends or it can watch no longer.
	Watch(ctx context.Context, topic string, wake func()) error
}

// ClaimRequest describes the batch that a worker wants.
type ClaimRequest struct {
	// Topic is the topic to claim from.
	Topic string
	// Subscription, Since and Types are those of [Config]. The claim creates the subscription if it does not exist.
	Subscription string
	Since        time.Time
	Types        []string
	// Keep, if positive, is how long the worker wants acked messages kept. It binds the topic's other subscriptions.
	Keep time.Duration
	// Resuming says that the worker has claimed before, so that a subscription that has been removed since stays removed.
	Resuming bool
	// Owner is shown as [Entry.ClaimedBy]. It need not be unique.
	Owner string
	// Limit is the most messages to claim.
	Limit int
	// KeyLimit, if set, returns the most messages that the worker could use of one key. A store may ignore it.
	KeyLimit func(key string) int
	// TTL is how long the lease lasts unless it is renewed.
	TTL time.Duration
	// MaxAttempts is how many attempts a message has, should this lease expire.
	MaxAttempts int
	// PerKey claims the messages of one key, or one message that has no key. When
	// such a batch finishes, its key goes behind whatever else is
	// due at the same priority, so that keys take turns.
	PerKey bool
	// Ordered claims a key's messages oldest first, and stops at the first that
	// is delayed, held or dead. It makes the subscription ordered for all its workers.
	Ordered bool
	// KeyRate is that of [Config].
	KeyRate Rate
	// Idle says that the worker is running no handler, so that it can take a
	// message that must run alone.
	Idle bool
	// MaxBytes, if positive, ends the batch before the message that would take its
	// payloads and headers past that size. The first message is always taken.
	MaxBytes int
	// Suspects is how many messages that have outlived two leases may be claimed
	// together, to clear the innocent quickly. Each further expiry divides it by
	// eight. With 0 they are claimed singly.
	Suspects int
	// Room, if set, is memory that the store may use for the lease's Entries. The worker uses it again after the finish.
	Room []Entry
}

// Claim is a store's answer to a [ClaimRequest].
type Claim struct {
	// Lease has no entries if nothing was claimed.
	Lease Lease
	// Alone says that the next message has outlived two leases and may be killing
	// its process. If the request was Idle, Lease holds that message and no others
	// but fellow suspects, and the worker runs nothing beside it. Otherwise nothing
	// was claimed.
	Alone bool
	// NextDue, if nothing was claimed, is the time until a delay or a lease of the
	// topic next ends. It is 0 if there is none.
	NextDue time.Duration
	// Ordered says that the subscription is ordered, whether or not the request was.
	Ordered bool
	// Divisible says that [Store.Finish] can end the lease for only some of its messages.
	Divisible bool
	// More says that nothing was claimed because the store stopped short of its
	// deadline, with messages still to look through. The worker asks again at once.
	More bool
}

// Lease is the sole right to a batch of messages, and to their keys.
type Lease struct {
	// Topic and Subscription say whose messages they are.
	Topic, Subscription string
	// Token is unique to this lease, and fences out its earlier holders.
	Token string
	// Entries are the messages in the order of delivery, those of a key together.
	// A store need fill in only Message, Attempts, Replays and EnqueuedAt.
	Entries []Entry
}

// Outcome is what becomes of one claimed message.
type Outcome struct {
	// Status is the next status.
	Status Status
	// Spent says that the delivery used up an attempt.
	Spent bool
	// Untried says that the handler never started the message, so that it does not count against [Config.KeyRate].
	Untried bool
	// Delay is how long a pending message waits.
	Delay time.Duration
	// Pause is how long no message of its key is claimed. See [PauseKey].
	Pause time.Duration
	// Reason is why a message is held or dead.
	Reason string
	// Error is the text of the handler's error, cut to 1 KiB. If it is empty, the
	// message keeps its last error and code.
	Error string
	// Code is the code given to [WithCode].
	Code string
}
