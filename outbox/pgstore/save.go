package pgstore

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox/driver"
)

func (t *tx) Save(ctx context.Context, c *driver.Cursor, changes driver.Changes) error {
	if c.ID == 0 {
		err := t.query(ctx, nil, "INSERT INTO outbox_subscriptions (topic, name) VALUES (@topic, @name) RETURNING id", pgx.NamedArgs{"name": c.Name}, scanInto(&c.ID))
		if err != nil {
			return err
		}
	}
	if err := t.saveRows(ctx, c, changes.Gone, changes.Rows); err != nil {
		return err
	}
	if err := t.saveKeys(ctx, c, changes.Keys); err != nil {
		return err
	}
	return t.saveCursor(ctx, c, changes.Begun, changes.Changed)
}

// saveRows counts what it has deleted, which makes the delete come first.
const saveRows = `
	WITH gone AS (DELETE FROM outbox_waiting WHERE ctid = ANY (ARRAY(
		SELECT (SELECT ctid FROM outbox_waiting WHERE subscription = @subscription AND seq = n) FROM unnest(@gone::bigint[]) n)) RETURNING 1)
	INSERT INTO outbox_waiting (subscription, partition_key, seq, rank, wake, due_at, changed_at, line, size, attempts, expiries, replays, status, error, code, reason, claimed_by)
	SELECT @subscription, coalesce(key, ''), seq, rank, wake, due_at, changed_at, line, size, attempts, expiries, replays, status, error, code, reason, claimed_by
	FROM (SELECT unnest(@keys::text[]) AS key, unnest(@seqs::bigint[]) AS seq, unnest(@ranks::bigint[]) AS rank,
		unnest(@wakes::bigint[]) AS wake, unnest(@dues::bigint[]) AS due_at, unnest(@changes::bigint[]) AS changed_at,
		unnest(@lines::integer[]) AS line, unnest(@sizes::integer[]) AS size, unnest(@attempts::integer[]) AS attempts,
		unnest(@expiries::integer[]) AS expiries, unnest(@replays::integer[]) AS replays, unnest(@statuses::text[]) AS status, unnest(@errors::text[]) AS error,
		unnest(@codes::text[]) AS code, unnest(@reasons::text[]) AS reason, unnest(@owners::text[]) AS claimed_by) r
	WHERE (SELECT count(*) FROM gone) >= 0`

func (t *tx) saveRows(ctx context.Context, c *driver.Cursor, gone []int64, rows []driver.Row) error {
	if len(gone)+len(rows) == 0 {
		return nil
	}
	args := pgx.NamedArgs{"gone": numbers(gone)}
	columnsOf(args, rows, []string{"seqs", "ranks", "wakes", "dues", "changes", "lines", "sizes", "attempts", "expiries", "replays"},
		[]string{"keys", "statuses", "errors", "codes", "reasons", "owners"}, func(r *driver.Row, n []int64, s []string) ([]int64, []string) {
			return append(n, r.Seq, -int64(r.Priority), r.Wake, r.DueAt, r.ChangedAt, int64(r.Line), int64(r.Size), int64(r.Attempts), int64(r.Expiries), int64(r.Replays)),
				append(s, r.Key, string(r.Status), r.Error, r.Code, r.Reason, r.ClaimedBy)
		})
	return t.query(ctx, c, saveRows, args, nil)
}

// saveKeys keeps a row for a key that has no memo, so that a search for it meets that before any dead one.
const saveKeys = `
	WITH old AS (DELETE FROM outbox_keys WHERE ctid = ANY (ARRAY(SELECT address FROM ` + latestKeys + `)))
	INSERT INTO outbox_keys (subscription, revision, name, rank, turn, memo)
	SELECT @subscription, @revision::bigint + 1, name, rank, turn, coalesce(memo, '')
	FROM unnest(@names::text[], @ranks::bigint[], @turns::bigint[], @memos::text[]) AS k (name, rank, turn, memo)`

func (t *tx) saveKeys(ctx context.Context, c *driver.Cursor, keys []driver.Key) error {
	if len(keys) == 0 {
		return nil
	}
	args := pgx.NamedArgs{}
	columnsOf(args, keys, []string{"ranks", "turns"}, []string{"names", "memos"}, func(k *driver.Key, n []int64, s []string) ([]int64, []string) {
		return append(n, k.Queued.Major, k.Queued.Minor), append(s, k.Name, k.Memo)
	})
	return t.query(ctx, c, saveKeys, args, nil)
}

