package pgstore

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/internal/pglisten"
)

// listener shares one connection among all the watchers of a store.
type listener struct {
	mu      sync.Mutex
	current *listening
	pglisten.Listener
}

// listening is the life of one connection.
type listening struct {
	watchers    int
	stop        context.CancelFunc
	ready, done chan struct{}
	err         error // It is set before done closes.
}

func (s *Store) watch(ctx context.Context, topic string, wake func()) error {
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
		go func() {
			defer close(l.done)
			l.err = s.listen(ctx, sync.OnceFunc(func() { close(l.ready) }))
			s.listener.mu.Lock()
			defer s.listener.mu.Unlock()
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
func (s *Store) listen(ctx context.Context, ready func()) error {
	withConn := func(ctx context.Context, f func(*pgx.Conn) error) error {
		return s.db.guard(ctx, func(ctx context.Context) error { return s.db.pool.withConn(ctx, f) })
	}
	err := s.listener.Listen(ctx, withConn, channel, ready, s.watchers.Signal)
	s.db.failover.Note(err, ctx.Err() == nil) // Whatever befell this connection may have befallen the pool's.
	return err
}
