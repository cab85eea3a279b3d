package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"time"

	"go.etcd.io/bbolt"

	"github.com/patrolsync/patrolsync/outbox/kv"
)

var valuesBucket = []byte("values")

// Values is a kv.Store. Each value is stored after its expiry, which is eight
// bytes of Unix microseconds.
type Values struct {
	db  *bbolt.DB
	now func() time.Time
}

var _ kv.Store = Values{}

// live returns the value in stored, unless it has expired.
func (v Values) live(stored []byte) []byte {
	if stored == nil || int64(binary.BigEndian.Uint64(stored)) <= v.now().UnixMicro() {
		return nil
	}
	return stored[8:]
}

// Get implements kv.Store.
func (v Values) Get(ctx context.Context, key string) (value []byte, err error) {
	err = transact(ctx, v.db.View, valuesBucket, func(b *bbolt.Bucket) error {
		value = bytes.Clone(v.live(b.Get([]byte(key)))) // bbolt's bytes last only for the transaction.
		return nil
	})
	return value, err
}

// CompareAndSwap implements kv.Store. It is atomic since bbolt has one writer at a time.
func (v Values) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (swapped bool, err error) {
	err = transact(ctx, v.db.Update, valuesBucket, func(b *bbolt.Bucket) error {
		if swapped = bytes.Equal(v.live(b.Get([]byte(key))), old); !swapped {
			return nil
		}
		if len(next) == 0 {
			return b.Delete([]byte(key))
		}
		expiry := int64(math.MaxInt64)
		if ttl > 0 {
			expiry = v.now().Add(ttl).UnixMicro()
		}
		return b.Put([]byte(key), append(bigEndian(expiry), next...))
	})
	return swapped && err == nil, err
}

// Sweep frees the room of expired values, which bbolt does not do by itself. A
// program that runs for long calls it now and then.
func (v Values) Sweep(ctx context.Context) error {
	return transact(ctx, v.db.Update, valuesBucket, func(b *bbolt.Bucket) error {
		var expired [][]byte // Deleting under a cursor can make it skip a key.
		c := b.Cursor()
		for key, stored := c.First(); key != nil; key, stored = c.Next() {
			if v.live(stored) == nil {
				expired = append(expired, bytes.Clone(key))
			}
		}
		for _, key := range expired {
			if err := b.Delete(key); err != nil {
				return err
			}
		}
		return nil
	})
}
