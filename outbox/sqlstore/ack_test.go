package sqlstore_test

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/holding"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

var errNo = errors.New("no")

// on runs a step only in a transaction that has the message.
func on(id string, then step) step {
	return func(ctx context.Context, tx any, batch []outbox.Delivery) error {
		for _, d := range batch {
			if d.ID == id {
				return then(ctx, tx, batch)
			}
		}
		return nil
	}
}

func returning(err error) step {
	return func(context.Context, any, []outbox.Delivery) error { return err }
}

func TestOnlyTheWritesOfAckedMessagesCommit(t *testing.T) {
	panics := func(context.Context, any, []outbox.Delivery) error { panic("no") }
	cases := []struct {
		name              string
		handler           func(ledger, step) outbox.Handler
		ordered           bool
		atA2              step
		effects, statuses string
	}{
		{"each", ledger.each, true, succeed, "a1 a2 a3 b1", "acked0 acked0 acked0 acked0"},
		{"each fails", ledger.each, true, returning(errNo), "a1 b1", "acked0 pending1 pending0 acked0"},
		{"each panics", ledger.each, true, panics, "a1 b1", "acked0 pending1 pending0 acked0"},
		{"each holds", ledger.each, false, returning(outbox.Hold("why", nil)), "a1 a3 b1", "acked0 held0 acked0 acked0"},
		{"each names no failure", ledger.each, true, returning(outbox.Results{}), "a1 a2 a3 b1", "acked0 acked0 acked0 acked0"},
		{"batch", ledger.batch, true, succeed, "a1 a2 a3 b1", "acked0 acked0 acked0 acked0"},
		{"batch fails", ledger.batch, false, returning(errNo), "", "pending1 pending1 pending1 pending1"},
		{"batch names one", ledger.batch, false, returning(outbox.Results{"a2": outbox.Permanent(nil)}), "a1 a3 b1", "acked0 dlq1 acked0 acked0"},
		{"batch names one in order", ledger.batch, true, returning(fmt.Errorf("%w", outbox.Results{"a2": errNo})), "a1 b1", "acked0 pending1 pending0 acked0"},
		{"batch names a stranger", ledger.batch, false, returning(outbox.Results{"x": errNo}), "", "pending1 pending1 pending1 pending1"},
	}
	eachLedger(t, func(t *testing.T, l ledger) {
		for _, c := range cases {
			t.Log(c.name)
			l.exec("DELETE FROM effects; DELETE FROM outbox_messages")
			require.NoError(t, l.store.Subscribe(t.Context(), outbox.Subscription{Topic: "t", Ordered: c.ordered}))
			l.add("a1 a2 a3 b1")
			l.drain(outbox.Config{Handler: c.handler(l, on("a2", c.atA2))})
			l.expect(c.effects, c.statuses)
		}
	})
}

// handlers are the two ways to ack in a transaction.
var handlers = map[string]func(ledger, step) outbox.Handler{"each": ledger.each, "batch": ledger.batch}

