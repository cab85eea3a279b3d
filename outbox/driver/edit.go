package driver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// resumeWithin is how long after it stopped an action goes on from there, rather than beginning again.
const resumeWithin = time.Hour

// A bookmark is how far an action has come.
type bookmark struct {
	// Action is a digest of the action and its selection.
	Action string `json:"action"`
	After  int64  `json:"after"`
	Before int64  `json:"before"`
	At     int64  `json:"at"`
}

// operate runs one transaction of an operator's, in which f counts the messages that it changes, and wakes the workers.
// It creates the default subscription only for a topic that has no other, since one that nobody reads keeps every message.
func (s *Store) operate(ctx context.Context, topic string, f func(context.Context, *change) (int, error)) (count int, err error) {
	err = s.change(ctx, address{topic, s.subscription}, Operate, func(ctx context.Context, t *change) (err error) {
		if !t.exists() {
			if names, err := t.tx.Subscriptions(ctx); err != nil {
				return err
			} else if len(names) > 0 || t.Name != "" {
				return t.missing(ctx)
			}
		}
		count, err = f(ctx, t)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("change messages of %s: %w", topic, err)
	}
	if count > 0 {
		s.log.Wake(ctx, topic)
	}
	return count, nil
}

// Apply implements [outbox.Admin].
func (s *Store) Apply(ctx context.Context, topic string, action outbox.Action, selection outbox.Selection, progress func(int)) (int, error) {
	switch filtered := selection.All || selection.Key != "" || selection.Type != "" || selection.Reason != "" || !selection.Since.IsZero(); {
	case action.From() == "":
		return 0, fmt.Errorf("%w: %q is no action", outbox.ErrInvalidQuery, action)
	case len(selection.IDs) > 0 && filtered:
		return 0, fmt.Errorf("%w: select by ids or by key, type, reason, time or all, but not both", outbox.ErrInvalidQuery)
	case len(selection.IDs) == 0 && !filtered:
		return 0, fmt.Errorf("%w: nothing is selected: give ids, a key, a type, a reason, a time or all", outbox.ErrInvalidQuery)
	case !text.Storable(selection.Key) || !text.Storable(selection.Type):
		return 0, fmt.Errorf("%w: the type or key holds a NUL or is not UTF-8", outbox.ErrInvalidQuery)
	}
	w := walk{action: action, status: action.From(), filter: Filter{Key: selection.Key, Type: selection.Type}, progress: progress}
	// Whoever retries a whole topic after an outage does not mean to send tomorrow's reminders.
	keepsSchedule := action == outbox.ActionRetry && len(selection.IDs) == 0 && selection.Key == "" && selection.Type == ""
	w.matches = func(t *change, d *delivery) bool {
		if keepsSchedule && d.AvailableAt.After(d.EnqueuedAt) && d.AvailableAt.UnixMicro() > t.now {
			return false
		}
		return (selection.Reason == "" || d.Reason == selection.Reason) && !d.EnqueuedAt.Before(selection.Since) &&
			(selection.Until.IsZero() || !d.ArrivedAt().After(selection.Until)) && (selection.Where == nil || selection.Where(d.Entry))
	}
	if same := selection; !w.deletes() && selection.Where == nil {
		same.Since, same.Until = same.Since.UTC(), time.Time{} // The bookmark has a bound of its own.
		w.digest = fmt.Sprintf("%.12x", sha256.Sum256([]byte(string(action)+encode(same))))
	}
	if len(selection.IDs) > 0 {
		var err error
		if w.seqs, err = s.number(ctx, topic, selection.IDs); err != nil || len(w.seqs) == 0 {
			return 0, err
		}
	}
	return s.walk(ctx, topic, w)
}

// number returns the sorted numbers of the messages with these ids.
func (s *Store) number(ctx context.Context, topic string, ids []string) (seqs []int64, err error) {
	err = s.inspect(ctx, topic, func(ctx context.Context, r *reader) error {
		for _, ids := range idChunks(ids) {
			found, err := r.tx.Find(ctx, &r.Cursor, Filter{IDs: ids})
			if err != nil {
				return err
			}
			seqs = append(seqs, seqsOf(found)...)
		}
		return nil
	})
	slices.Sort(seqs)
	return seqs, err
}

// A walk carries out an action a chunk at a time, on the messages that were there when it began.
type walk struct {
	action outbox.Action
	status outbox.Status
	// The messages are among seqs, if that is set, and otherwise those of the filter.
	seqs    []int64
	filter  Filter
	matches func(*change, *delivery) bool
	// digest, if set, lets a walk that was interrupted go on without doing its first part twice.
	digest   string
	progress func(int)
}

func (w *walk) deletes() bool {
	return w.action == outbox.ActionCancel || w.action == outbox.ActionDiscard
}

// walk revives messages oldest first, and deletes them newest first. Either way, a message that
// is yet to be reached cannot go out ahead of its key's order, nor because its elders have gone.
func (s *Store) walk(ctx context.Context, topic string, w walk) (total int, err error) {
	w.filter.Newest, w.filter.Limit = w.deletes(), stride
	for first := true; w.filter.Limit > 0; first = false {
		n, err := s.operate(ctx, topic, func(ctx context.Context, t *change) (int, error) {
			resumed := w.digest != "" && t.Unfinished.Action == w.digest
			if first {
				w.filter.Before = t.head + 1
				if at := t.Unfinished; resumed && t.now-at.At < resumeWithin.Microseconds() {
					w.filter.After, w.filter.Before = at.After, at.Before
				}
			}
			found, err := w.next(ctx, t)
			if err != nil {
				return 0, err
			}
			if w.digest != "" && w.filter.Limit > 0 && t.exists() {
				t.Unfinished = bookmark{w.digest, w.filter.After, w.filter.Before, t.now}
			} else if resumed {
				t.Unfinished = bookmark{}
			}
			return w.act(ctx, t, slices.DeleteFunc(found, func(d delivery) bool { return d.Status != w.status || !w.matches(t, &d) }))
		})
		if err != nil {
			return total, err
		}
		if total += n; (n > 0 || w.filter.Limit > 0) && w.progress != nil {
			w.progress(total)
		}
	}
	return total, nil
}

func (w *walk) next(ctx context.Context, t *change) ([]delivery, error) {
	f := &w.filter
	if w.seqs == nil {
		return t.step(ctx, w.status, f)
	}
	from, _ := slices.BinarySearch(w.seqs, f.After+1)
	to, _ := slices.BinarySearch(w.seqs, f.Before)
	seqs := w.seqs[from:max(from, to)]
	switch {
	case len(seqs) <= f.Limit:
		f.Limit = 0
	case f.Newest:
		seqs = seqs[len(seqs)-f.Limit:]
		f.Before = seqs[0]
	default:
		seqs = seqs[:f.Limit]
		f.After = seqs[len(seqs)-1]
	}
	return t.deliveriesOf(ctx, seqs)
}

func (r *reader) deliveriesOf(ctx context.Context, seqs []int64) ([]delivery, error) {
	if len(seqs) == 0 {
		return nil, nil
	}
	found, err := r.tx.Find(ctx, &r.Cursor, Filter{Seqs: seqs})
	if err != nil {
		return nil, err
	}
	return r.deliveries(ctx, found)
}

// act changes the rows of the messages, and counts them.
func (w *walk) act(ctx context.Context, t *change, found []delivery) (count int, err error) {
	records := make([]Record, len(found))
	for i, d := range found {
		records[i] = *d.record
	}
	if _, err := t.needRows(ctx, seqsOf(records)); err != nil {
		return 0, err
	}
	rows, err := t.holdRecords(ctx, records, false)
	if err != nil {
		return 0, err
	}
	if w.deletes() {
		return len(rows), t.discard(ctx, rows)
	}
	if w.action == outbox.ActionRetry {
		rows = slices.DeleteFunc(rows, func(r *row) bool { return r.DueAt <= t.now && r.key.PausedUntil <= t.now })
	}
	for _, r := range rows {
		switch w.action {
		case outbox.ActionRetry:
			r.key.PausedUntil = 0
		case outbox.ActionReplay:
			r.Attempts, r.Expiries, r.Replays = 0, 0, r.Replays+1
		case outbox.ActionRedrive:
			r.Attempts = 0
		default:
		}
		t.set(r, outbox.StatusPending, 0)
	}
	return len(rows), nil
}

// discard ends the rows' delivery to this subscription, and deletes the messages that no other has.
func (t *change) discard(ctx context.Context, rows []*row) error {
	others, err := t.others(ctx)
	if err != nil {
		return err
	}
	seqs := make([]int64, len(rows))
	for i, r := range rows {
		seqs[i] = r.Seq
	}
	if t.doomed, err = t.unneeded(ctx, others, seqs, func(*delivery) bool { return true }); err != nil {
		return err
	}
	for _, r := range rows {
		t.set(r, StatusDiscarded, 0)
	}
	for _, seq := range t.doomed {
		t.rows[seq].gone = true
	}
	return nil
}

// Edit implements [outbox.Admin].
func (s *Store) Edit(ctx context.Context, topic string, action outbox.Action, ids ...string) (int, error) {
	if len(ids) == 0 && action.From() != "" {
		return 0, nil
	}
	return s.Apply(ctx, topic, action, outbox.Selection{IDs: ids}, nil)
}

// Redrive implements [outbox.Admin].
func (s *Store) Redrive(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.Edit(ctx, topic, outbox.ActionRedrive, ids...)
}

// RedriveAll implements [outbox.Admin].
func (s *Store) RedriveAll(ctx context.Context, topic string) (int, error) {
	return s.Apply(ctx, topic, outbox.ActionRedrive, outbox.Selection{All: true}, nil)
}

// Discard implements [outbox.Admin].
func (s *Store) Discard(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.Edit(ctx, topic, outbox.ActionDiscard, ids...)
}

// Release implements [outbox.Admin].
func (s *Store) Release(ctx context.Context, topic, reason string) (int, error) {
	return s.walk(ctx, topic, walk{
		action: outbox.ActionRelease, status: outbox.StatusHeld, matches: func(_ *change, d *delivery) bool { return d.Reason == reason },
	})
}

// PauseKey implements [outbox.Admin].
func (s *Store) PauseKey(ctx context.Context, topic, key string, delay time.Duration) error {
	if len(key) > outbox.MaxNameSize || !text.Storable(key) {
		return errors.New("no message can have that key")
	}
	_, err := s.operate(ctx, topic, func(ctx context.Context, t *change) (int, error) {
		err := t.needKeys(ctx, slices.Values([]string{key}))
		if err == nil {
			t.pause(t.keys[key], micros.Of(delay))
		}
		return 0, err
	})
	return err
}
