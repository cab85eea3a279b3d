package sqlstore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"fmt"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/internal/kvlock"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

// chunk is the most rows that one statement promotes, parks, revives or deletes.
const chunk = 1000

//go:embed migrations
var migrations embed.FS

var schema = sqldb.Schema{Name: "outbox", Files: migrations}

// Open connects to postgres://…, postgresql://… or sqlite:<path>, with settings
// that suit an outbox. A SQLite pool has one connection, so code that holds a
// transaction or open rows must not use the pool until it lets go of them.
//
// A pool opened in another way works too. On SQLite it needs a busy timeout.
func Open(ctx context.Context, url string) (*sql.DB, error) { return sqldb.Open(ctx, url) }

// Migrate creates or updates the tables of the store and the locker. Several
// processes may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error {
	if err := schema.Migrate(ctx, db); err != nil {
		return err
	}
	return sqlkv.Schema.Migrate(ctx, db)
}

// PostgresSchema returns the SQL that [Migrate] runs on an empty Postgres
// database, for other migration tools. Migrate accepts the result as its own.
func PostgresSchema() string { return script(true) }

// SQLiteSchema is [PostgresSchema] for SQLite.
func SQLiteSchema() string { return script(false) }

func script(postgres bool) (all string) {
	for _, s := range []sqldb.Schema{schema, sqlkv.Schema} {
		part, err := s.Script(postgres)
		if err != nil {
			panic(err) // The files are embedded.
		}
		all += part
	}
	return all
}

// NewLocker returns a locker that every process on the database shares. The
// database needs [Migrate].
func NewLocker(ctx context.Context, db *sql.DB) (outbox.Locker, error) {
	values, err := sqlkv.New(ctx, db)
	if err != nil {
		return nil, err
	}
	return kvlock.New(values), nil
}

// Store is an [outbox.Store], an [outbox.Enqueuer] and an [outbox.Admin]. It is
// safe for concurrent use, and needs no closing beyond that of its pool.
type Store struct {
	db       *bun.DB
	engine   engine
	dialect  dialect
	watchers backend.Watchers
}

var (
	_ outbox.Store    = (*Store)(nil)
	_ outbox.Enqueuer = (*Store)(nil)
	_ outbox.Admin    = (*Store)(nil)
)

// engine is the hot paths, which are written for each database. They use
// prepared statements rather than bun, which would write payloads into the SQL.
type engine interface {
	// insert uses a transaction of its own if tx is nil. It returns the ids that
	// were taken, of which there can be none if fresh is set.
	insert(ctx context.Context, tx any, messages []outbox.Message, fresh bool) (repeated []string, err error)
	// claim reports again if it claimed nothing but has more to look through.
	claim(ctx context.Context, req outbox.ClaimRequest, token string) (claim outbox.Claim, again bool, err error)
	renew(ctx context.Context, token string, ttl time.Duration) (held bool, err error)
	finish(ctx context.Context, lease outbox.Lease, result result) (held bool, err error)
	expire(ctx context.Context, topic string, age time.Duration) (int, error)
	// exec runs one of the operator's statements and counts the rows that it changed.
	exec(ctx context.Context, query string) (int, error)
	// query runs one of the operator's queries along the index that gives its order.
	query(ctx context.Context, query string, scan func(*sql.Rows) error) error
	// listen calls wake for other processes' messages, as Watch describes.
	listen(ctx context.Context, topic string, wake func()) error
	// notify wakes other processes.
	notify(ctx context.Context, topic string)
}

// New returns a store on a database that has been through [Migrate].
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	wrapped, err := sqldb.Wrap(ctx, db)
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, "SELECT 1 FROM outbox_messages WHERE 1 = 0"); err != nil {
		return nil, fmt.Errorf("read the outbox's table, which Migrate creates: %w", err)
	}
	s := &Store{db: wrapped}
	if sqldb.IsPostgres(wrapped) {
		s.dialect = postgresDialect
		s.engine, err = newPostgres(ctx, db)
	} else {
		s.dialect = sqliteDialect
		s.engine, err = newSQLite(ctx, db)
	}
	if err != nil {
		return nil, fmt.Errorf("open the outbox: %w", err)
	}
	return s, nil
}

// Claim implements [outbox.Store].
func (s *Store) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	if err := backend.CheckClaim(req); err != nil {
		return outbox.Claim{}, err
	}
	for {
		token := rand.Text()
		claim, again, err := s.engine.claim(ctx, req, token)
		if err == nil && len(claim.Lease.Entries) > 0 {
			claim.Lease.Topic, claim.Lease.Token = req.Topic, token
			err = s.fetchLarge(ctx, claim.Lease)
		}
		if err != nil {
			return outbox.Claim{}, fmt.Errorf("claim from %s: %w", req.Topic, err)
		}
		if !again {
			return claim, nil
		}
	}
}

// fetchLarge fills in the contents that a claim left out.
func (s *Store) fetchLarge(ctx context.Context, lease outbox.Lease) error {
	var ids []string
	for _, e := range lease.Entries {
		if e.Payload == nil {
			ids = append(ids, e.ID)
		}
	}
	found, err := s.Lookup(ctx, lease.Topic, ids...)
	if err != nil {
		return err
	}
	if len(found) < len(ids) {
		return outbox.ErrLeaseLost
	}
	for i, e := range lease.Entries {
		if e.Payload == nil {
			lease.Entries[i].Message = found[e.ID].Message
		}
	}
	return nil
}

// Renew implements [outbox.Store].
func (s *Store) Renew(ctx context.Context, lease outbox.Lease, ttl time.Duration) error {
	return fenced(s.engine.renew(ctx, lease.Token, ttl))
}

// Finish implements [outbox.Store].
func (s *Store) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	if err := backend.CheckOutcomes(lease, outcomes); err != nil {
		return err
	}
	return fenced(s.engine.finish(ctx, lease, summarize(lease, outcomes)))
}

func fenced(held bool, err error) error {
	if err == nil && !held {
		return outbox.ErrLeaseLost
	}
	return err
}

// Watch implements [outbox.Store].
func (s *Store) Watch(ctx context.Context, topic string, wake func()) error {
	defer s.watchers.Add(topic, wake)()
	return s.engine.listen(ctx, topic, wake)
}
