package doctor

import (
	"context"
	"database/sql"
	"errors"
	"os"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
)

// noClient stands in for OSM, which NeedsSignIn never calls.
type noClient struct{ osmclient.Client }

// logins counts the stored logins by what opens them.
type logins struct{ first, old, none, revoked int }

func (d *doctor) checkKeys(ctx context.Context, db *sql.DB, store credentials.Store) error {
	keys, err := d.cfg.Keys()
	if errors.Is(err, os.ErrNotExist) {
		return d.reportMissingKey(ctx, store)
	}
	if err != nil {
		return err
	}
	admission, err := d.storedAdmission(ctx, db)
	if err != nil {
		return err
	}
	n, err := countLogins(ctx, store, keys, admission.RemovedUsers)
	if err != nil {
		return err
	}
	if n.revoked > 0 {
		d.warn("logins", "%d revoked by OSM or ended by a restore: those leaders must sign in again", n.revoked)
	}
	if n.none > 0 {
		d.fail("keys", "logins that no key opens: %d. List the missing key, or have those leaders sign in again", n.none)
	}
	switch {
	case n.old > 0:
		d.warn("keys", "logins that still need an old key: %d. A restart puts them under the first", n.old)
	case n.none > 0:
	case len(keys) > 1:
		d.ok("keys", "the first key opens every login (%d), so the others are not needed", n.first)
	default:
		d.ok("keys", "the key opens every login (%d)", n.first)
	}
	return nil
}

// reportMissingKey warns only if a login needs the key. A first start that failed leaves a database and no key.
func (d *doctor) reportMissingKey(ctx context.Context, store credentials.Store) error {
	for _, err := range credentials.All(ctx, store) {
		d.warn("keys", "%s is missing: put it back before serve makes a new one, or every leader must sign in again", d.cfg.KeyFile)
		return err
	}
	d.ok("keys", "no login is stored, and serve will make %s", d.cfg.KeyFile)
	return nil
}

// countLogins leaves out the ended logins of removed leaders, who cannot sign in again.
func countLogins(ctx context.Context, store credentials.Store, keys [][]byte, removed map[int64]string) (n logins, err error) {
	withFirst, firstErr := credentials.New(credentials.Config{Store: store, OSM: noClient{}, Keys: keys[:1]})
	withAll, allErr := credentials.New(credentials.Config{Store: store, OSM: noClient{}, Keys: keys})
	if err := errors.Join(firstErr, allErr); err != nil {
		return n, err
	}
	for record, err := range credentials.All(ctx, store) {
		if err != nil {
			return n, err
		}
		firstFails, firstErr := withFirst.NeedsSignIn(ctx, record.UserID)
		allFail, allErr := withAll.NeedsSignIn(ctx, record.UserID)
		_, isRemoved := removed[record.UserID]
		switch err := errors.Join(firstErr, allErr); {
		case err != nil:
			return n, err
		case isRemoved && allFail:
		case record.Revoked:
			n.revoked++
		case allFail:
			n.none++
		case firstFails:
			n.old++
		default:
			n.first++
		}
	}
	return n, nil
}