// The test runs itself again as the worker, which is killed in the transaction that has c, and then after its last commit.
func TestAWorkerThatIsKilled(t *testing.T) {
	if url := os.Getenv("DOOMED_URL"); url != "" {
		l, wait := openLedger(t, os.Getenv("DOOMED_KIND"), url), func(context.Context, any, []outbox.Delivery) error {
			fmt.Println("waiting")
			_, err := io.ReadAll(os.Stdin)
			return err
		}
		l.drain(outbox.Config{Handler: outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
			inTx := handlers[os.Getenv("DOOMED_HANDLER")](l, on(os.Getenv("DOOMED_AT"), wait))
			return errors.Join(inTx.Handle(ctx, batch), wait(ctx, nil, nil))
		})})
		return
	}
	name := t.Name()
	eachLedger(t, func(t *testing.T, l ledger) {
		kill := func(handler, at string) {
			doomed := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+name+"$")
			doomed.Env = []string{"DOOMED_URL=" + l.url, "DOOMED_KIND=" + strings.TrimPrefix(t.Name(), name+"/"), "DOOMED_HANDLER=" + handler, "DOOMED_AT=" + at}
			_, err := doomed.StdinPipe()
			require.NoError(t, err)
			out, err := doomed.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, doomed.Start())
			line, _ := bufio.NewReader(out).ReadString('\n')
			require.NoError(t, doomed.Process.Kill())
			require.Error(t, doomed.Wait())
			require.Equal(t, "waiting\n", line)
			l.expireLeases()
		}
		for _, c := range []struct{ handler, committed, statuses string }{
			{"each", "a b", "acked0 acked0 claimed0 claimed0"},
			{"batch", "", "claimed0 claimed0 claimed0 claimed0"},
		} {
			l.exec("DELETE FROM effects; DELETE FROM outbox_messages")
			l.add("a b c d")
			kill(c.handler, "c")
			l.expect(c.committed, "claimed0 claimed0 claimed0 claimed0")
			kill(c.handler, "")
			l.expect("a b c d", c.statuses)
			l.drain(outbox.Config{Handler: l.each(succeed)})
			l.expect("a b c d", "acked0 acked0 acked0 acked0")
		}
	})
}

func TestAWorkerThatWakesAfterItsLease(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		for name, handler := range handlers {
			t.Log(name)
			l.exec("DELETE FROM effects; DELETE FROM outbox_messages")
			l.add("a b c")
			var first, late error
			err := l.worker(outbox.Config{Handler: outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
				first = handler(l, succeed).Handle(ctx, batch[:1])
				l.expireLeases()
				l.drain(outbox.Config{Handler: handler(l, succeed)})
				late = handler(l, succeed).Handle(ctx, batch[1:])
				return late
			})}).Drain(t.Context())
			require.NoError(t, first)
			require.ErrorIs(t, err, outbox.ErrLeaseLost)
			require.ErrorContains(t, late, outbox.ErrLeaseLost.Error())
			l.expect("a b c", "acked0 acked0 acked0")
		}
	})
}

// Each of these runs to its end while a handler's transaction is open, so none waits for it.
func TestMeanwhileOnPostgres(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		during := func(handler func(step) outbox.Handler, ids string, meanwhile func()) error {
			l.add(ids)
			return l.worker(outbox.Config{Handler: handler(on(ids[:1], func(context.Context, any, []outbox.Delivery) error {
				meanwhile()
				return nil
			}))}).Drain(t.Context())
		}
		require.NoError(t, during(l.each, "a", func() {
			l.add("b")
			l.drain(outbox.Config{Handler: l.each(succeed)})
			cancelled, err := l.store.Edit(t.Context(), "t", outbox.ActionCancel, "a")
			require.NoError(t, err)
			require.Zero(t, cancelled)
			l.expect("b", "claimed0 acked0")
		}))
		takeOver := func() {
			l.expireLeases()
			l.drain(outbox.Config{Handler: l.batch(succeed)})
		}
		require.ErrorIs(t, during(l.each, "c", takeOver), outbox.ErrLeaseLost)
		require.ErrorIs(t, during(l.batch, "d e", takeOver), outbox.ErrLeaseLost)
		l.expect("a b c d e", "acked0 acked0 acked0 acked0 acked0")
		require.ErrorIs(t, during(l.each, "f", func() { require.NoError(t, l.store.Unsubscribe(t.Context(), "t", "")) }), outbox.ErrLeaseLost)
		require.Equal(t, "a b c d e", l.column("SELECT id FROM effects ORDER BY id"))
	}, "pgx", "sql")
}

// A commit whose reply is lost looks like a failure, which a middleware may also try again at once.
func TestACommitThatSeemsToFail(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		l.add("a b")
		var again error
		var reported []outbox.Outcome
		l.drain(outbox.Config{
			MaxAttempts: 1,
			AfterBatch:  func(_ context.Context, r outbox.Report) { reported = r.Outcomes },
			Handler: outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
				_ = l.batch(succeed).Handle(ctx, batch[1:])
				again = l.batch(succeed).Handle(ctx, batch)
				return io.ErrUnexpectedEOF
			}),
		})
		require.ErrorIs(t, again, driver.ErrFenced)
		require.Equal(t, outbox.Outcome{Status: outbox.StatusAcked}, reported[1])
		l.expect("b", "dlq1 acked0")
	})
}

