package push

import (
	"context"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
)

// watchEvery bounds how long a server on SQLite takes to notice a command such as `patrolsync forget`.
const watchEvery = time.Second

// watchFile delivers Missed after another process has written to the database, until ctx
// ends. SQLite's data_version moves only for the commits of other connections, and the server has one.
func (b *Bus) watchFile(ctx context.Context) {
	for last := int64(0); ; {
		var version int64
		// A cancelled query would cost the server its connection. One that fails is asked again in a moment.
		if b.db.QueryRowContext(context.WithoutCancel(ctx), "PRAGMA data_version").Scan(&version) == nil {
			if last != 0 && version != last {
				b.deliver(Event{Kind: Missed})
			}
			last = version
		}
		if backoff.Sleep(ctx, watchEvery) != nil {
			return
		}
	}
}
