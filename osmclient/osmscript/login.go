package osmscript

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox/kv"
)

// loginStore is a credentials.Store with room for one record. Whoever signs in
// takes the place of the user before.
type loginStore struct {
	store kv.Store
	key   string
}

// load returns the record and its stored form, or the zero record if there is none.
func (s loginStore) load(ctx context.Context) (record credentials.Record, stored []byte, err error) {
	if stored, err = s.store.Get(ctx, s.key); err != nil || stored == nil {
		return record, nil, err
	}
	if json.Unmarshal(stored, &record) != nil {
		return credentials.Record{}, stored, nil // A new sign-in replaces it.
	}
	return record, stored, nil
}

func (s loginStore) Get(ctx context.Context, userID int64) (credentials.Record, error) {
	record, _, err := s.load(ctx)
	if err == nil && (record.Version == 0 || record.UserID != userID) {
		return credentials.Record{}, credentials.ErrNotFound
	}
	return record, err
}

func (s loginStore) Put(ctx context.Context, record credentials.Record, oldVersion int64) (bool, error) {
	old, stored, err := s.load(ctx)
	if old.UserID != record.UserID {
		old.Version = 0
	}
	if err != nil || old.Version != oldVersion {
		return false, err
	}
	next, err := json.Marshal(record)
	if err != nil {
		return false, err
	}
	return s.store.CompareAndSwap(ctx, s.key, stored, next, 0)
}

// The other methods serve a server's upkeep of many users, which a Session never does.
var errOneLogin = fmt.Errorf("osmscript: a script has one login: %w", errors.ErrUnsupported)

func (loginStore) Delete(context.Context, int64, int64) (bool, error) { return false, errOneLogin }

func (loginStore) List(context.Context, int64, int) ([]credentials.Record, error) {
	return nil, errOneLogin
}

func (loginStore) CountActive(context.Context) (int, error) { return 0, errOneLogin }
