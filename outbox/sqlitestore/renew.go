package sqlitestore

import (
	"context"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
	"github.com/patrolsync/patrolsync/outbox/internal/hedge"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// Renew cannot write while a handler holds the database's one write lock, or the pool's one connection.
// It then leaves a note beside the database, which every process reads before it takes a lease over.
func (l log) Renew(ctx context.Context, topic, subscription string, id int64, token string, ttl time.Duration) (bool, error) {
	until := l.now().Add(ttl)
	return hedge.Do(ctx, min(ttl/10, time.Second), func(ctx context.Context) (bool, error) {
		select {
		case l.writer <- struct{}{}:
			defer func() { <-l.writer }()
		case <-ctx.Done():
			return false, ctx.Err()
		}
		renewed, err := affected(l.db.ExecContext(ctx, "UPDATE outbox_leases SET expires_at = ?5"+ofLease+" AND token = ?4 AND ended_at = 0",
			topic, subscription, id, token, l.now().UnixMicro()+micros.Of(ttl)))
		return renewed > 0, err
	}, func(context.Context) (bool, error) {
		note := l.notes.of(token)
		time.AfterFunc(ttl+time.Second, func() { note.dropIfOver(l.now()) })
		return true, note.write(until)
	})
}

// Seize passes over a lease that a note has extended, and moves that time into the lease's row.
func (t *tx) Seize(ctx context.Context, c *driver.Cursor, ids []int64, now int64) (seized []int64, err error) {
	leases, err := scanAll(ctx, t, column.Lease, openLeases, c.ID, numbers(ids))
	if err != nil {
		return nil, err
	}
	for _, l := range leases {
		note := t.store.notes.of(l.Token)
		if until := note.until().UnixMicro(); until <= now {
			seized = append(seized, l.ID)
			note.dropIfOver(t.store.now())
		} else if err := t.exec(ctx, changeLease, c.ID, l.ID, until, 0); err != nil {
			return nil, err
		}
	}
	return seized, nil
}

// A note is the path of an empty file, whose time of modification is when a lease ends.
type note string

func (n note) write(until time.Time) error {
	file, err := os.OpenFile(string(n), os.O_CREATE|os.O_WRONLY, 0o600) // To truncate it would reset its time.
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Chtimes(string(n), until, until))
}

// until is the zero time if there is no such note.
func (n note) until() time.Time {
	info, err := os.Stat(string(n))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (n note) dropIfOver(now time.Time) {
	if n.until().Before(now) {
		_ = os.Remove(string(n)) // One that stays does no harm.
	}
}

// notes is how the paths of a database's notes begin.
type notes string

// notesOf takes the path of a database, which is empty for one in memory. It drops the notes that earlier processes left.
func notesOf(database string, now time.Time) notes {
	if database == "" {
		return notes(filepath.Join(os.TempDir(), "outbox-lease-"))
	}
	dir, prefix := filepath.Split(database + "-lease-")
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil && strings.HasPrefix(file.Name(), prefix) && info.Mode().IsRegular() && info.Size() == 0 {
			note(dir + file.Name()).dropIfOver(now)
		}
	}
	return notes(dir + prefix)
}

func (n notes) of(token string) note { return note(string(n) + url.PathEscape(token)) }
