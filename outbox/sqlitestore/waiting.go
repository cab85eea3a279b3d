package sqlitestore

import (
	"context"
	"errors"

	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

const (
	// SQLite uses a partial index only for a query that repeats its condition.
	isOpen     = "status <> 'acked' AND status <> 'discarded'"
	selectRows = "SELECT " + column.RowColumns + " FROM "
	selectKeys = "SELECT name, rank, turn, memo FROM outbox_keys "

	rowsBySeq statement = selectRows + "json_each(?2) CROSS JOIN outbox_waiting WHERE subscription = ?1 AND seq = value"
	timers    statement = selectRows + `outbox_waiting INDEXED BY outbox_waiting_timers
		WHERE subscription = ?1 AND wake <> 0 AND (wake, seq) >= (?2, ?3) AND wake <= ?4 ORDER BY wake, seq LIMIT ?5`
	openLine statement = selectRows + `outbox_waiting INDEXED BY outbox_waiting_open
		WHERE subscription = ?1 AND partition_key = ?2 AND partition_key <> '' AND ` + isOpen + ` AND seq >= ?5 ORDER BY seq LIMIT ?6`
	otherLine statement = selectRows + `outbox_waiting INDEXED BY outbox_waiting_lines
		WHERE subscription = ?1 AND partition_key = ?2 AND line = ?3 AND line <> 0 AND (rank, seq) >= (?4, ?5) ORDER BY rank, seq LIMIT ?6`
	keyByName statement = selectKeys + "WHERE subscription = ?1 AND name = ?2"
	queue     statement = selectKeys + `INDEXED BY outbox_keys_queue
		WHERE subscription = ?1 AND turn <> 0 AND (rank, turn) >= (?2, ?3) AND rank <= ?4 ORDER BY rank, turn LIMIT ?5`
	leases statement = `SELECT ` + leaseColumns + ` FROM (
			SELECT DISTINCT (SELECT min(reach) FROM outbox_leases WHERE subscription = ?1 AND reach >= value) AS least FROM json_each(?2))
		CROSS JOIN outbox_leases l INDEXED BY outbox_leases_by_reach WHERE subscription = ?1 AND reach = least`
)

func keyTargets(k *driver.Key) []any {
	return []any{&k.Name, &k.Queued.Major, &k.Queued.Minor, &k.Memo}
}

func (t *tx) Rows(ctx context.Context, c *driver.Cursor, seqs []int64) ([]driver.Row, error) {
	return scanAll(ctx, t, column.Row, rowsBySeq, c.ID, numbers(seqs))
}

func (t *tx) Timers(ctx context.Context, c *driver.Cursor, from driver.Place, until int64, limit int) ([]driver.Row, error) {
	return scanAll(ctx, t, column.Row, timers, c.ID, from.Major, from.Minor, until, limit)
}

func (t *tx) Lines(ctx context.Context, c *driver.Cursor, stretches []driver.Stretch) (lines [][]driver.Row, err error) {
	for _, s := range stretches {
		query := otherLine
		if s.Line == driver.Open {
			query = openLine
		}
		rows, err := scanAll(ctx, t, column.Row, query, c.ID, s.Key, int(s.Line), s.From.Major, s.From.Minor, s.Limit)
		if err != nil {
			return nil, err
		}
		lines = append(lines, rows)
	}
	return lines, nil
}

func (t *tx) Keys(ctx context.Context, c *driver.Cursor, names []string) (keys []driver.Key, err error) {
	for _, name := range names {
		found, err := scanAll(ctx, t, keyTargets, keyByName, c.ID, name)
		if err != nil {
			return nil, err
		}
		keys = append(keys, found...)
	}
	return keys, nil
}

func (t *tx) Queue(ctx context.Context, c *driver.Cursor, from driver.Place, last int64, limit int) ([]driver.Key, error) {
	return scanAll(ctx, t, keyTargets, queue, c.ID, from.Major, from.Minor, last, limit)
}

func (t *tx) Leases(ctx context.Context, c *driver.Cursor, seqs []int64) ([]driver.Lease, error) {
	return scanAll(ctx, t, column.Lease, leases, c.ID, numbers(seqs))
}

const (
	saveCursor statement = `
		INSERT INTO outbox_subscriptions (topic, name, seq, ahead, since, types, leases, memo) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
		ON CONFLICT (topic, name) DO UPDATE SET seq = ?3, ahead = ?4, since = ?5, types = ?6, leases = ?7, memo = ?8 RETURNING id`
	deleteRows  statement = "DELETE FROM outbox_waiting WHERE subscription = ? AND seq = ?"
	insertRow   statement = "INSERT INTO outbox_waiting VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
	replaceKey  statement = "INSERT OR REPLACE INTO outbox_keys VALUES (?, ?, ?, ?, ?)"
	deleteKey   statement = "DELETE FROM outbox_keys WHERE subscription = ? AND name = ?"
	insertLease statement = "INSERT INTO outbox_leases VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, ?, '')"
	changeLease statement = "UPDATE outbox_leases SET expires_at = ?3, ended_at = ?4, memo = iif(?4, '', memo), acked = iif(?4, '', acked) WHERE subscription = ?1 AND id = ?2"
	deleteLease statement = "DELETE FROM outbox_leases WHERE subscription = ? AND id = ?"
)

func (t *tx) Save(ctx context.Context, c *driver.Cursor, changes driver.Changes) error {
	id, err := scanAll(ctx, t, itself[int64], saveCursor, t.topic, c.Name, c.Seq, c.Ahead, c.Since, texts(c.Types), numbers(c.Leases), c.Memo)
	if err != nil {
		return err
	}
	c.ID = id[0]
	exec := func(query statement, args ...any) {
		if err == nil {
			err = t.exec(ctx, query, append([]any{c.ID}, args...)...)
		}
	}
	for _, seq := range changes.Gone {
		exec(deleteRows, seq)
	}
	for _, r := range changes.Rows {
		exec(insertRow, r.Seq, r.Key, -int64(r.Priority), r.Size, string(r.Status), int(r.Line), r.Wake, r.DueAt, r.ChangedAt, r.Attempts, r.Expiries,
			r.Replays, nullable(r.Error), nullable(r.Code), nullable(r.Reason), nullable(r.ClaimedBy))
	}
	for _, k := range changes.Keys {
		if k.Memo == "" {
			exec(deleteKey, k.Name)
		} else {
			exec(replaceKey, k.Name, k.Queued.Major, k.Queued.Minor, k.Memo)
		}
	}
	for _, l := range changes.Begun {
		exec(insertLease, l.ID, l.Token, l.Owner, l.Reach, l.ClaimedAt, l.ExpiresAt, numbers(l.Seqs), l.Memo)
	}
	for _, l := range changes.Changed {
		switch {
		case l.EndedAt == 0:
			exec("UPDATE outbox_leases SET expires_at = ?3, seqs = ?4, memo = ?5 WHERE subscription = ?1 AND id = ?2", l.ID, l.ExpiresAt, numbers(l.Seqs), l.Memo)
		case l.Reach == 0:
			exec(deleteLease, l.ID)
		default:
			exec(changeLease, l.ID, l.ExpiresAt, l.EndedAt)
		}
	}
	return err
}

func (t *tx) Prune(ctx context.Context, c *driver.Cursor, after, through int64) error {
	return t.exec(ctx, `
		DELETE FROM outbox_leases INDEXED BY outbox_leases_by_reach WHERE subscription = ? AND reach > ? AND reach <= ? AND ended_at <> 0
			AND NOT EXISTS (SELECT 1 FROM json_each(seqs) CROSS JOIN outbox_messages WHERE seq = value)`, c.ID, after, through)
}

func (t *tx) Drop(ctx context.Context, c *driver.Cursor) error {
	err := t.exec(ctx, "UPDATE outbox_subscriptions SET seq = 0, ahead = 0, since = 0, types = '[]', leases = '[]', memo = '' WHERE id = ?", c.ID)
	for _, table := range []statement{"outbox_waiting", "outbox_keys", "outbox_leases", "outbox_deletions"} {
		err = errors.Join(err, t.exec(ctx, "DELETE FROM "+table+" WHERE subscription = ?", c.ID))
	}
	return err
}
