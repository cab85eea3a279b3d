package sqlitestore

import (
	"context"
	"database/sql"
	"encoding/json"
	"strconv"
)

func inTx(ctx context.Context, db *sql.DB, options *sql.TxOptions, f func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// scanAll returns the rows of a query. targets gives the places in a value for the columns.
func scanAll[T any](ctx context.Context, t *tx, targets func(*T) []any, query statement, args ...any) (all []T, err error) {
	var value T
	into := targets(&value)
	err = t.each(ctx, query, args, func(rows *sql.Rows) error {
		err := rows.Scan(into...)
		all = append(all, value)
		return err
	})
	return all, err
}

// itself is the targets of a value that is one column.
func itself[T any](value *T) []any { return []any{value} }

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

// numbers returns a JSON array.
func numbers(values []int64) string {
	text := append(make([]byte, 0, 2+8*len(values)), '[')
	for i, n := range values {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, n, 10)
	}
	return string(append(text, ']'))
}

// texts returns a JSON array.
func texts(values []string) string {
	encoded, _ := json.Marshal(append([]string{}, values...)) //nolint:errchkjson // Strings always encode.
	return string(encoded)
}
