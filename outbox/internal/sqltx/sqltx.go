// Package sqltx finds the [sql.Tx] in the transaction of a library that wraps database/sql.
package sqltx

import (
	"database/sql"
	"reflect"
)

// Unwrap returns the *sql.Tx of a transaction, or nil. A wrapper's own query methods
// will not do, since some rewrite placeholders, as bun's do.
func Unwrap(tx any) *sql.Tx {
	if standard, ok := tx.(*sql.Tx); ok {
		return standard
	}
	if wrapper := reflect.Indirect(reflect.ValueOf(tx)); wrapper.Kind() == reflect.Struct {
		if field := wrapper.FieldByName("Tx"); field.IsValid() {
			return Unwrap(field.Interface())
		}
	}
	return nil
}