// The worker gives up on a COMMIT that the server is still working on. A claim passes over the lease, and the finish waits for the result.
func TestACommitThatOutlastsItsWorker(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		l.exec(`CREATE TABLE gate ();
			CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN LOCK gate; RETURN NULL; END';
			CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON effects INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.id > 'x') EXECUTE FUNCTION stall()`)
		blockedBy := func(pid int) (waiter int) {
			require.Eventually(t, func() bool {
				return l.QueryRowContext(t.Context(), "SELECT pid FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))", pid).Scan(&waiter) == nil
			}, time.Minute, 10*time.Millisecond)
			return waiter
		}
		stall := func(ids string) {
			gate, err := l.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			defer func() { _ = gate.Rollback() }()
			var pid int
			require.NoError(t, gate.QueryRowContext(t.Context(), "SELECT pg_backend_pid() FROM (SELECT count(*) FROM gate) held").Scan(&pid))

			l.add(ids)
			giveUp := make(chan struct{})
			var running sync.WaitGroup
			running.Go(func() {
				l.drain(outbox.Config{Handler: outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
					running.Go(func() { _ = l.each(succeed).Handle(context.WithoutCancel(ctx), batch) })
					<-giveUp
					return io.ErrUnexpectedEOF
				})})
			})
			committing := blockedBy(pid)
			l.expireLeases()
			require.Empty(t, l.claim(request()).Entries)
			close(giveUp)
			blockedBy(committing)
			require.NoError(t, gate.Rollback())
			running.Wait()
		}
		stall("y")
		stall("a z")
		l.expect("a y z", "acked0 acked0 acked0")
	}, "pgx", "sql")
}

func TestAStopAndAReplay(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		l.add("a b c")
		ctx, stop := context.WithCancel(t.Context())
		require.NoError(t, l.worker(outbox.Config{Grace: time.Nanosecond, Handler: l.each(on("b", func(ctx context.Context, _ any, _ []outbox.Delivery) error {
			stop()
			<-ctx.Done()
			return nil
		}))}).Run(ctx))
		require.Equal(t, "a", l.column("SELECT id FROM effects"))
		l.expireLeases() // In case the machine was so slow that the handler was left behind.
		_, err := l.store.UnclaimStuck(t.Context(), "t", 0)
		require.NoError(t, err)
		_, err = l.store.Edit(t.Context(), "t", outbox.ActionReplay, "a")
		require.NoError(t, err)
		l.drain(outbox.Config{Handler: l.each(succeed)})
		l.expect("a a b c", "acked0 acked0 acked0")
	})
}

func TestAHandlerThatCommitsByItselfIsNotRepeated(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		l.add("a")
		l.drain(outbox.Config{Handler: l.each(func(ctx context.Context, tx any, _ []outbox.Delivery) error {
			if native, ok := tx.(pgx.Tx); ok {
				return native.Commit(ctx)
			}
			return tx.(*sql.Tx).Commit()
		})})
		if l.postgres() && l.native == nil {
			l.expect("a", "dlq1")
		} else {
			l.expect("a", "acked0")
		}
		require.ErrorContains(t, l.batch(succeed).Handle(t.Context(), []outbox.Delivery{{Message: message("a")}}), "that a worker gives it")
	})
}

func TestAckingBehindPgBouncerUnderAnOddName(t *testing.T) {
	url := testenv.PgBouncer(t, testenv.PostgresDatabase(t, ""), "transaction")
	l := openLedger(t, "pgx", url)
	l.add("a")
	l.drain(outbox.Config{Subscription: `o'\é`, Handler: l.each(succeed)})
	l.expect("a", "acked0")
}

