package main

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"go.etcd.io/bbolt"
)

// open returns the database at path, with both buckets.
func open(path string) (*bbolt.DB, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second})
	if err != nil {
		return nil, err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, valuesErr := tx.CreateBucketIfNotExists(valuesBucket)
		_, loginsErr := tx.CreateBucketIfNotExists(loginsBucket)
		return errors.Join(valuesErr, loginsErr)
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// transact gives use a bucket, inside the database's View or Update.
func transact(ctx context.Context, viewOrUpdate func(func(*bbolt.Tx) error) error, bucket []byte, use func(*bbolt.Bucket) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return viewOrUpdate(func(tx *bbolt.Tx) error { return use(tx.Bucket(bucket)) })
}

// bigEndian keeps positive numbers in order, when they are compared as bytes.
func bigEndian(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }
