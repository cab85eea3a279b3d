package driver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

var statuses = []outbox.Status{outbox.StatusPending, outbox.StatusClaimed, outbox.StatusAcked, outbox.StatusHeld, outbox.StatusDead}

// inspect runs f on the store's subscription, as it stood at one moment. A default subscription
// that does not exist yet stands before the topic's first message.
func (s *Store) inspect(ctx context.Context, topic string, f func(context.Context, *reader) error) error {
	at := address{topic, s.subscription}
	if err := at.check(); err != nil {
		return err
	}
	return s.log.Transact(ctx, topic, s.subscription, Inspect, func(ctx context.Context, tx Tx) error {
		r, err := load(ctx, tx, at)
		switch {
		case err != nil:
			return fmt.Errorf("look at %s: %w", topic, err)
		case !r.exists() && r.Name != "":
			return r.missing(ctx)
		}
		return f(ctx, r)
	})
}

// A delivery is a message as one subscription sees it.
type delivery struct {
	outbox.Entry
	record *Record
}

// deliveries gives each message its status, and leaves out those that the subscription has skipped or discarded.
// The view outbox_deliveries says the same in SQL.
//
// It reads the leases before the rows. So even beside a worker, it cannot take a message that has just failed for one that was acked.
func (r *reader) deliveries(ctx context.Context, records []Record) ([]delivery, error) {
	leases, rows, err := r.history(ctx, records)
	if err != nil {
		return nil, err
	}
	all := make([]delivery, 0, len(records))
	for i := range records {
		m := &records[i]
		l, row := leases[m.Seq], rows[m.Seq]
		switch {
		case row != nil:
		case l != nil && m.Passed: // Otherwise the lease is newer than the cursor, or had an earlier message of this number.
			row = &Row{Status: outbox.StatusAcked, ClaimedBy: l.Owner, ChangedAt: l.EndedAt}
		case m.Passed || !r.Wants(m):
			continue
		default:
			row = new(firstRow(m, r.now))
		}
		e := outbox.Entry{
			Message: m.Message, EnqueuedAt: m.EnqueuedAt, Status: row.Status, Attempts: row.Attempts, Replays: row.Replays, LastError: row.Error,
			ErrorCode: row.Code, Reason: row.Reason, ClaimedBy: row.ClaimedBy, ChangedAt: timeOf(row.ChangedAt),
		}
		switch {
		case l != nil && l.EndedAt == 0 && slices.Contains(r.Leases, l.ID):
			e.Status, e.ClaimedBy, e.ChangedAt, e.LeaseExpiresAt = outbox.StatusClaimed, l.Owner, timeOf(l.ClaimedAt), timeOf(l.ExpiresAt)
		case e.Status == outbox.StatusPending:
			e.DueAt = timeOf(row.DueAt)
		case e.Status == StatusDiscarded:
			continue
		}
		all = append(all, delivery{e, m})
	}
	return all, nil
}

// history returns the latest lease and the row of each message that has them.
func (r *reader) history(ctx context.Context, records []Record) (leases map[int64]*Lease, rows map[int64]*Row, err error) {
	if !r.exists() || len(records) == 0 {
		return nil, nil, nil
	}
	seqs := seqsOf(records)
	known, err := r.tx.Leases(ctx, &r.Cursor, seqs)
	if err != nil {
		return nil, nil, err
	}
	for _, l := range r.leases {
		known = append(known, l.Lease)
	}
	leases, rows = make(map[int64]*Lease, len(seqs)), map[int64]*Row{}
	for i := range known {
		for _, seq := range known[i].Seqs {
			leases[seq] = &known[i]
		}
	}
	stored, err := r.tx.Rows(ctx, &r.Cursor, seqs)
	for i := range stored {
		rows[stored[i].Seq] = &stored[i]
	}
	return leases, rows, err
}

func (r *reader) claimed() (seqs []int64) {
	for _, l := range r.leases {
		seqs = append(seqs, l.messages()...)
	}
	return seqs
}

// candidates returns the next messages that may have a status, by the index that suits it.
func (r *reader) candidates(ctx context.Context, status outbox.Status, f Filter) (found []Record, err error) {
	var sources []Filter
	switch inStatus, unread := f, f; status {
	case outbox.StatusClaimed:
		seqs := slices.DeleteFunc(r.claimed(), func(seq int64) bool { return seq <= f.After || seq >= f.Before })
		if len(seqs) > 0 {
			sources = []Filter{{Seqs: seqs}}
		}
	case outbox.StatusPending:
		inStatus.Status, unread.Unread = status, true
		sources = []Filter{inStatus, unread}
	case outbox.StatusHeld, outbox.StatusDead:
		inStatus.Status = status
		sources = []Filter{inStatus}
	case outbox.StatusAcked:
		f.Before = min(f.Before, max(r.Seq, r.Ahead)+1)
		fallthrough
	default:
		sources = []Filter{f}
	}
	for _, source := range sources {
		some, err := r.tx.Find(ctx, &r.Cursor, source)
		if err != nil {
			return nil, err
		}
		found = append(found, some...)
	}
	if slices.SortFunc(found, func(a, b Record) int { return cmp.Compare(a.Seq, b.Seq) }); f.Newest {
		slices.Reverse(found)
	}
	return found[:min(len(found), f.Limit)], nil
}

