package sdk

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/keyed"
	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/kv"
)

const (
	trailKey = "trail"
	// stepInfix joins a SQLite file's name and its step, to name an empty file beside it.
	// With the step in the name, copying an old folder over the new one leaves it in place.
	stepInfix = "-step-"
	// stepTimeout bounds a step that a write to OSM, a request or a stop waits for.
	stepTimeout = 5 * time.Second
	// postgresHome changes with pg_restore, which makes every table anew.
	postgresHome = "SELECT system_identifier || '/' || 'patrolsync_restore'::regclass::oid FROM pg_control_system()"
)

// trail shows a restore that nobody marked, by comparing what the database says of
// itself with what is known outside it. It is safe for concurrent use.
type trail struct {
	db       *sql.DB
	values   kv.Store
	now      func() time.Time
	postgres bool
	// file is the path of a SQLite database, unless that is in memory.
	file string
	// turn lets one look or advance run at a time. Unlike with a mutex, the wait for it ends with its context.
	turn keyed.Mutex[struct{}]
	// step is the highest that this process has seen.
	step int64
}

// position is the stored format.
type position struct {
	// Home identifies the storage, and differs in a copy. It is empty if the system does not tell.
	Home string `json:"home"`
	// Step only rises, so it is behind in a database that has gone back in time.
	Step int64 `json:"step"`
}

// sighting is one look at the trail.
type sighting struct {
	// sign says what shows a restore, and is empty if nothing does.
	sign   string
	stored []byte
	// highest has the present home, and the highest step that is known anywhere.
	highest position
}

func newTrail(ctx context.Context, db *sql.DB, values kv.Store, now func() time.Time) (*trail, error) {
	dialect, err := sqldb.DialectOf(ctx, db)
	t := &trail{db: db, values: values, now: now, postgres: dialect == migrate.Postgres}
	if err == nil && !t.postgres {
		err = db.QueryRowContext(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&t.file)
	}
	return t, err
}

// look reads the steps outside the database first. Each is recorded only after the
// database has it, so another process that advances meanwhile gives no false sign.
func (t *trail) look(ctx context.Context) (s sighting, err error) {
	unlock, err := t.turn.Lock(ctx, struct{}{})
	if err != nil {
		return s, err
	}
	defer unlock()
	outside := t.step
	for _, step := range t.stepFiles() {
		outside = max(outside, step)
	}
	if t.postgres {
		err = t.db.QueryRowContext(ctx, postgresHome).Scan(&s.highest.Home)
	} else if t.file != "" {
		s.highest.Home = birthOf(t.file)
	}
	if err == nil {
		s.stored, err = t.values.Get(ctx, trailKey)
	}
	var stored position
	if err == nil && s.stored != nil {
		err = json.Unmarshal(s.stored, &stored)
	}
	if err != nil {
		return s, err
	}
	switch {
	case stored.Step < outside:
		s.sign = "it is older than it was before"
	case stored.Home != s.highest.Home && stored.Home != "" && s.highest.Home != "":
		s.sign = "it is a copy of the one that was in use"
	default:
		t.step = stored.Step
	}
	s.highest.Step = max(stored.Step, outside)
	return s, nil
}

// advance takes a step from what was seen, unless another process has since.
func (t *trail) advance(ctx context.Context, seen sighting) error {
	unlock, err := t.turn.Lock(ctx, struct{}{})
	if err != nil {
		return err
	}
	defer unlock()
	// Following the clock puts the step ahead of those that other replicas remember.
	next := position{Home: seen.highest.Home, Step: max(seen.highest.Step+1, t.now().UnixMicro())}
	value, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if swapped, err := t.values.CompareAndSwap(ctx, trailKey, seen.stored, value, 0); !swapped || err != nil {
		return err
	}
	if t.step = next.Step; t.file == "" {
		return nil
	}
	if err := os.WriteFile(t.file+stepInfix+strconv.FormatInt(next.Step, 10), nil, 0o600); err != nil {
		return err
	}
	for path, step := range t.stepFiles() {
		if step < next.Step {
			if removeErr := os.Remove(path); !errors.Is(removeErr, os.ErrNotExist) {
				err = errors.Join(err, removeErr)
			}
		}
	}
	return err
}

// outdateCopies leaves a SQLite file's trail ahead of every copy that has been taken so far.
func (t *trail) outdateCopies(ctx context.Context) {
	if t.file == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if seen, err := t.look(ctx); err == nil && seen.sign == "" {
		_ = t.advance(ctx, seen) // The step before it then stands, and a server's regular check logs a lasting failure.
	}
}

// stepFiles returns the steps that are recorded beside a SQLite file, by path.
func (t *trail) stepFiles() map[string]int64 {
	if t.file == "" {
		return nil
	}
	steps := map[string]int64{}
	dir, name := filepath.Split(t.file)
	entries, _ := os.ReadDir(dir) // A folder that cannot be listed gives no sign.
	for _, entry := range entries {
		if digits, ours := strings.CutPrefix(entry.Name(), name+stepInfix); ours {
			if step, err := strconv.ParseInt(digits, 10, 64); err == nil {
				steps[dir+entry.Name()] = step
			}
		}
	}
	return steps
}
