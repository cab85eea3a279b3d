// Package bus tells every replica what has changed. An event names a thing and
// carries none of its state, so a repeated one does no harm, and a replica that
// may have missed some reads the database again.
//
// Replicas talk by Postgres's NOTIFY, with Redis too: push then outlasts an
// outage of Redis. On SQLite there is one process and nothing to send.
package bus

import (
	"context"
	"crypto/rand"
	"database/sql"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// GameTeams is the id of the section that holds a leader's own teams.
const GameTeams = 0

// Scope is one set of patrols: a section of OSM, or one leader's game teams.
type Scope struct {
	SectionID int64 `json:"section,omitempty"`
	// OwnerID is set for game teams alone.
	OwnerID int64 `json:"owner,omitempty"`
}

// ScopeOf returns what a leader means by a section's id.
func ScopeOf(userID, sectionID int64) Scope {
	if sectionID == GameTeams {
		return Scope{OwnerID: userID}
	}
	return Scope{SectionID: sectionID}
}

// Kind says what has changed.
type Kind string

// The kinds of event.
const (
	// Scores is a change of the scores, history or settings of Scope.
	Scores Kind = "scores"
	// BoardList is a change in the list of boards that the leaders of Scope see.
	BoardList Kind = "boards"
	// Board is a change of the board BoardID, or its end.
	Board Kind = "board"
	// Session is a sign-in or a sign-out by UserID.
	Session Kind = "session"
	// Missed means that anything may have changed while this replica could not hear.
	Missed Kind = "missed"
)

// Event is one change.
type Event struct {
	Kind Kind `json:"kind"`
	Scope
	BoardID string `json:"board,omitempty"`
	UserID  int64  `json:"user,omitempty"`
}

// Bus is safe for concurrent use, but for Subscribe.
type Bus struct {
	db          *bun.DB
	log         *slog.Logger
	failures    prometheus.Counter
	subscribers []func(Event)

	// replica is new at each start, and channel is empty on SQLite.
	replica, channel string

	mu     sync.Mutex
	unsent map[Event]struct{}
	wake   chan struct{}
}

// New returns a bus, which reaches other replicas only while Run runs.
func New(ctx context.Context, pool *sql.DB, registry prometheus.Registerer, log *slog.Logger) (*Bus, error) {
	db, err := sqldb.Wrap(ctx, pool)
	if err != nil {
		return nil, err
	}
	b := &Bus{
		db: db, log: log.With("component", "bus"), replica: rand.Text(), unsent: map[Event]struct{}{}, wake: make(chan struct{}, 1),
		failures: promauto.With(registry).NewCounter(prometheus.CounterOpts{
			Name: "push_bus_errors_total", Help: "Failures to send events to other replicas, or to listen for theirs.",
		}),
	}
	if sqldb.IsPostgres(db) {
		// A channel spans the database, which installations in other schemas may share.
		err = db.QueryRowContext(ctx, "SELECT 'patrolsync_' || md5(current_schema())").Scan(&b.channel)
	}
	return b, err
}

// Replica identifies this run of this process.
func (b *Bus) Replica() string { return b.replica }

// Subscribe has every event passed to handle, which must not block. Call it before the server starts.
func (b *Bus) Subscribe(handle func(Event)) { b.subscribers = append(b.subscribers, handle) }

// Publish announces a change that has been committed. This replica's
// subscribers have heard when it returns; it does not wait for the others.
func (b *Bus) Publish(e Event) {
	b.deliver(e)
	if b.channel != "" {
		b.queue(e)
	}
}

func (b *Bus) deliver(e Event) {
	for _, handle := range b.subscribers {
		handle(e)
	}
}
