package credentials

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/persist"
)

const pageSize = 100

// Run retries failed saves of refreshed or revoked logins and failed calls of OnNewToken,
// every 5 s until ctx ends and once more then. Without it they are tried again only
// when the user's token is next needed, which may be never while their awards wait.
// It rides out failures of the store, and returns nil.
func (m *Manager) Run(ctx context.Context) error {
	persist.Watch(ctx, func(ctx context.Context) {
		m.mu.Lock()
		unsaved, unannounced := slices.Sorted(maps.Keys(m.unsaved)), slices.Sorted(maps.Keys(m.unannounced))
		refused := maps.Clone(m.refused)
		m.mu.Unlock()
		for _, userID := range slices.Sorted(maps.Keys(refused)) {
			_ = m.revoke(ctx, userID, refused[userID]) // It stays unsaved, and refresh has logged why.
		}
		for _, userID := range unsaved {
			_ = m.saveRotation(ctx, userID) // It stays unsaved, and refresh has logged why.
		}
		for _, userID := range unannounced {
			if ctx.Err() == nil {
				m.announce(ctx, userID)
			}
		}
	})
	return nil
}

// CountActive returns the number of logins that are not revoked.
func (m *Manager) CountActive(ctx context.Context) (int, error) { return m.store.CountActive(ctx) }

// DeleteIdle deletes the records that have gone unused for idle. It spares a
// record that is used meanwhile, and one for which keep, if not nil, returns true.
// It returns how many it deleted, even with an error.
func (m *Manager) DeleteIdle(
	ctx context.Context, idle time.Duration, keep func(ctx context.Context, userID int64) (bool, error),
) (int, error) {
	// The last use may be up to usedAtPrecision later than UsedAt says.
	cutoff := m.now().Add(-idle - usedAtPrecision)
	return m.each(ctx, func(r Record) (bool, error) {
		if r.UsedAt.After(cutoff) {
			return false, nil
		}
		if keep != nil {
			if needed, err := keep(ctx, r.UserID); needed || err != nil {
				return false, err
			}
		}
		return m.store.Delete(ctx, r.UserID, r.Version)
	})
}

// Reencrypt puts every record under the first key, and returns how many it
// changed. It goes on past records that no key opens, and then returns
// [ErrUndecryptable].
//
// To rotate a key with no replica ever meeting one that it lacks: list the new
// key last everywhere, then first everywhere, call Reencrypt, and drop the old.
func (m *Manager) Reencrypt(ctx context.Context) (int, error) {
	var unreadable int
	n, err := m.each(ctx, func(listed Record) (changed bool, err error) {
		_, err = m.update(ctx, listed.UserID, func(r *Record) bool {
			changed = false
			// A login from a backup that was made without tokens has nothing to encrypt.
			if _, err := m.keys[:1].open(*r); err == nil || len(r.Sealed) == 0 {
				return false
			}
			current, err := m.keys.open(*r)
			if err != nil {
				unreadable++
				return false
			}
			r.Sealed, changed = m.keys.seal(r.UserID, current), true
			return true
		})
		if errors.Is(err, ErrNotFound) {
			return false, nil
		}
		return changed, err
	})
	if err == nil && unreadable > 0 {
		err = fmt.Errorf("%w, for %d of the users", ErrUndecryptable, unreadable)
	}
	return n, err
}

// each visits every record, and counts those for which visit returns true.
func (m *Manager) each(ctx context.Context, visit func(Record) (bool, error)) (n int, err error) {
	for record, err := range All(ctx, m.store) {
		var counts bool
		if err == nil {
			counts, err = visit(record)
		}
		if err != nil {
			return n, err
		}
		if counts {
			n++
		}
	}
	return n, nil
}

// All yields every record of a store in order of id, or ends with an error.
func All(ctx context.Context, store Store) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for after := int64(0); ; {
			page, err := store.List(ctx, after, pageSize)
			if err != nil {
				yield(Record{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, record := range page {
				if after = record.UserID; !yield(record, nil) {
					return
				}
			}
		}
	}
}