// A snapshot that is older than a renewal must not keep the ack out, and one that is older than an expiry must not let it in.
func TestAckingAtStricterIsolation(t *testing.T) {
	for _, level := range []string{"repeatable read", "serializable"} {
		url := testenv.PostgresURL(t) + "&default_transaction_isolation=" + strings.ReplaceAll(level, " ", "%20")
		l, other := openLedger(t, "pgx", url), openLedger(t, "sql", url)
		l.add("a b")
		err := l.worker(outbox.Config{Handler: l.each(func(ctx context.Context, tx any, batch []outbox.Delivery) error {
			var actual string
			require.NoError(t, tx.(pgx.Tx).QueryRow(ctx, "SHOW transaction_isolation").Scan(&actual))
			require.Equal(t, level, actual)
			other.exec("UPDATE outbox_leases SET expires_at = expires_at + 1")
			if batch[0].ID == "b" {
				other.expireLeases()
				_, err := other.store.UnclaimStuck(ctx, "t", 0)
				return err
			}
			return nil
		})}).Drain(t.Context())
		require.ErrorIs(t, err, outbox.ErrLeaseLost)
		l.expect("a", "acked0 pending0")
	}
}

// Two transactions outlast their leases, with no connection to spare.
func TestMoreHandlersThanConnections(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		const lease = 2 * time.Second
		l.add("a b c d e f")
		l.SetMaxOpenConns(1)
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		var acked atomic.Int64
		require.NoError(t, l.worker(outbox.Config{
			Lease: lease, Concurrency: 2, BatchSize: 1,
			Handler: l.each(func(ctx context.Context, _ any, batch []outbox.Delivery) error {
				if batch[0].ID <= "b" {
					return backoff.Sleep(ctx, lease*5/4)
				}
				return nil
			}),
			AfterBatch: func(_ context.Context, r outbox.Report) {
				if r.Outcomes[0].Status == outbox.StatusAcked && acked.Add(1) == 6 {
					stop()
				}
			},
		}).Run(ctx))
		l.expireLeases()
		l.drain(outbox.Config{Handler: l.each(succeed)})
		l.expect("a b c d e f", "acked0 acked0 acked0 acked0 acked0 acked0")
		require.ErrorIs(t, ctx.Err(), context.Canceled)
	}, "sql", "sqlite")
}

// The worker gives back the rest of a batch while its first message is slow. The lease stays open, but not for those.
func TestAMessageThatHasLeftItsLeaseCannotBeAcked(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		l.add("a b")
		lease := l.claim(request())
		require.NoError(t, l.store.Finish(t.Context(), lease, []outbox.Outcome{{Status: outbox.StatusClaimed}, {Status: outbox.StatusPending}}))
		ctx := holding.With(t.Context(), &holding.Lease{Topic: "t", Token: lease.Token, IDs: ids(lease.Entries)})
		for i, want := range []error{nil, driver.ErrFenced} {
			require.ErrorIs(t, l.batch(succeed).Handle(ctx, []outbox.Delivery{{Message: lease.Entries[i].Message}}), want)
		}
		l.expireLeases()
		l.drain(outbox.Config{Handler: l.each(succeed)})
		l.expect("a b", "acked0 acked0")
	})
}

func TestASerializableTransactionOutlastsTheRestOfItsBatch(t *testing.T) {
	l := openLedger(t, "pgx", withSetting(t, testenv.PostgresURL(t), "default_transaction_isolation", "serializable"))
	l.add("a b")
	lease := l.claim(request())
	divide := sync.OnceValue(func() error {
		return l.store.Finish(t.Context(), lease, []outbox.Outcome{{Status: outbox.StatusClaimed}, {Status: outbox.StatusPending}})
	})
	ctx := holding.With(t.Context(), &holding.Lease{Topic: "t", Token: lease.Token, IDs: ids(lease.Entries)})
	handler := l.batch(func(context.Context, any, []outbox.Delivery) error { return divide() })
	require.NoError(t, handler.Handle(ctx, []outbox.Delivery{{Message: lease.Entries[0].Message}}))
	l.expect("a", "claimed0 pending0")
}

