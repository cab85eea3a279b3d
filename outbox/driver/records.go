package driver

import (
	"cmp"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// Record is a stored message. Its Payload is nil if the content was left out.
type Record struct {
	outbox.Message
	Seq        int64
	EnqueuedAt time.Time
	// Size is about the bytes of its payload and headers.
	Size int
	// Passed says that the cursor has passed it. Only [Tx.Find] need set it.
	Passed bool
}

// Place is a position in an index, which goes by Major and then by Minor. The zero Place is the end.
type Place struct {
	Major int64 `json:"a"`
	Minor int64 `json:"b"`
}

func (p Place) isEnd() bool { return p == Place{} }

// Compare orders places, with the end last.
func (p Place) Compare(q Place) int {
	switch {
	case p == q:
		return 0
	case p.isEnd():
		return 1
	case q.isEnd():
		return -1
	}
	return cmp.Or(cmp.Compare(p.Major, q.Major), cmp.Compare(p.Minor, q.Minor))
}

func (p Place) next() Place { return Place{p.Major, p.Minor + 1} }

func (p *Place) lowerTo(q Place) {
	if q.Compare(*p) < 0 {
		*p = q
	}
}

// StatusDiscarded is the status of a row whose message the subscription has cancelled or discarded.
const StatusDiscarded outbox.Status = "discarded"

// Row is what a subscription knows of a message that did not go straight out. It stays until the
// message is deleted. A lease does not change it, so the row of a claimed message is still pending.
type Row struct {
	Seq      int64
	Key      string
	Priority int
	Size     int

	Status outbox.Status
	// Line is [Due] or [Lingering] for a pending message that can be taken, and otherwise [Open].
	Line Line
	// Wake, unless it is 0, is when its Line changes next.
	Wake int64
	// DueAt is when its delay, backoff and linger end, and ChangedAt when it took its status.
	DueAt, ChangedAt int64

	Attempts, Expiries, Replays int
	Error, Code, Reason         string
	ClaimedBy                   string
}

// Line is one of the three lists in which the rows of a key are indexed.
type Line int

const (
	// Open has the rows with a key that are pending, held or dead, oldest first.
	Open Line = iota
	// Due has the rows that wait for nothing but their key and a worker, highest priority first and then oldest.
	Due
	// Lingering has those that may go along with a due one, in the same order.
	Lingering
	lineCount
)

func (r *Row) open() bool { return r.Status != outbox.StatusAcked && r.Status != StatusDiscarded }

// In returns the row's place in a line of its key, or the end if it is not in that line.
func (r *Row) In(line Line) Place {
	switch {
	case line == Open && r.Key != "" && r.open():
		return Place{0, r.Seq}
	case line != Open && line == r.Line:
		return Place{-int64(r.Priority), r.Seq}
	}
	return Place{}
}

// Timer returns the row's place among the timers, or the end if it has none.
func (r *Row) Timer() Place {
	if r.Wake == 0 {
		return Place{}
	}
	return Place{r.Wake, r.Seq}
}

// Stretch is up to Limit rows of a key's line, from a place on.
type Stretch struct {
	Key   string
	Line  Line
	From  Place
	Limit int
}

// Key is what a subscription knows of a key that has rows to deliver, or is paused.
type Key struct {
	Name string
	// Queued is its place among the keys that wait for a claim, or the end.
	Queued Place
	// Memo is text that the Log keeps for the Store. A key with none may be deleted.
	Memo string
}

// Lease is a batch of messages. After it has ended, it says who acked those that have no row, and when.
type Lease struct {
	ID    int64
	Token string
	Owner string
	// Seqs are its messages, in the order of delivery. One that has left it early is replaced by 0.
	Seqs []int64
	// Reach is the cursor's Seq after the claim, or 0 if every message has a row.
	Reach int64
	// EndedAt is 0 while the lease is open.
	ClaimedAt, ExpiresAt, EndedAt int64
	// Memo is text that the Log keeps for the Store until the lease ends.
	Memo string
}

// Changes is what a transaction writes.
type Changes struct {
	// Gone are the numbers of rows to delete, and Rows are to be inserted after that.
	Gone []int64
	Rows []Row
	// Keys replace any that were stored.
	Keys []Key
	// Begun are new leases. Of those in Changed only the times are new and, while they
	// are open, Seqs and Memo. One that has ended and has no Reach can be deleted.
	Begun, Changed []Lease
}
