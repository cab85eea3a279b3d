package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
)

func inTx(ctx context.Context, db *sql.DB, f func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// errEnough ends eachRow early, with no error.
var errEnough = errors.New("enough rows")

// eachRow takes the results of QueryContext, and returns a function that scans and closes them.
func eachRow(rows *sql.Rows, err error) func(scan func(*sql.Rows) error) error {
	return func(scan func(*sql.Rows) error) error {
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			if err := scan(rows); errors.Is(err, errEnough) {
				break
			} else if err != nil {
				return err
			}
		}
		return rows.Err()
	}
}

// affected takes the results of ExecContext.
func affected(res sql.Result, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	n, err := res.RowsAffected()
	return int(n), err
}

func nullable(s string) any {
	if s == "" {
		return nil
	}
	return s
}
