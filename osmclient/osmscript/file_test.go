package osmscript

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/kv/kvtest"
)

func TestTheFileIsAStore(t *testing.T) {
	t.Parallel()
	kvtest.TestStore(t, func(t *testing.T) kv.Store {
		return &file{path: filepath.Join(t.TempDir(), "login.json"), prefix: "app:", now: time.Now}
	})
}