// step looks through the next f.Limit candidates, returns those that match, and narrows f to
// the rest. Its Limit is then 0 if there is none.
func (r *reader) step(ctx context.Context, status outbox.Status, f *Filter) ([]delivery, error) {
	found, err := r.candidates(ctx, status, *f)
	if err != nil {
		return nil, err
	}
	if len(found) < f.Limit {
		f.Limit = 0
	} else if last := found[len(found)-1].Seq; f.Newest {
		f.Before = last
	} else {
		f.After = last
	}
	all, err := r.deliveries(ctx, found)
	return slices.DeleteFunc(all, func(d delivery) bool {
		return status != "" && d.Status != status || f.Key != "" && d.Key != f.Key || f.Type != "" && d.Type != f.Type
	}), err
}

func parseQuery(q outbox.Query) (f Filter, err error) {
	switch {
	case q.Status != "" && !slices.Contains(statuses, q.Status):
		return f, fmt.Errorf("%w: the status is not one of %v", outbox.ErrInvalidQuery, statuses)
	case q.Limit < 0 || q.Limit > outbox.MaxPageSize:
		return f, fmt.Errorf("%w: the limit is not between 1 and %d", outbox.ErrInvalidQuery, outbox.MaxPageSize)
	case !text.Storable(q.Type) || !text.Storable(q.Key):
		return f, fmt.Errorf("%w: the type or key holds a NUL or is not UTF-8", outbox.ErrInvalidQuery)
	}
	after, err := strconv.ParseInt(cmp.Or(q.Cursor, "0"), 10, 64)
	if err != nil || after < 0 {
		return f, fmt.Errorf("%w: the cursor did not come from an earlier page", outbox.ErrInvalidQuery)
	}
	return Filter{Key: q.Key, Type: q.Type, After: after, Before: endless, Limit: cmp.Or(q.Limit, outbox.DefaultPageSize)}, nil
}

// List implements [outbox.Admin].
func (s *Store) List(ctx context.Context, topic string, query outbox.Query) (page outbox.Page, err error) {
	filter, err := parseQuery(query)
	if err != nil {
		return page, err
	}
	err = s.inspect(ctx, topic, func(ctx context.Context, r *reader) error {
		var found []delivery
		limit := filter.Limit
		for filter.Limit++; filter.Limit > 0 && len(found) <= limit; filter.Limit = min(4*filter.Limit, chunk) {
			some, err := r.step(ctx, query.Status, &filter)
			if err != nil {
				return err
			}
			found = append(found, slices.DeleteFunc(some, func(d delivery) bool { return d.EnqueuedAt.Before(query.Since) })...)
		}
		for i, bytes := 0, 0; i < len(found); i++ {
			if bytes += found[i].record.Size; i == limit || i > 0 && !query.OmitPayload && bytes > outbox.MaxPageBytes {
				found, page.Next = found[:i], strconv.FormatInt(found[i-1].record.Seq, 10)
			}
		}
		page.Entries, err = r.entries(ctx, found, !query.OmitPayload)
		return err
	})
	return page, err
}

// entries reads the content too, if asked to.
func (r *reader) entries(ctx context.Context, found []delivery, content bool) (entries []outbox.Entry, err error) {
	var seqs []int64
	for _, d := range found {
		entries, seqs = append(entries, d.Entry), append(seqs, d.record.Seq)
	}
	if !content || seqs == nil {
		return entries, nil
	}
	whole, err := r.tx.Find(ctx, &r.Cursor, Filter{Seqs: seqs, Content: true})
	for i := range whole { // The snapshot is the same, and so are the messages and their order.
		entries[i].Message = whole[i].Message
	}
	return entries, err
}

// idChunks leaves out the repeats, and the ids that no message can have.
func idChunks(ids []string) [][]string {
	ids = slices.DeleteFunc(slices.Sorted(slices.Values(ids)), func(id string) bool { return id == "" || !text.Storable(id) })
	return slices.Collect(slices.Chunk(slices.Compact(ids), outbox.MaxPageSize))
}

// Lookup implements [outbox.Admin].
func (s *Store) Lookup(ctx context.Context, topic string, ids ...string) (map[string]outbox.Entry, error) {
	entries := make(map[string]outbox.Entry, len(ids))
	err := s.inspect(ctx, topic, func(ctx context.Context, r *reader) error {
		for _, ids := range idChunks(ids) {
			records, err := r.tx.Find(ctx, &r.Cursor, Filter{IDs: ids, Content: true})
			if err != nil {
				return err
			}
			found, err := r.deliveries(ctx, records)
			if err != nil {
				return err
			}
			for _, d := range found {
				entries[d.ID] = d.Entry
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}

// Stats implements [outbox.Admin].
func (s *Store) Stats(ctx context.Context, topic string) (stats outbox.Stats, err error) {
	err = s.inspect(ctx, topic, func(ctx context.Context, r *reader) error {
		claimed := r.claimed()
		if claimed != nil { // Some may have been deleted by hand.
			found, err := r.tx.Find(ctx, &r.Cursor, Filter{Seqs: claimed})
			if err != nil {
				return err
			}
			claimed = seqsOf(found)
		}
		counts, err := r.tx.Count(ctx, &r.Cursor, claimed, r.now)
		stats = outbox.Stats{
			Pending: counts.Of[outbox.StatusPending], Claimed: len(claimed), Held: counts.Of[outbox.StatusHeld], Dead: counts.Of[outbox.StatusDead],
			Scheduled: counts.Scheduled, LastSuccessAt: timeOf(r.Succeeded), LastErrorAt: timeOf(r.Failed),
		}
		if stats.Pending > 0 {
			stats.OldestPendingAge = micros.Duration(r.now - counts.Oldest)
		}
		return err
	})
	return stats, err
}

// Topics implements [outbox.Admin].
func (s *Store) Topics(ctx context.Context) ([]string, error) { return s.log.Topics(ctx) }