// saveCursor must find a lease that a renewal has just moved, so it cannot go by ctid. It changes
// leases by ON CONFLICT, which needs no plan, and drops them by a range of ids, which bounds any plan.
const saveCursor = `
	WITH old AS (DELETE FROM outbox_cursors WHERE subscription = @subscription AND revision = @revision),
	dropped AS (DELETE FROM outbox_leases WHERE subscription = @subscription AND id BETWEEN @low AND @high AND id + 0 = ANY (@dropped::bigint[])),
	acks AS (DELETE FROM outbox_acks WHERE token = ANY (@ended::text[])),
	leases AS (
		INSERT INTO outbox_leases AS old (subscription, id, reach, claimed_at, expires_at, ended_at, token, owner, seqs, memo)
		SELECT @subscription, id, reach, claimed_at, expires_at, ended_at, token, coalesce(owner, ''), seqs::bigint[], coalesce(memo, '')
		FROM unnest(@ids::bigint[], @reaches::bigint[], @claims::bigint[], @expiries::bigint[], @ends::bigint[],
			@tokens::text[], @owners::text[], @seqs::text[], @memos::text[])
			AS l (id, reach, claimed_at, expires_at, ended_at, token, owner, seqs, memo)
		ON CONFLICT (subscription, id) DO UPDATE
		SET expires_at = excluded.expires_at, ended_at = excluded.ended_at, memo = CASE WHEN excluded.ended_at = 0 THEN excluded.memo ELSE '' END,
			seqs = CASE WHEN excluded.ended_at = 0 THEN excluded.seqs ELSE old.seqs END)
	INSERT INTO outbox_cursors (subscription, revision, seq, ahead, since, types, leases, memo, era, floor, snapshot, catching_up, deletions)
	VALUES (@subscription, @revision::bigint + 1, @seq, @ahead, @since::timestamptz, @types::text[], @leases::bigint[], @memo,
		@era, @floor, @snapshot::pg_snapshot, @catching_up, @deletions::xid8)`

func (t *tx) saveCursor(ctx context.Context, c *driver.Cursor, begun, changed []driver.Lease) error {
	var (
		dropped []int64
		ended   array
	)
	written := slices.Clip(begun)
	for _, l := range changed {
		if l.EndedAt != 0 {
			ended.add(l.Token)
		}
		switch {
		case l.EndedAt == 0:
			written = append(written, l)
		case l.Reach == 0:
			dropped = append(dropped, l.ID)
		default:
			written = append(written, driver.Lease{ID: l.ID, Token: l.Token, ExpiresAt: l.ExpiresAt, EndedAt: l.EndedAt})
		}
	}
	m := c.Mark.(mark)
	args := pgx.NamedArgs{"dropped": numbers(dropped), "ended": ended.literal(), "leases": numbers(c.Leases), "memo": c.Memo, "era": m.era, "catching_up": m.catchingUp}
	if args["low"], args["high"] = 0, 0; dropped != nil {
		args["low"], args["high"] = slices.Min(dropped), slices.Max(dropped)
	}
	columnsOf(args, written, []string{"ids", "reaches", "claims", "expiries", "ends"}, []string{"tokens", "owners", "seqs", "memos"},
		func(l *driver.Lease, n []int64, s []string) ([]int64, []string) {
			return append(n, l.ID, l.Reach, l.ClaimedAt, l.ExpiresAt, l.EndedAt), append(s, l.Token, l.Owner, numbers(l.Seqs), l.Memo)
		})
	return t.query(ctx, c, saveCursor, args, nil)
}

// prune also deletes the keys that have no memo, once in each pass over the topic.
const prune = `
	WITH idle AS (DELETE FROM outbox_keys WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM outbox_keys WHERE @after::bigint = 0 AND subscription = @subscription AND memo = '' FOR UPDATE SKIP LOCKED)))
	DELETE FROM outbox_leases WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM outbox_leases l WHERE subscription = @subscription AND reach > 0 AND reach > @after AND reach <= @through AND ended_at <> 0
			AND NOT EXISTS (SELECT FROM unnest(l.seqs) n WHERE (SELECT true FROM outbox_messages WHERE topic = @topic AND seq = n) OFFSET 0)
		ORDER BY reach))`

func (t *tx) Prune(ctx context.Context, c *driver.Cursor, after, through int64) error {
	return t.query(ctx, c, prune, pgx.NamedArgs{"after": after, "through": through}, nil)
}

// Drop also deletes the notes of deletions that only c had yet to read.
func (t *tx) Drop(ctx context.Context, c *driver.Cursor) error {
	// This waits for a first ack that is committing, so that the next statement sees its row.
	if err := t.query(ctx, c, "SELECT FROM outbox_leases WHERE subscription = @subscription AND ended_at = 0 FOR UPDATE", pgx.NamedArgs{}, nil); err != nil {
		return err
	}
	return t.query(ctx, c, `
		WITH waiting AS (DELETE FROM outbox_waiting WHERE subscription = @subscription),
			keys AS (DELETE FROM outbox_keys WHERE subscription = @subscription),
			leases AS (DELETE FROM outbox_leases WHERE subscription = @subscription RETURNING token, ended_at),
			acks AS (DELETE FROM outbox_acks WHERE token = ANY (ARRAY(SELECT token FROM leases WHERE ended_at = 0))),
			notes AS (DELETE FROM outbox_deletions WHERE topic = @topic AND `+readByOthers+`)
		DELETE FROM outbox_cursors WHERE subscription = @subscription`, pgx.NamedArgs{}, nil)
}
