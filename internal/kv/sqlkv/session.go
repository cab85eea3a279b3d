package sqlkv

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Session runs statements on a pool or in a transaction. Their placeholders are $1 and so on.
type Session interface {
	// change reports whether a statement changed any row.
	change(ctx context.Context, statement string, args ...any) (bool, error)
	row(ctx context.Context, query string, args ...any) pgx.Row
}

// SQL is a [Session] of database/sql.
type SQL struct {
	DB interface {
		ExecContext(ctx context.Context, statement string, args ...any) (sql.Result, error)
		QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	}
}

func (s SQL) change(ctx context.Context, statement string, args ...any) (bool, error) {
	result, err := s.DB.ExecContext(ctx, statement, args...)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

func (s SQL) row(ctx context.Context, query string, args ...any) pgx.Row {
	return s.DB.QueryRowContext(ctx, query, args...)
}

// Pgx is a [Session] of pgx.
type Pgx struct {
	DB interface {
		Exec(ctx context.Context, statement string, args ...any) (pgconn.CommandTag, error)
		QueryRow(ctx context.Context, query string, args ...any) pgx.Row
	}
	// Options go before the arguments of each statement.
	Options []any
}

func (s Pgx) change(ctx context.Context, statement string, args ...any) (bool, error) {
	tag, err := s.DB.Exec(ctx, statement, slices.Concat(s.Options, args)...)
	return tag.RowsAffected() > 0, err
}

func (s Pgx) row(ctx context.Context, query string, args ...any) pgx.Row {
	return s.DB.QueryRow(ctx, query, slices.Concat(s.Options, args)...)
}

// valueOf returns nil if there is no row.
func valueOf(row pgx.Row) (value []byte, err error) {
	if err := row.Scan(&value); !errors.Is(err, sql.ErrNoRows) {
		return value, err
	}
	return nil, nil
}
