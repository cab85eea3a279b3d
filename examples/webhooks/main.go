// Command webhooks is an order service that tells its customers of each order by
// a signed webhook. No customer, however slow or broken, holds up another.
//
//	curl localhost:8080/customers/acme -X PUT -d url=https://acme.example/hooks
//	curl localhost:8080/customers/acme/orders -d cents=1250
//
// It prints its spans, and serves /metrics and /console/. It has no
// authentication, so it listens on loopback only.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/console"
	"github.com/patrolsync/patrolsync/outbox/outboxotel"
	"github.com/patrolsync/patrolsync/outbox/outboxprom"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

func main() {
	if err := run(cmp.Or(os.Getenv("DATABASE_URL"), os.Getenv("TEST_DATABASE_URL"))); err != nil {
		log.Fatal(err)
	}
}

func run(url string) error {
	if url == "" {
		return errors.New("set DATABASE_URL, or run `go run ./internal/dev/withservices go run -C examples/webhooks .`")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	pool, poolErr := pgxpool.New(ctx, url)
	spans, spansErr := stdouttrace.New()
	if err := errors.Join(poolErr, spansErr); err != nil {
		return err
	}
	defer pool.Close()
	tracer := outboxotel.Tracer{Provider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans))}
	routes, worker, err := newShop(ctx, pool, "shop_outbox", tracer, outbox.Config{Logger: slog.Default()})
	if err != nil {
		return err
	}
	server := &http.Server{Addr: "localhost:8080", Handler: http.NewCrossOriginProtection().Handler(routes), ReadHeaderTimeout: 10 * time.Second}
	log.Printf("the console is at http://%s/console/", server.Addr)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { defer server.Close(); return worker.Run(ctx) })
	group.Go(server.ListenAndServe)
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type shop struct {
	pool  *pgxpool.Pool
	store *pgstore.Store
}

// newShop returns the service's routes and its worker, whose settings start from cfg.
func newShop(ctx context.Context, pool *pgxpool.Pool, schema string, tracer outboxotel.Tracer, cfg outbox.Config) (http.Handler, *outbox.Worker, error) {
	_, err := pool.Exec(ctx, `CREATE TABLE IF NOT EXISTS customers (id text PRIMARY KEY, url text NOT NULL, secret bytea NOT NULL);
		CREATE TABLE IF NOT EXISTS orders (id bigserial PRIMARY KEY, customer text NOT NULL REFERENCES customers, cents int NOT NULL)`)
	if err := errors.Join(err, pgstore.Migrate(ctx, pool, pgstore.Config{Schema: schema})); err != nil {
		return nil, nil, err
	}
	store, err := pgstore.New(ctx, pool, pgstore.Config{Schema: schema})
	if err != nil {
		return nil, nil, err
	}
	s, metrics, registry := shop{pool, store}, outboxprom.New(store), prometheus.NewRegistry()
	registry.MustRegister(metrics)
	store.Use(tracer.Enqueue)
	cfg.Middleware, cfg.Observer = []outbox.Middleware{tracer.Handle}, metrics.Observer(topic)
	worker, err := outbox.NewWorker(store, deliverWebhooks(cfg, http.DefaultTransport, s.endpoint))

	routes := http.NewServeMux()
	routes.HandleFunc("PUT /customers/{id}", s.register)
	routes.HandleFunc("POST /customers/{id}/orders", s.order)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.Handle("/console/", console.New(store, console.Config{AllowActions: true}))
	return routes, worker, err
}

// register answers with the secret by which the customer checks signatures.
func (s shop) register(w http.ResponseWriter, r *http.Request) {
	var secret string
	err := s.pool.QueryRow(r.Context(), `INSERT INTO customers VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET url = excluded.url
		RETURNING 'whsec_' || encode(secret, 'base64')`, r.PathValue("id"), r.FormValue("url"), []byte(rand.Text())).Scan(&secret)
	reply(w, secret, err)
}

// order stores an order and its webhook in one transaction, so both exist or neither does.
func (s shop) order(w http.ResponseWriter, r *http.Request) {
	ctx, customer := r.Context(), r.PathValue("id")
	var payload []byte
	err := pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, `INSERT INTO orders (customer, cents) VALUES ($1, $2)
			RETURNING json_build_object('type', 'order.placed', 'timestamp', now(), 'data', orders)`, customer, r.FormValue("cents")).Scan(&payload); err != nil {
			return err
		}
		return s.store.EnqueueTx(ctx, tx, outbox.Message{Topic: topic, Key: customer, Type: "order.placed", Payload: payload})
	})
	reply(w, string(payload), err)
}

func (s shop) endpoint(ctx context.Context, customer string) (url string, secret []byte, err error) {
	err = s.pool.QueryRow(ctx, "SELECT url, secret FROM customers WHERE id = $1", customer).Scan(&url, &secret)
	return url, secret, err
}

func reply(w http.ResponseWriter, body string, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/plain")
	_, _ = fmt.Fprintln(w, body)
}
