package pgstore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"golang.org/x/sync/semaphore"

	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// Config says where the outbox is. Its zero value works.
type Config struct {
	// Schema is the Postgres schema that holds the outbox, which then need not be
	// on the search path. It is taken as written, so its case counts. By default
	// the search path decides.
	Schema string
}

// Store keeps an outbox in Postgres. It is safe for concurrent use, and needs no
// closing beyond that of its pool.
type Store struct {
	*driver.Store
	db *database
	// table is the name by which producers insert.
	table      string
	middleware driver.Middleware
	watchers   driver.Watchers
	notifier   notifier
	listener   listener
	// txSlots is sized at its first use, since a program may limit a *sql.DB after it has made the store.
	txSlots func() *semaphore.Weighted
	// skew is added to the database's clock, in microseconds. Only tests set it.
	skew atomic.Int64
}

var _ outbox.Enqueuer = (*Store)(nil)

// describe finds the outbox's schema, and what about the session the store must work around.
const describe = `
	SELECT n.nspname::text, has_schema_privilege(n.oid, 'USAGE'),
		current_setting('transaction_isolation') <> 'read committed',
		current_setting('server_encoding') <> 'SQL_ASCII'
			AND (current_setting('server_encoding'), current_setting('client_encoding')) <> ('UTF8', 'UTF8')
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relname = 'outbox_messages' AND CASE WHEN $1::text = '' THEN pg_table_is_visible(c.oid) ELSE n.nspname = $1::text END`

// New returns a store on a database that has been through [Migrate], or that has
// the SQL from [Script]. Its error is [ErrNewerSchema] if a later release has migrated it.
func New[P Pool](ctx context.Context, pool P, cfg Config) (*Store, error) {
	if err := migrate.CheckNamespace(cfg.Schema); err != nil {
		return nil, err
	}
	d, err := openDatabase(ctx, pool)
	if err != nil {
		return nil, fmt.Errorf("open the outbox: %w", err)
	}
	var usable bool
	err = d.query(ctx, describe, []any{cfg.Schema}, scanInto(&d.schema, &usable, &d.isolated, &d.recode))
	switch {
	case err != nil:
		return nil, fmt.Errorf("open the outbox: %w", err)
	case d.schema == "":
		return nil, d.missing(ctx, cfg.Schema)
	case !usable:
		return nil, fmt.Errorf("open the outbox: this role lacks USAGE on the schema %q", d.schema)
	}
	if err := d.checkVersion(ctx); err != nil {
		return nil, fmt.Errorf("open the outbox: %w", err)
	}

	s := &Store{db: d, table: "outbox_messages"}
	s.txSlots = sync.OnceValue(func() *semaphore.Weighted { return txSlots(d.pool) })
	if cfg.Schema != "" {
		s.table = d.qualify(s.table)
	}
	s.Store, s.notifier.db = driver.New(log{s}), d
	return s, nil
}

func (d *database) missing(ctx context.Context, schema string) error {
	where := "on the search path"
	if schema != "" {
		where = fmt.Sprintf("in the schema %q", schema)
	}
	if others, _ := d.otherOutboxes(ctx); len(others) > 0 {
		where += fmt.Sprintf(", though there is one in %q", others)
	}
	return fmt.Errorf("the outbox's table, which Migrate creates, is not %s", where)
}

// Use adds middleware that sees every enqueue, in any transaction or none.
func (s *Store) Use(middleware ...outbox.EnqueueMiddleware) { s.middleware.Use(middleware...) }

// OtherOutboxes returns the other schemas of the database that hold an outbox.
// Messages there are not this store's, which a program may want to warn of.
func (s *Store) OtherOutboxes(ctx context.Context) ([]string, error) { return s.db.otherOutboxes(ctx) }

func (d *database) otherOutboxes(ctx context.Context) (schemas []string, err error) {
	err = d.query(ctx, `SELECT schemaname::text FROM pg_tables WHERE tablename = 'outbox_messages' AND schemaname <> $1::text ORDER BY 1`,
		[]any{d.schema}, appendTo(&schemas))
	return schemas, err
}

// Finish implements [outbox.Store]. If the database's encoding cannot hold a handler's error,
// what is not ASCII in it is stored as "?", so that the batch can end.
func (s *Store) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	const untranslatableCharacter = "22P05"
	if s.db.recode && hasState(s.db.query(ctx, "SELECT $1::text IS NULL", []any{asJSON(outcomes)}, nil), untranslatableCharacter) {
		outcomes = slices.Clone(outcomes)
		for i := range outcomes {
			o := &outcomes[i]
			o.Error, o.Code, o.Reason = strings.Map(toASCII, o.Error), strings.Map(toASCII, o.Code), strings.Map(toASCII, o.Reason)
		}
	}
	return s.Store.Finish(ctx, lease, outcomes)
}

func toASCII(r rune) rune {
	if r > unicode.MaxASCII {
		return '?'
	}
	return r
}

// VacuumHorizon is how far vacuum is held back. Claims do not slow down for it, but the tables grow.
type VacuumHorizon struct {
	// Transactions is how many have begun since the oldest snapshot that a session,
	// a standby, a prepared transaction or a replication slot still needs.
	Transactions int64
	// Age is how long the oldest such session or prepared transaction has been open.
	// Postgres shows other roles' sessions only to a member of pg_read_all_stats.
	Age time.Duration
}

// VacuumHorizon reports how far vacuum is held back in the store's database.
func (s *Store) VacuumHorizon(ctx context.Context) (v VacuumHorizon, err error) {
	var age int64
	err = s.db.query(ctx, `
		SELECT coalesce(max(behind), 0)::bigint, (extract(epoch FROM statement_timestamp() - min(since)) * 1000000)::bigint FROM (
			SELECT greatest(age(backend_xmin), age(backend_xid)), xact_start FROM pg_stat_activity
			WHERE (datname = current_database() OR datname IS NULL) AND pid <> pg_backend_pid()
			  AND backend_type IS DISTINCT FROM 'autovacuum worker'
			UNION ALL SELECT age(transaction), prepared FROM pg_prepared_xacts WHERE database = current_database()
			UNION ALL SELECT age(xmin), NULL FROM pg_replication_slots
		) AS holders (behind, since) WHERE behind IS NOT NULL`, nil, scanInto(column.Nullable(&v.Transactions, &age)...))
	v.Age = micros.Duration(age)
	return v, err
}
