package driver

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// These sizes bound the work of a transaction. They are variables so that a test can reach every path with few messages.
var (
	// chunk is the most rows that one step of a claim reads or writes, which bounds how long it holds the subscription.
	chunk = 5000
	// minWindow is the fewest messages that a claim reads, so that even small batches find a key's messages together.
	minWindow = 16
	// span is how far one read looks for the messages that a subscription wants.
	span int64 = 100_000
	// stride is how many messages one transaction of an operator's looks through.
	stride = outbox.MaxPageSize
)

// A reader is a subscription as a transaction found it.
type reader struct {
	tx    Tx
	topic string
	Cursor
	progress
	// leases are those that are open.
	leases    []*lease
	now, head int64
	deleted   bool
}

type lease struct {
	Lease
	terms
	// acked has the places of the messages that handlers' transactions have acked. It is read when the lease ends.
	acked map[int]bool
}

// messages returns Seqs without the places of the messages that have left the lease.
func (l *lease) messages() []int64 {
	if !slices.Contains(l.Seqs, 0) {
		return l.Seqs
	}
	return slices.DeleteFunc(slices.Clone(l.Seqs), func(seq int64) bool { return seq == 0 })
}

func load(ctx context.Context, tx Tx, at address) (*reader, error) {
	state, err := tx.State(ctx, at.subscription)
	if err != nil {
		return nil, err
	}
	r := &reader{tx: tx, topic: at.topic, Cursor: state.Cursor, now: state.Now, head: state.Head, deleted: state.Deleted}
	for _, stored := range state.Leases {
		l := &lease{Lease: stored}
		if err := decode(l.Memo, &l.terms); err != nil {
			return nil, err
		}
		r.leases = append(r.leases, l)
	}
	return r, decode(r.Memo, &r.progress)
}

func (r *reader) exists() bool { return r.Memo != "" }

// A change is a transaction that writes. It takes rows and keys in hand as it needs them,
// alters them in memory, and saves all at its end. What is in hand overrides what is stored.
type change struct {
	*reader
	*hand

	begun, changed []Lease
	// doomed are messages to delete, and prune, if set, runs once they are gone.
	doomed []int64
	prune  func(context.Context) error
	// moved says that the cursor must be saved, even if nothing else is.
	moved bool
	// more says that a step stopped at its limit, so that another transaction may find more.
	more bool
}

// row is a [Row] in hand.
type row struct {
	Row
	key *key
	// record is its message, if that has been read.
	record *Record
	// A row is stored if the Log has it, and dirty if it is to be written. One that is neither
	// stands for a message just after the cursor, which may go out with no row or be left unread.
	stored, dirty bool
	taken         bool
	// gone says that its message has been deleted.
	gone bool
}

func (r *row) kept() bool { return (r.stored || r.dirty) && !r.gone }

// key is a [Key] in hand. Its bounds are now those of the rows that are not in hand.
type key struct {
	standing
	stored Key
	rows   []*row
	// loaded says that a batch's worth of its lines is in hand.
	loaded bool
}

// change runs f in a transaction, and saves what it has changed.
func (s *Store) change(ctx context.Context, at address, access Access, f func(context.Context, *change) error) error {
	if err := at.check(); err != nil {
		return err
	}
	return s.log.Transact(ctx, at.topic, at.subscription, access, func(ctx context.Context, tx Tx) error {
		r, err := load(ctx, tx, at)
		if err != nil {
			return err
		}
		t := &change{reader: r, hand: hands.Get().(*hand)}
		defer t.release()
		t.addKey(Key{}).From[Due] = t.Keyless
		for _, l := range t.leases {
			t.hold(l, true)
		}
		before := t.progress
		if err := t.watchClock(ctx); err != nil {
			return err
		}
		if err := f(ctx, t); err != nil {
			return err
		}
		return t.save(ctx, before)
	})
}

// hold marks a lease's keys and messages as taken, or as free.
func (t *change) hold(l *lease, held bool) {
	for _, name := range l.Keys {
		t.busy[string(name)] = held
	}
	if l.Rows > 0 {
		for _, seq := range l.Seqs {
			t.leased[seq] = held
		}
	}
}

func (t *change) addKey(stored Key) *key {
	k := &t.keySpace.take(1)[0]
	k.stored, k.rows = stored, t.listSpace.take(1)[:0]
	t.keys[stored.Name], t.inHand = k, append(t.inHand, k)
	return k
}

// holdKeys takes stored keys in hand, unless they are already.
func (t *change) holdKeys(stored []Key) error {
	for _, s := range stored {
		if t.keys[s.Name] == nil {
			if err := decode(s.Memo, &t.addKey(s).standing); err != nil {
				return err
			}
		}
	}
	return nil
}

// needKeys takes the named keys in hand.
func (t *change) needKeys(ctx context.Context, names iter.Seq[string]) error {
	var asked []string
	for name := range names {
		if t.keys[name] != nil {
			continue
		}
		if t.addKey(Key{Name: name}); t.Keys > 0 {
			asked = append(asked, name)
		}
	}
	if asked == nil {
		return nil
	}
	stored, err := t.tx.Keys(ctx, &t.Cursor, asked)
	for _, s := range stored {
		k := t.keys[s.Name]
		k.stored = s
		err = errors.Join(err, decode(s.Memo, &k.standing))
	}
	return err
}

