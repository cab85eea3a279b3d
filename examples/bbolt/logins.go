package main

import (
	"context"
	"encoding/json"
	"errors"
	"math"

	"go.etcd.io/bbolt"

	"github.com/patrolsync/patrolsync/credentials"
)

var loginsBucket = []byte("logins")

// Logins is a credentials.Store. Each record is stored whole, as JSON, so that a
// field which a later release adds is kept too.
type Logins struct{ db *bbolt.DB }

var _ credentials.Store = Logins{}

func readRecord(b *bbolt.Bucket, userID int64) (record credentials.Record, err error) {
	stored := b.Get(bigEndian(userID))
	if stored == nil {
		return record, credentials.ErrNotFound
	}
	err = json.Unmarshal(stored, &record)
	return record, err
}

// Get implements credentials.Store.
func (l Logins) Get(ctx context.Context, userID int64) (record credentials.Record, err error) {
	err = transact(ctx, l.db.View, loginsBucket, func(b *bbolt.Bucket) error {
		record, err = readRecord(b, userID)
		return err
	})
	return record, err
}

// Put implements credentials.Store. bbolt syncs the file before a commit returns.
func (l Logins) Put(ctx context.Context, record credentials.Record, oldVersion int64) (bool, error) {
	stored, err := json.Marshal(record)
	if err != nil {
		return false, err
	}
	return l.ifVersion(ctx, record.UserID, oldVersion, func(b *bbolt.Bucket) error { return b.Put(bigEndian(record.UserID), stored) })
}

// Delete implements credentials.Store.
func (l Logins) Delete(ctx context.Context, userID, version int64) (bool, error) {
	if version == 0 {
		return false, nil // No record has it.
	}
	return l.ifVersion(ctx, userID, version, func(b *bbolt.Bucket) error { return b.Delete(bigEndian(userID)) })
}

// ifVersion makes a change if the user's record has the version, which is 0 for no record.
func (l Logins) ifVersion(ctx context.Context, userID, version int64, change func(*bbolt.Bucket) error) (changed bool, err error) {
	err = transact(ctx, l.db.Update, loginsBucket, func(b *bbolt.Bucket) error {
		record, err := readRecord(b, userID)
		if err != nil && !errors.Is(err, credentials.ErrNotFound) {
			return err
		}
		if changed = record.Version == version; !changed {
			return nil
		}
		return change(b)
	})
	return changed && err == nil, err
}

// List implements credentials.Store.
func (l Logins) List(ctx context.Context, afterUserID int64, limit int) (page []credentials.Record, err error) {
	err = transact(ctx, l.db.View, loginsBucket, func(b *bbolt.Bucket) error {
		c := b.Cursor()
		for key, stored := c.Seek(bigEndian(afterUserID + 1)); key != nil && len(page) < limit; key, stored = c.Next() {
			var record credentials.Record
			if err := json.Unmarshal(stored, &record); err != nil {
				return err
			}
			page = append(page, record)
		}
		return nil
	})
	return page, err
}

// CountActive implements credentials.Store.
func (l Logins) CountActive(ctx context.Context) (active int, err error) {
	records, err := l.List(ctx, 0, math.MaxInt)
	for _, record := range records {
		if !record.Revoked {
			active++
		}
	}
	return active, err
}
