package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

// floor is the least SQL that keeps, claims and acks a message. It has no
// topics, keys, priorities, delays, retries, fencing or notifications.
type floor struct{ d *database }

func openFloor(ctx context.Context, d *database) (queue, error) {
	_, err := d.Exec(ctx, `
		CREATE TABLE floor (
			id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
			status text NOT NULL DEFAULT 'pending',
			changed_at timestamptz NOT NULL DEFAULT now(),
			payload json NOT NULL);
		CREATE INDEX floor_pending ON floor (id) WHERE status = 'pending'`)
	return floor{d}, err
}

func (floor) table() string { return "floor" }

func (floor) enqueue(ctx context.Context, tx pgx.Tx, payloads ...[]byte) (err error) {
	if len(payloads) == 1 {
		_, err = tx.Exec(ctx, "INSERT INTO floor (payload) VALUES ($1)", payloads[0])
		return err
	}
	_, err = tx.CopyFrom(ctx, pgx.Identifier{"floor"}, []string{"payload"},
		pgx.CopyFromSlice(len(payloads), func(i int) ([]any, error) { return []any{payloads[i]}, nil }))
	return err
}

// consume runs two loops, each until it finds nothing to claim.
func (f floor) consume(ctx context.Context, handle func([]byte)) error {
	var group errgroup.Group
	for range 2 {
		group.Go(func() error {
			for {
				if more, err := f.deliver(ctx, handle); !more || err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

func (f floor) deliver(ctx context.Context, handle func([]byte)) (more bool, err error) {
	var (
		ids     []int64
		id      int64
		payload []byte
	)
	rows, _ := f.d.Query(ctx, `UPDATE floor SET status = 'claimed', changed_at = now() WHERE id = ANY (ARRAY(
		SELECT id FROM floor WHERE status = 'pending' ORDER BY id LIMIT 100 FOR UPDATE SKIP LOCKED))
		RETURNING id, payload`) // ForEachRow returns the error.
	_, err = pgx.ForEachRow(rows, []any{&id, &payload}, func() error {
		ids = append(ids, id)
		handle(payload)
		return nil
	})
	if err != nil || len(ids) == 0 {
		return false, err
	}
	_, err = f.d.Exec(ctx, "UPDATE floor SET status = 'acked', changed_at = now() WHERE id = ANY ($1)", ids)
	return true, err
}

// drained looks at the last few batches alone, since no index holds the claimed and each loop acks before it claims.
func (f floor) drained(ctx context.Context) (bool, error) {
	return f.d.ask(ctx, "SELECT bool_and(status = 'acked') FROM (SELECT status FROM floor ORDER BY id DESC LIMIT 2000) AS last")
}

// bareSelect reads the floor's payloads in one statement, and records nothing.
type bareSelect struct{ floor }

func openBareSelect(ctx context.Context, d *database) (queue, error) {
	_, err := openFloor(ctx, d)
	return bareSelect{floor{d}}, err
}

func (b bareSelect) consume(ctx context.Context, handle func([]byte)) error {
	var payload []byte
	rows, _ := b.d.Query(ctx, "SELECT payload FROM floor") // ForEachRow returns the error.
	_, err := pgx.ForEachRow(rows, []any{&payload}, func() error {
		handle(payload)
		return nil
	})
	return err
}

func (bareSelect) drained(context.Context) (bool, error) { return true, nil }