// attach takes rows in hand with their keys, and returns for each the one that is now in hand.
func (t *change) attach(ctx context.Context, rows []row) ([]*row, error) {
	names := func(yield func(string) bool) {
		for i := range rows {
			if !yield(rows[i].Key) {
				return
			}
		}
	}
	if err := t.needKeys(ctx, names); err != nil {
		return nil, err
	}
	held := t.listSpace.take(len(rows))
	for i := range rows {
		r := &rows[i]
		if held[i] = t.rows[r.Seq]; held[i] != nil {
			continue
		}
		r.key, r.taken = t.keys[r.Key], t.leased[r.Seq]
		held[i], t.rows[r.Seq], r.key.rows = r, r, append(r.key.rows, r)
		if r.In(Open).Compare(r.key.From[Open]) <= 0 || !r.open() {
			r.key.Stuck = false // The row may be its oldest. Saving decides again.
		}
	}
	return held, nil
}

// holdRows is attach for the results of a Log's call.
func (t *change) holdRows(ctx context.Context, stored []Row) ([]*row, error) {
	rows := t.rowSpace.take(len(stored))
	for i := range stored {
		rows[i] = row{Row: stored[i], stored: true}
	}
	return t.attach(ctx, rows)
}

// needRows takes in hand the rows that these messages have.
func (t *change) needRows(ctx context.Context, seqs []int64) ([]*row, error) {
	if len(seqs) == 0 {
		return nil, nil
	}
	stored, err := t.tx.Rows(ctx, &t.Cursor, seqs)
	if err != nil {
		return nil, err
	}
	return t.holdRows(ctx, stored)
}

// holdRecords is attach for messages that have no rows. If setAside is set, they get them.
func (t *change) holdRecords(ctx context.Context, records []Record, setAside bool) ([]*row, error) {
	rows := t.rowSpace.take(len(records))
	for i := range records {
		rows[i] = row{Row: firstRow(&records[i], t.now), record: &records[i]}
	}
	held, err := t.attach(ctx, rows)
	for _, r := range held {
		r.dirty = r.dirty || setAside && !r.stored
	}
	return held, err
}

// loadLines takes the start of each key's lines in hand, and raises their bounds.
func (t *change) loadLines(ctx context.Context, keys []*key, limit int) error {
	var stretches []Stretch
	for _, k := range keys {
		k.loaded = true
		stale := 0 // The Log has yet to hear what has become of these.
		for _, r := range k.rows {
			if r.stored {
				stale++
			}
		}
		for line, from := range k.From {
			s := Stretch{Key: k.stored.Name, Line: Line(line), From: from, Limit: stale + limit + 1}
			if t.Ordered && s.Key != "" && s.Line != Open {
				s.Limit = stale + 1 // The open line gives the batch, and the others only the key's rank.
			}
			if !from.isEnd() {
				stretches = append(stretches, s)
			}
		}
	}
	if len(stretches) == 0 {
		return nil
	}
	lines, err := t.tx.Lines(ctx, &t.Cursor, stretches)
	if err != nil {
		return err
	}
	for i, s := range stretches {
		k, rows := t.keys[s.Key], lines[i]
		if _, err := t.holdRows(ctx, rows); err != nil {
			return err
		}
		switch {
		case len(rows) == s.Limit && !k.From[s.Line].isEnd():
			k.From[s.Line], t.more = rows[len(rows)-1].In(s.Line).next(), true
		case s.Line == Open:
			k.From = [lineCount]Place{} // Every row of the key is in hand.
		default:
			k.From[s.Line] = Place{}
		}
	}
	return nil
}

// firstRow is the row of a message that has never been tried.
func firstRow(m *Record, now int64) Row {
	// A message that seems to come from the future was stored before the clock stepped back.
	r := Row{Seq: m.Seq, Key: m.Key, Priority: m.Priority, Size: m.Size, Status: outbox.StatusPending, ChangedAt: min(m.EnqueuedAt.UnixMicro(), now)}
	available := r.ChangedAt
	if m.AvailableAt.After(m.EnqueuedAt) {
		available = m.AvailableAt.UnixMicro()
	}
	r.DueAt, r.Wake = available+micros.Of(m.Linger), available
	r.tick(now)
	return r
}

// tick moves a pending row on as far as the time allows: to its linger at Wake, and to being due at DueAt.
func (r *Row) tick(now int64) {
	switch {
	case now >= r.DueAt:
		r.Line, r.Wake = Due, 0
	case now >= r.Wake && r.Key != "":
		r.Line, r.Wake = Lingering, r.DueAt
	case now >= r.Wake:
		r.Wake = r.DueAt
	}
}