// Some errors, and a statement that its context interrupts, make SQLite roll back by itself. Each later write then commits alone.
func TestAHandlerThatIgnoresARollbackBySQLiteIsNotRepeated(t *testing.T) {
	l := openLedger(t, "sqlite", testenv.SQLiteURL(t))
	l.exec("CREATE TABLE strict (id text NOT NULL ON CONFLICT ROLLBACK)")
	l.add("a b")
	l.drain(outbox.Config{Handler: l.each(func(ctx context.Context, tx any, batch []outbox.Delivery) error {
		if _, err := tx.(*sql.Tx).ExecContext(ctx, "INSERT INTO strict VALUES (NULL)"); batch[0].ID == "b" {
			return err
		}
		return l.write(ctx, tx, succeed, batch...)
	})})
	l.expect("a", "dlq1 pending1")
}

func TestATransactionThatCannotBeginSpendsNoAttempt(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		down := ledger{database: open(t, l.url)}
		require.NoError(t, down.Close())
		for name, handler := range handlers {
			t.Log(name)
			l.exec("DELETE FROM outbox_messages")
			l.add("a")
			ctx, stop := context.WithCancel(t.Context())
			require.NoError(t, l.worker(outbox.Config{
				MaxAttempts: 1, Handler: handler(down, succeed), AfterBatch: func(context.Context, outbox.Report) { stop() },
			}).Run(ctx))
			l.expect("", "pending0")
			require.Contains(t, l.column("SELECT last_error FROM outbox_deliveries"), "database is closed")
		}
	}, "sql", "sqlite")
}

// If the handlers' transactions took every connection, those that also use the pool would wait for each other for ever.
func TestTransactionsLeaveAConnectionInThePool(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		l.SetMaxOpenConns(2)
		ping := l.PingContext
		if l.native != nil {
			pool, err := pgxpool.New(t.Context(), l.url+"&pool_max_conns=2")
			require.NoError(t, err)
			defer pool.Close()
			ping = pool.Ping
			l.native, err = pgstore.New(t.Context(), pool, pgstore.Config{})
			require.NoError(t, err)
		}
		const all = "a b c d e f g h i j"
		l.add(all)
		lease := l.claim(request())
		ctx := holding.With(t.Context(), &holding.Lease{Topic: "t", Token: lease.Token, IDs: ids(lease.Entries)})
		var (
			inTx    atomic.Int64
			running errgroup.Group
		)
		for _, e := range lease.Entries {
			handler := l.batch(func(ctx context.Context, _ any, _ []outbox.Delivery) error {
				defer inTx.Add(-1)
				if inTx.Add(1) == 2 {
					return errors.New("the pool is empty")
				}
				return ping(ctx)
			})
			running.Go(func() error { return handler.Handle(ctx, []outbox.Delivery{{Message: e.Message}}) })
		}
		require.NoError(t, running.Wait())
		require.Equal(t, all, l.column("SELECT id FROM effects ORDER BY id"))
	}, "pgx", "sql")
}

// Batches that update the same rows side by side often deadlock, which would make healthy messages dead.
func TestLosingToAnotherTransactionSpendsNoAttempt(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		for _, conflict := range []string{"deadlock_detected", "serialization_failure"} {
			for name, handler := range handlers {
				t.Log(conflict, name)
				l.exec("DELETE FROM outbox_messages")
				l.add("a")
				ctx, stop := context.WithCancel(t.Context())
				require.NoError(t, l.worker(outbox.Config{
					MaxAttempts: 1, AfterBatch: func(context.Context, outbox.Report) { stop() },
					Handler: handler(l, func(ctx context.Context, _ any, _ []outbox.Delivery) error {
						_, err := l.ExecContext(ctx, "DO 'BEGIN RAISE "+conflict+"; END'")
						return fmt.Errorf("count the sale: %w", err)
					}),
				}).Run(ctx))
				l.expect("", "pending0")
				require.Contains(t, l.column("SELECT last_error FROM outbox_deliveries"), conflict)
			}
		}
	}, "pgx", "sql")
}
