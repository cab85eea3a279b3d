package driver

import (
	"context"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// Log is the database below a [Store]. Its times are microseconds since 1970, on its own clock.
// It gives each message a number, its seq, which rises with each insert and is never used again.
type Log interface {
	// Transact runs f once, in a transaction on a subscription that need not exist. It commits if f returns nil.
	Transact(ctx context.Context, topic, subscription string, access Access, f func(context.Context, Tx) error) error
	// Renew makes a lease last for ttl from now, and reports whether it is open and has that token.
	// It need not wait for the subscription's transactions.
	Renew(ctx context.Context, topic, subscription string, id int64, token string, ttl time.Duration) (bool, error)
	// Topics returns the topics that have a message, sorted.
	Topics(ctx context.Context) ([]string, error)
	// Watch is [outbox.Store.Watch].
	Watch(ctx context.Context, topic string, wake func()) error
	// Wake tells the topic's watchers that an operator has changed something.
	Wake(ctx context.Context, topic string)
}

// Access says which transactions may overlap. A Log may be stricter, and run one at a time.
type Access int

const (
	// Inspect only reads, from one snapshot.
	Inspect Access = iota
	// Deliver waits for every other transaction that writes to the subscription.
	Deliver
	// Operate is Deliver, and also waits for the Operate transactions of the topic's other subscriptions.
	Operate
)

// Tx is a transaction on one topic. A Store calls Save, Delete, Prune and Drop only
// after its last read, so a Log that cannot fail in them needs no way to roll back.
type Tx interface {
	// State returns where a subscription stands.
	State(ctx context.Context, subscription string) (State, error)
	// Subscriptions returns the sorted names of the subscriptions that have a cursor.
	Subscriptions(ctx context.Context) ([]string, error)

	// Read returns messages that are new to c. See [Page].
	Read(ctx context.Context, c *Cursor, req ReadRequest) (Page, error)
	// Find returns messages in the order of seq.
	Find(ctx context.Context, c *Cursor, filter Filter) ([]Record, error)
	// Count counts the messages that c has yet to finish with, apart from those numbered in except.
	// One that is unread is pending.
	Count(ctx context.Context, c *Cursor, except []int64, now int64) (Counts, error)
	// Deletions returns the numbers of some messages that have been deleted, by anyone, and forgets
	// them for c, whose Mark it may change. It may leave out those for which c has no open row.
	Deletions(ctx context.Context, c *Cursor) ([]int64, error)

	// Rows returns the rows that c has for these messages.
	Rows(ctx context.Context, c *Cursor, seqs []int64) ([]Row, error)
	// Timers returns up to limit rows by [Row.Timer], from a place on, whose Wake is not after until.
	Timers(ctx context.Context, c *Cursor, from Place, until int64, limit int) ([]Row, error)
	// Lines returns the rows of each stretch, in its order.
	Lines(ctx context.Context, c *Cursor, stretches []Stretch) ([][]Row, error)
	// Keys returns what is stored of these keys.
	Keys(ctx context.Context, c *Cursor, names []string) ([]Key, error)
	// Queue returns up to limit keys by [Key.Queued], from a place on, whose Major is at most last.
	Queue(ctx context.Context, c *Cursor, from Place, last int64, limit int) ([]Key, error)
	// Leases returns, for each of seqs, the leases with the least Reach that is not below it.
	Leases(ctx context.Context, c *Cursor, seqs []int64) ([]Lease, error)
	// Seize returns those of the open leases that had expired by now, and keeps them from being renewed.
	Seize(ctx context.Context, c *Cursor, ids []int64, now int64) ([]int64, error)
	// Acked returns the places of every [Ack] that an open lease has, and keeps it from getting another in this transaction.
	// It then adds leaving, the places of messages that leave the lease early, so that a late ack of them is refused.
	// A Log that has no [Transactor] returns none.
	Acked(ctx context.Context, c *Cursor, l *Lease, leaving []int64) ([]int64, error)
	// Reserve returns those of seqs that Delete can delete without waiting for a caller's transaction, which may be long.
	Reserve(ctx context.Context, seqs []int64) ([]int64, error)

	// Save stores the cursor and the changes. If c.ID is 0, it creates the subscription and sets c.ID.
	Save(ctx context.Context, c *Cursor, changes Changes) error
	// Delete deletes messages.
	Delete(ctx context.Context, seqs []int64) error
	// Prune deletes c's ended leases with a Reach in (after, through] whose messages are all gone.
	Prune(ctx context.Context, c *Cursor, after, through int64) error
	// Drop deletes c with its rows, keys and leases. The subscription keeps its ID.
	Drop(ctx context.Context, c *Cursor) error
}

// Counts is the answer of [Tx.Count].
type Counts struct {
	Of map[outbox.Status]int
	// Scheduled counts the pending messages whose AvailableAt is after both now and their EnqueuedAt.
	Scheduled int
	// Oldest is the earliest time from which a pending one is available.
	Oldest int64
}

// State is how a transaction finds a subscription.
type State struct {
	Cursor Cursor
	// Leases are those that Cursor.Leases names.
	Leases []Lease
	// Now is the time.
	Now int64
	// Head is the highest seq in the topic.
	Head int64
	// Deleted says that [Tx.Deletions] may have something to return.
	Deleted bool
}

// Cursor is a subscription, and how far it has come.
//
// It has passed a message whose seq is at most Seq, if that had committed when the cursor moved.
// A message is unread if the cursor wants it, has not passed it, and has no [Row] for it.
type Cursor struct {
	// ID is the Log's number for the subscription, or 0 if there has never been one of this name.
	ID   int64
	Name string
	// Types and Since say which messages it wants: those of these types, or of any if there
	// are none, that were stored at that time or later.
	Types []string
	Since int64

	Seq int64
	// Ahead is at least the seq of every row.
	Ahead int64
	// Mark is the Log's own record of which messages had committed. A Log whose messages
	// commit in the order of seq needs none.
	Mark any
	// Leases are the ids of the open leases.
	Leases []int64
	// Memo is text that the Log keeps for the Store. It is empty if the subscription does not exist.
	Memo string
}

// Wants reports whether the subscription takes a message.
func (c *Cursor) Wants(r *Record) bool {
	return r.EnqueuedAt.UnixMicro() >= c.Since && (len(c.Types) == 0 || slices.Contains(c.Types, r.Type))
}

// ReadRequest bounds a [Page].
type ReadRequest struct {
	// Limit bounds Next, and Chunk each of Late and Urgent.
	Limit, Chunk int
	// Span is how many numbers to look through for Next, counted from the first message after the cursor.
	Span int64
	// Scout is the seq after which Urgent begins.
	Scout int64
	// Inline is the largest Size for which Next has the content.
	Inline int
	// Room is an empty slice that Next can be appended to.
	Room []Record
}

// Page holds unread messages, as one snapshot shows them. Each list is in the order of seq.
type Page struct {
	// Next are the first ones after the cursor.
	Next []Record
	// Through is a seq up to which there are no others, if Next is shorter than its limit.
	Through int64
	// Urgent are the first ones after the scout with a priority above 0.
	Urgent []Record
	// Late are those up to the greater of Seq and Ahead that had not committed when the cursor last moved.
	Late []Record
	// Behind says that there may be more late ones. Next and Urgent are then ignored.
	Behind bool
	// Mark is the cursor's, once the late ones have rows.
	Mark any
}

// Filter selects messages: by Seqs, by IDs, or else by all the other fields.
type Filter struct {
	Seqs []int64
	IDs  []string

	// Key and Type match all if they are empty.
	Key, Type string
	// Status, if set, selects the messages whose rows have that status: pending, held or dead.
	Status outbox.Status
	// Unread selects the unread messages.
	Unread bool
	// AsRead narrows Unread to those after the cursor's Seq that had committed by its Mark. A Log with no Mark can ignore it.
	AsRead bool
	// After and Before bound the seq, and are themselves left out.
	After, Before int64
	// Newest reverses the order.
	Newest bool
	Limit  int

	// Content asks for the payloads and headers.
	Content bool
}
