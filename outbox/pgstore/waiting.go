package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

const (
	// isOpen repeats the condition of two partial indexes.
	isOpen       = "status IN ('pending', 'held', 'dlq')"
	leaseColumns = "l.id, token, owner, seqs::text, reach, claimed_at, expires_at, ended_at, l.memo"
)

func (t *tx) rows(ctx context.Context, c *driver.Cursor, from string, args pgx.NamedArgs) (rows []driver.Row, err error) {
	var r driver.Row
	targets := column.Row(&r)
	err = t.query(ctx, c, "SELECT "+column.RowColumns+" FROM "+from, args, func(found row) error {
		err := found.Scan(targets...)
		rows = append(rows, r)
		return err
	})
	return rows, err
}

func (t *tx) Rows(ctx context.Context, c *driver.Cursor, seqs []int64) ([]driver.Row, error) {
	return t.rows(ctx, c, "unnest(@seqs::bigint[]) n, LATERAL (SELECT * FROM outbox_waiting WHERE subscription = @subscription AND seq = n OFFSET 0) w",
		pgx.NamedArgs{"seqs": numbers(seqs)})
}

func (t *tx) Timers(ctx context.Context, c *driver.Cursor, from driver.Place, until int64, limit int) ([]driver.Row, error) {
	return t.rows(ctx, c, `outbox_waiting WHERE subscription = @subscription AND wake <> 0 AND (wake, seq) >= (@major, @minor) AND wake <= @until
		ORDER BY wake, seq LIMIT @limit`,
		pgx.NamedArgs{"major": from.Major, "minor": from.Minor, "until": until, "limit": limit})
}

const lines = `
	SELECT n, ` + column.RowColumns + `
	FROM unnest(@keys::text[], @lines::integer[], @majors::bigint[], @minors::bigint[], @limits::integer[])
		WITH ORDINALITY AS stretch (key, of, major, minor, most, n),
	LATERAL (
		(SELECT * FROM outbox_waiting WHERE of = 0 AND subscription = @subscription AND partition_key = key AND partition_key <> '' AND ` + isOpen + `
			AND seq >= minor ORDER BY seq NULLS FIRST LIMIT most)
		UNION ALL
		(SELECT * FROM outbox_waiting WHERE of <> 0 AND subscription = @subscription AND partition_key = coalesce(key, '') AND line = of AND line <> 0
			AND (rank, seq) >= (major, minor) ORDER BY rank, seq LIMIT most)) w`

func (t *tx) Lines(ctx context.Context, c *driver.Cursor, stretches []driver.Stretch) ([][]driver.Row, error) {
	var keys, of, majors, minors, limits array
	for _, s := range stretches {
		keys.add(s.Key)
		of.addNumber(int64(s.Line))
		majors.addNumber(s.From.Major)
		minors.addNumber(s.From.Minor)
		limits.addNumber(int64(s.Limit))
	}
	var (
		found   = make([][]driver.Row, len(stretches))
		n       int
		r       driver.Row
		targets = append([]any{&n}, column.Row(&r)...)
	)
	args := pgx.NamedArgs{"keys": keys.literal(), "lines": of.literal(), "majors": majors.literal(), "minors": minors.literal(), "limits": limits.literal()}
	return found, t.query(ctx, c, lines, args, func(from row) error {
		if err := from.Scan(targets...); err != nil {
			return err
		}
		found[n-1] = append(found[n-1], r)
		return nil
	})
}

func (t *tx) keys(ctx context.Context, c *driver.Cursor, from string, args pgx.NamedArgs) (keys []driver.Key, err error) {
	err = t.query(ctx, c, "SELECT name, rank, turn, memo FROM "+from, args, func(r row) error {
		var k driver.Key
		err := r.Scan(&k.Name, &k.Queued.Major, &k.Queued.Minor, &k.Memo)
		keys = append(keys, k)
		return err
	})
	return keys, err
}

// latestKeys gives the live row of each of @names.
const latestKeys = `unnest(@names::text[]) AS wanted (key), LATERAL (
	SELECT ctid AS address, * FROM outbox_keys WHERE subscription = @subscription AND name = key ORDER BY revision DESC LIMIT 1) k`

func (t *tx) Keys(ctx context.Context, c *driver.Cursor, names []string) ([]driver.Key, error) {
	return t.keys(ctx, c, latestKeys+" WHERE memo <> ''", pgx.NamedArgs{"names": arrayOf(names)})
}

func (t *tx) Queue(ctx context.Context, c *driver.Cursor, from driver.Place, last int64, limit int) ([]driver.Key, error) {
	return t.keys(ctx, c, `outbox_keys WHERE subscription = @subscription AND turn <> 0 AND (rank, turn) >= (@major, @minor) AND rank <= @last
		ORDER BY rank, turn LIMIT @limit`, pgx.NamedArgs{"major": from.Major, "minor": from.Minor, "last": last, "limit": limit})
}

const leases = `
	SELECT ` + leaseColumns + ` FROM (
		SELECT DISTINCT (SELECT reach FROM outbox_leases WHERE subscription = @subscription AND reach > 0 AND reach >= n ORDER BY reach LIMIT 1)
		FROM unnest(@seqs::bigint[]) n) AS least (found),
	LATERAL (SELECT * FROM outbox_leases WHERE subscription = @subscription AND reach > 0 AND reach BETWEEN found AND found ORDER BY reach) l`

func (t *tx) Leases(ctx context.Context, c *driver.Cursor, seqs []int64) (found []driver.Lease, err error) {
	err = t.query(ctx, c, leases, pgx.NamedArgs{"seqs": numbers(seqs)}, func(r row) error {
		found = append(found, driver.Lease{})
		return r.Scan(column.Lease(&found[len(found)-1])...)
	})
	return found, err
}

// Seize passes over a lease whose handler is committing, which may take long.
func (t *tx) Seize(ctx context.Context, c *driver.Cursor, ids []int64, now int64) (seized []int64, err error) {
	err = t.query(ctx, c, `
		SELECT id FROM unnest(@ids::bigint[]) n, LATERAL (
			SELECT id, token FROM outbox_leases WHERE subscription = @subscription AND id = n AND expires_at <= @now FOR UPDATE SKIP LOCKED) l
		WHERE (SELECT true FROM outbox_acks WHERE token = l.token COLLATE "C") IS NULL
			OR (SELECT true FROM outbox_acks WHERE token = l.token COLLATE "C" FOR UPDATE SKIP LOCKED)`,
		pgx.NamedArgs{"ids": numbers(ids), "now": now}, appendTo(&seized))
	return seized, err
}