// set gives a row a status. If that is pending, the row is due after delay.
func (t *change) set(r *row, status outbox.Status, delay int64) {
	r.Status, r.Line, r.Wake, r.Reason, r.ChangedAt, r.dirty = status, Open, 0, "", t.now, true
	if status == outbox.StatusPending {
		r.DueAt, r.Wake = t.now+delay, t.now+delay
		r.tick(t.now)
	}
}

// pause keeps a key from being claimed for that long, or until its present pause ends if that is later.
func (t *change) pause(k *key, delay int64) {
	if until := t.now + delay; delay > 0 && until > k.PausedUntil && k.stored.Name != "" {
		k.PausedAt, k.PausedUntil = t.now, until
	}
}

// free reports whether a claim may take a key's messages.
func (t *change) free(k *key) bool {
	return !t.busy[k.stored.Name] && k.PausedUntil <= t.now && (!k.Stuck || !t.Ordered) && t.allowance(k) > 0
}

// bound returns the place of the first row of a line, among those in hand that pass the test and those that are stored.
func (k *key) bound(line Line, counts func(*row) bool) Place {
	first := k.From[line]
	for _, r := range k.rows {
		if !r.taken && counts(r) {
			first.lowerTo(r.In(line))
		}
	}
	return first
}

// settle brings a key up to date with its rows in hand, and returns what to store of it.
func (t *change) settle(k *key) Key {
	for line := range lineCount {
		k.From[line] = k.bound(line, (*row).kept)
	}
	if !t.Ordered {
		k.From[Open], k.Stuck = Place{}, false
	} else if oldest := t.rows[k.From[Open].Minor]; oldest != nil && oldest.kept() && oldest.open() && oldest.key == k {
		k.Stuck = oldest.Line == Open
	}
	if k.PausedUntil <= t.now {
		k.PausedAt, k.PausedUntil = 0, 0
	}
	settled, wake := Key{Name: k.stored.Name}, cmp.Or(k.PausedUntil, t.rateWake(k))
	if k.From == [lineCount]Place{} && wake == 0 || settled.Name == "" {
		return settled
	}
	settled.Memo = encode(k.standing)
	switch was, rank := k.stored.Queued, k.From[Due].Major; {
	case k.From[Due].isEnd() || !t.free(k):
		if wake != 0 {
			settled.Queued = Place{pausedRank, wake}
		}
	case !was.isEnd() && was.Major == rank:
		settled.Queued = was
	default:
		t.Counter++
		settled.Queued = Place{rank, t.Counter}
	}
	return settled
}

// collect lists what has changed, and lowers the bounds to cover it.
func (t *change) collect() Changes {
	c := Changes{Begun: t.begun, Changed: t.changed}
	for _, k := range t.inHand {
		for _, r := range k.rows {
			if r.stored && (r.gone || r.dirty) {
				c.Gone = append(c.Gone, r.Seq)
			}
			if r.dirty && !r.gone {
				c.Rows = append(c.Rows, r.Row)
			}
			if r.kept() {
				t.Ahead = max(t.Ahead, r.Seq)
				t.Timers.lowerTo(r.Timer())
			}
		}
		settled := t.settle(k)
		if !settled.Queued.isEnd() {
			t.Queue[laneOf(settled.Queued)].lowerTo(settled.Queued)
		}
		if settled != k.stored {
			c.Keys = append(c.Keys, settled)
			t.Keys += min(len(settled.Memo), 1) - min(len(k.stored.Memo), 1)
		}
	}
	t.Keyless = t.keys[""].From[Due]
	return c
}

// emptied returns the keys that may have lost their last row to a delete or a cancel. They have nothing
// due, so no claim will come to raise their bounds, and they would be stored for ever.
func (t *change) emptied() (keys []*key) {
	withdrawn := func(r *row) bool { return r.stored && (r.gone && r.open() || r.dirty && r.Status == StatusDiscarded) }
	for _, k := range t.inHand {
		if k.From != [lineCount]Place{} && k.From[Due].isEnd() && slices.ContainsFunc(k.rows, withdrawn) {
			keys = append(keys, k)
		}
	}
	return keys
}

// save writes nothing if nothing has changed, so an idle worker only reads.
func (t *change) save(ctx context.Context, before progress) error {
	if err := t.loadLines(ctx, t.emptied(), 0); err != nil {
		return err
	}
	c := t.collect()
	if t.moved || t.progress != before || len(c.Rows)+len(c.Gone)+len(c.Keys)+len(c.Begun)+len(c.Changed) > 0 {
		if t.Clock = t.now; !t.exists() {
			t.Created = t.now
		}
		t.Memo, t.Leases = encode(t.progress), nil
		for _, l := range t.leases {
			t.Leases = append(t.Leases, l.ID)
		}
		if err := t.tx.Save(ctx, &t.Cursor, c); err != nil {
			return err
		}
	}
	if len(t.doomed) > 0 {
		if err := t.tx.Delete(ctx, t.doomed); err != nil {
			return err
		}
	}
	if t.prune == nil {
		return nil
	}
	return t.prune(ctx)
}

// endless is the Before of a filter that has no upper bound.
const endless = math.MaxInt64
