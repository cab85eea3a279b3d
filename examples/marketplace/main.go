// Command marketplace is an order service. Its mail and its search index are lines on standard output.
//
//	curl -d 'vendor=apiary&cents=1250' localhost:8080/orders/42
//	curl -X POST localhost:8080/orders/42/payment
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/periodic"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

var (
	database = flag.String("database", "sqlite:marketplace.db", "sqlite:PATH or postgres://…")
	address  = flag.String("listen", "localhost:8080", "the address to serve")
	remind   = flag.Duration("remind", 24*time.Hour, "how long an order may stay unpaid before its reminder")
	nightly  = flag.String("nightly", "0 2 * * *", "when to mail the sales")
	audit    = flag.Bool("audit", false, "add a consumer, which starts with last week's events")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var s shop
	if s.db, err = sqlstore.Open(ctx, *database); err != nil {
		return err
	}
	defer s.db.Close()
	_, err = s.db.ExecContext(ctx, tables)
	if err := errors.Join(err, sqlstore.Migrate(ctx, s.db)); err != nil {
		return err
	}
	if s.store, err = sqlstore.New(ctx, s.db); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, cfg := range s.consumers() {
		cfg.Retention.Acked = 2 * week
		worker, err := outbox.NewWorker(s.store, cfg)
		if err != nil {
			return err
		}
		group.Go(func() error { return worker.Run(ctx) })
	}
	job, err := periodic.New(s.store, periodic.Config{Name: "sales", Cron: *nightly, Zone: "Europe/London", Message: outbox.Message{Topic: "reports"}})
	if err != nil {
		return err
	}
	group.Go(func() error { return job.Run(ctx) })

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *address)
	if err != nil {
		return err
	}
	fmt.Println("listening on", listener.Addr())
	http.Handle("POST /orders/{id}", s.inTx(s.place))
	http.Handle("POST /orders/{id}/payment", s.inTx(s.pay))
	server := &http.Server{ReadTimeout: 10 * time.Second}
	group.Go(func() error { return server.Serve(listener) })
	<-ctx.Done()
	if err := server.Shutdown(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
