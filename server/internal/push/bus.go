package push

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Kind says what has changed.
type Kind string

// The kinds of event.
const (
	// ScoresChanged is a change of the scores, history or settings of Scope.
	ScoresChanged Kind = "scores"
	// BoardListChanged is a change in the list of boards that the leaders of Scope see.
	BoardListChanged Kind = "boards"
	// BoardChanged is a change of the board BoardID, or its end.
	BoardChanged Kind = "board"
	// SessionChanged is a sign-in or a sign-out by UserID.
	SessionChanged Kind = "session"
	// Missed means that anything may have changed while this replica could not hear, or by an operator's command.
	Missed Kind = "missed"
)

// Event is one change.
type Event struct {
	Kind Kind `json:"kind"`
	scores.Scope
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

// NewBus returns a bus, which reaches other replicas only while Run runs.
func NewBus(ctx context.Context, db *bun.DB, registry prometheus.Registerer, log *slog.Logger) (_ *Bus, err error) {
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
