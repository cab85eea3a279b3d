package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/operate/care"
)

// ErrNoRoom means that the database's disk has no room for the copies that a download needs.
var ErrNoRoom = errors.New("the disk is too full")

// signOut works on the schema of every release. A login keeps its row without its
// tokens, since a link for parents ends when its maker has no login at all.
const signOut = `
	DELETE FROM patrolsync_sessions;
	UPDATE patrolsync_credentials SET sealed = x'', revoked = true;`

// dropCodes removes what else was made from a secret or could be used as one. What stays of a
// board's, a link's or a pass's token is its SHA-256, by which a restored server knows it again.
const dropCodes = `
	DELETE FROM patrolsync_pairings;
	UPDATE patrolsync_boards SET invitation = NULL, extras = json_remove(extras, '$.invitation');
	DELETE FROM patrolsync_values WHERE name LIKE 'client-secret:%';`

// Download calls send with a backup of the SQLite file at live that is fit to leave the
// machine: it has no token, not even an encrypted one, and no session or code.
func Download(ctx context.Context, live string, send func(file *os.File, size int64) error) error {
	// Beside the database, since the first copy still has the tokens.
	place := Daily{Dir: filepath.Dir(live)}
	if err := place.deleteUnfinished(time.Now()); err != nil {
		return err
	}
	if place.shortfall(2*place.sizeOf(filepath.Base(live))) > 0 {
		return ErrNoRoom
	}
	work, err := os.MkdirTemp(place.Dir, draftPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	whole, clean := filepath.Join(work, "whole"), filepath.Join(work, "clean")
	if err := copyAfter(ctx, live, whole, nil); err != nil {
		return err
	}
	// A copy has only the rows that are left, and not the free space where the others were.
	if err := copyAfter(ctx, whole, clean, makeFitToLeave); err != nil {
		return err
	}
	file, err := os.Open(clean)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return send(file, info.Size())
}

// makeFitToLeave also records the download in the copy, so that a server restored from it knows when the next is due.
func makeFitToLeave(ctx context.Context, db *sql.DB) error {
	if _, err := db.ExecContext(ctx, signOut+dropCodes); err != nil {
		return fmt.Errorf("take the secrets out of the copy: %w", err)
	}
	caretakers, err := care.New(ctx, db)
	if err != nil {
		return err
	}
	return caretakers.Downloaded(ctx)
}

// copyAfter makes a change, if there is one, to one SQLite file, and then writes a backup of it to another.
func copyAfter(ctx context.Context, from, to string, change func(context.Context, *sql.DB) error) error {
	db, err := operate.OpenExisting(ctx, "sqlite:"+from)
	if err != nil {
		return err
	}
	defer db.Close()
	if change != nil {
		if err := change(ctx, db); err != nil {
			return err
		}
	}
	return Write(ctx, db, to)
}

// AwaitSignIns counts the logins that a backup has without their tokens as having ended just
// now. Call it after a restore: however old the backup is, their leaders then have the
// usual time to sign in again before their links for parents end.
func AwaitSignIns(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, "UPDATE patrolsync_credentials SET used_at = $1 WHERE length(sealed) = 0", time.Now().UnixMicro())
	return err
}
