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
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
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

// The test runs itself again as the worker, which is killed in its third transaction or after its last.
func TestAWorkerThatIsKilled(t *testing.T) {
	if url := os.Getenv("DOOMED_URL"); url != "" {
		l, wait := openLedger(t, os.Getenv("DOOMED_KIND"), url), func(context.Context, any, []outbox.Delivery) error {
			fmt.Println("waiting")
			_, err := io.ReadAll(os.Stdin)
			return err
		}
		l.drain(outbox.Config{Handler: outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
			if len(batch) == 4 {
				return l.each(on("c", wait)).Handle(ctx, batch)
			}
			return errors.Join(l.batch(succeed).Handle(ctx, batch), wait(ctx, nil, nil))
		})})
		return
	}
	name := t.Name()
	eachLedger(t, func(t *testing.T, l ledger) {
		kill := func() {
			doomed := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+name+"$")
			doomed.Env = []string{"DOOMED_URL=" + l.url, "DOOMED_KIND=" + strings.TrimPrefix(t.Name(), name+"/")}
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
		l.add("a b c d")
		kill()
		l.expect("a b", "claimed0 claimed0 claimed0 claimed0")
		kill()
		l.expect("a b c d", "acked0 acked0 claimed0 claimed0")
		l.drain(outbox.Config{Handler: l.each(succeed)})
		l.expect("a b c d", "acked0 acked0 acked0 acked0")
	})
}

func TestAWorkerThatWakesAfterItsLease(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		l.add("a b")
		var late error
		err := l.worker(outbox.Config{Handler: outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
			first := l.each(succeed).Handle(ctx, batch[:1])
			l.expireLeases()
			l.drain(outbox.Config{Handler: l.each(succeed)})
			late = l.batch(succeed).Handle(ctx, batch[1:])
			return errors.Join(first, late)
		})}).Drain(t.Context())
		require.ErrorIs(t, err, outbox.ErrLeaseLost)
		require.ErrorIs(t, late, outbox.ErrLeaseLost)
		l.expect("a b", "acked0 acked0")
	})
}

// Each of these runs to its end while a handler's transaction is open, so none waits for it.
func TestMeanwhileOnPostgres(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		during := func(id string, meanwhile func()) error {
			l.add(id)
			return l.worker(outbox.Config{Handler: l.each(on(id, func(context.Context, any, []outbox.Delivery) error {
				meanwhile()
				return nil
			}))}).Drain(t.Context())
		}
		require.NoError(t, during("a", func() {
			l.add("b")
			l.drain(outbox.Config{Handler: l.each(succeed)})
			cancelled, err := l.store.Edit(t.Context(), "t", outbox.ActionCancel, "a")
			require.NoError(t, err)
			require.Zero(t, cancelled)
			l.expect("b", "claimed0 acked0")
		}))
		require.ErrorIs(t, during("c", func() {
			l.expireLeases()
			l.drain(outbox.Config{Handler: l.batch(succeed)})
		}), outbox.ErrLeaseLost)
		l.expect("a b c", "acked0 acked0 acked0")
		require.ErrorIs(t, during("d", func() { require.NoError(t, l.store.Unsubscribe(t.Context(), "t", "")) }), outbox.ErrLeaseLost)
		require.Equal(t, "a b c", l.column("SELECT id FROM effects ORDER BY id"))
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

// The worker gives up on a COMMIT that the server is still working on, and its finish has to wait for the result.
func TestACommitThatOutlastsItsWorker(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		l.exec(`CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
				LOOP BEGIN LOCK gate; RETURN NULL; EXCEPTION WHEN query_canceled THEN END; END LOOP;
			END $$;
			CREATE TABLE gate ();
			CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON effects INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall()`)
		gate, err := l.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer func() { _ = gate.Rollback() }()
		var pid int
		require.NoError(t, gate.QueryRowContext(t.Context(), "SELECT pg_backend_pid()").Scan(&pid))
		_, err = gate.ExecContext(t.Context(), "LOCK gate")
		require.NoError(t, err)
		blockedBy := func(pid int) (waiter int) {
			require.Eventually(t, func() bool {
				return l.QueryRowContext(t.Context(), "SELECT pid FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))", pid).Scan(&waiter) == nil
			}, time.Minute, 10*time.Millisecond)
			return waiter
		}

		l.add("a")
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
		close(giveUp)
		blockedBy(committing)
		require.NoError(t, gate.Rollback())
		running.Wait()
		l.expect("a", "acked0")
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
