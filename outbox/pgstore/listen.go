package pgstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/internal/pglisten"
)

// poolerRetry is how long a store that is behind a pooler waits before it tries to listen again.
const poolerRetry = 10 * time.Minute

// listener shares one connection among all the watchers of a store.
type listener struct {
	mu      sync.Mutex
	current *listening
	// pooledUntil is when to try again after notifications did not get through a pooler.
	pooledUntil time.Time
}

// listening is the life of one connection.
type listening struct {
	watchers    int
	stop        context.CancelFunc
	ready, done chan struct{}
	err         error // It is set before done closes.
}

// Watch implements [outbox.Store].
func (s *Store) Watch(ctx context.Context, topic string, wake func()) error {
	defer s.watchers.Add(topic, wake)()
	l := s.join(ctx)
	defer s.leave(l)
	for ready := l.ready; ; ready = nil {
		select {
		case <-ready:
			wake()
		case <-l.done:
			return l.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// join returns the current connection, and opens one if there is none.
func (s *Store) join(ctx context.Context) *listening {
	s.listener.mu.Lock()
	defer s.listener.mu.Unlock()
	if s.listener.current == nil {
		ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
		l := &listening{stop: stop, ready: make(chan struct{}), done: make(chan struct{})}
		s.listener.current = l
		pooledFor := time.Until(s.listener.pooledUntil)
		go func() {
			defer close(l.done)
			l.err = s.listen(ctx, pooledFor, sync.OnceFunc(func() { close(l.ready) }))
			s.listener.mu.Lock()
			defer s.listener.mu.Unlock()
			if errors.Is(l.err, pglisten.ErrPooler) {
				s.listener.pooledUntil = time.Now().Add(poolerRetry)
			}
			if s.listener.current == l {
				s.listener.current = nil
			}
		}()
	}
	s.listener.current.watchers++
	return s.listener.current
}

// leave closes the connection when its last watcher has gone.
func (s *Store) leave(l *listening) {
	s.listener.mu.Lock()
	l.watchers--
	last := l.watchers == 0
	if last && s.listener.current == l {
		s.listener.current = nil
	}
	s.listener.mu.Unlock()
	if last {
		l.stop()
		<-l.done
	}
}

// listen passes notifications to the watchers. Where there can be none, the
// watchers still hear of this process's own messages.
func (s *Store) listen(ctx context.Context, pooledFor time.Duration, ready func()) error {
	if pooledFor > 0 {
		ready()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pooledFor):
		}
	}
	var cfg *pgx.ConnConfig
	err := s.db.guard(ctx, func(ctx context.Context) error {
		return s.db.pool.withConn(ctx, func(conn *pgx.Conn) error {
			cfg = conn.Config()
			return nil
		})
	})
	if errors.Is(err, pglisten.ErrNotPgx) {
		ready()
		<-ctx.Done()
		return ctx.Err()
	}
	if err != nil {
		return err
	}
	err = pglisten.Listen(ctx, cfg, channel, ready, s.watchers.Signal)
	if ctx.Err() == nil {
		s.db.suspect.Store(true) // Whatever befell this connection may have befallen the pool's.
	}
	return err
}
