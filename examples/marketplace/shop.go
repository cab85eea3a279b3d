package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strconv"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

const week = 7 * 24 * time.Hour

const tables = `
CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, vendor text, cents bigint, paid boolean DEFAULT false);
CREATE TABLE IF NOT EXISTS sales (vendor text PRIMARY KEY, cents bigint);`

var errRefused = errors.New("an order needs a new id, a vendor and positive cents, and is paid once")

type shop struct {
	db    *sql.DB
	store *sqlstore.Store
}

func (s shop) consumers() []outbox.Config {
	all := []outbox.Config{
		{Topic: "orders", Subscription: "mail", Types: []string{"placed"}, Handler: printer("mail")},
		{Topic: "orders", Subscription: "search", Ordered: true, Handler: printer("search")},
		{Topic: "orders", Subscription: "sales", Types: []string{"paid"}, Handler: s.store.EachTx(countSale)},
		{Topic: "reminders", Handler: printer("mail")},
		{Topic: "reports", Handler: outbox.Each(s.mailSales)},
	}
	if *audit {
		all = append(all, outbox.Config{Topic: "orders", Subscription: "audit", Since: time.Now().Add(-week), Handler: printer("audit")})
	}
	return all
}

func (s shop) place(r *http.Request, tx *sql.Tx, id string) error {
	cents, err := strconv.ParseInt(r.FormValue("cents"), 10, 32)
	if err != nil || cents <= 0 || r.FormValue("vendor") == "" {
		return errRefused
	}
	err = tx.QueryRowContext(r.Context(), "INSERT INTO orders (id, vendor, cents) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING id",
		id, r.FormValue("vendor"), cents).Scan(&id)
	if err != nil {
		return err
	}
	return s.store.EnqueueTx(r.Context(), tx,
		outbox.Message{Topic: "orders", Type: "placed", Key: id, Payload: []byte("{}")},
		outbox.Message{Topic: "reminders", Type: "unpaid", Key: id, Payload: []byte("{}"), ID: "reminder/" + id, AvailableAt: time.Now().Add(*remind)})
}

// pay cancels the reminder in its transaction, so a payment that rolls back keeps it.
func (s shop) pay(r *http.Request, tx *sql.Tx, id string) error {
	if err := tx.QueryRowContext(r.Context(), "UPDATE orders SET paid = true WHERE id = $1 AND NOT paid RETURNING id", id).Scan(&id); err != nil {
		return err
	}
	if _, err := s.store.CancelTx(r.Context(), tx, "reminder/"+id); err != nil {
		return err
	}
	return s.store.EnqueueTx(r.Context(), tx, outbox.Message{Topic: "orders", Type: "paid", Key: id, Payload: []byte("{}")})
}

// countSale commits with its ack, so each sale counts exactly once.
func countSale(ctx context.Context, tx *sql.Tx, d outbox.Delivery) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO sales SELECT vendor, cents FROM orders WHERE id = $1
		ON CONFLICT (vendor) DO UPDATE SET cents = sales.cents + excluded.cents`, d.Key)
	return err
}

func (s shop) mailSales(ctx context.Context, _ outbox.Delivery) error {
	var cents int64
	err := s.db.QueryRowContext(ctx, "SELECT coalesce(sum(cents), 0) FROM sales").Scan(&cents)
	if err == nil {
		_, err = fmt.Println("mail sales", cents)
	}
	return err
}

// printer stands for a call to another service, which after a crash may get a message twice.
func printer(service string) outbox.Handler {
	return outbox.Each(func(_ context.Context, d outbox.Delivery) error {
		_, err := fmt.Println(service, d.Type, d.Key)
		return err
	})
}

func (s shop) inTx(f func(r *http.Request, tx *sql.Tx, id string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm() // A slow client must not hold the transaction open.
		tx, err := s.db.BeginTx(r.Context(), nil)
		if err == nil {
			defer func() { _ = tx.Rollback() }()
			if err = f(r, tx, r.PathValue("id")); err == nil {
				err = tx.Commit()
			}
		}
		if errors.Is(err, errRefused) || errors.Is(err, sql.ErrNoRows) || errors.Is(err, outbox.ErrInvalidMessage) {
			http.Error(w, errRefused.Error(), http.StatusUnprocessableEntity)
		} else if err != nil {
			log.Print(err)
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	}
}
