package sqlstore_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// Tests share a database, and so a channel: each of these has its own topic.
func messageOn(topic, id string) outbox.Message {
	m := message(id)
	m.Topic = topic
	return m
}

func TestATransactionThatStayedQuietStillWakesAnotherProcess(t *testing.T) {
	producer, topic := open(t, testenv.PostgresURL(t)), rand.Text()
	next := open(t, producer.url).deliveries(t, topic)

	// They enqueue in one burst, so most do not notify, and commit in reverse.
	txs := make([]transaction, 8)
	for i := range txs {
		txs[i] = producer.begin()
	}
	for i, tx := range txs {
		require.NoError(t, producer.store.EnqueueTx(t.Context(), tx.tx, messageOn(topic, fmt.Sprint(i))))
	}
	for i := len(txs) - 1; i >= 0; i-- {
		require.NoError(t, txs[i].commit())
		require.Equal(t, fmt.Sprint(i), next())
	}
}

func TestARedriveWakesAnotherProcess(t *testing.T) {
	operator, topic := open(t, testenv.PostgresURL(t)), rand.Text()
	operator.exec("INSERT INTO outbox_messages (id, topic, payload, status) VALUES ('a', $1, '1', 'dlq')", topic)
	woken, _ := open(t, operator.url).watch(t, topic)
	_, err := operator.store.RedriveAll(t.Context(), topic)
	require.NoError(t, err)
	receive(t, woken)
}

func TestWatchEndsWhenItsConnectionDoes(t *testing.T) {
	name := rand.Text()
	d := open(t, withSetting(t, testenv.PostgresURL(t), "application_name", name))
	_, done := d.watch(t, name)
	d.exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND query LIKE 'LISTEN%'", name)
	require.Error(t, receive(t, done))
}

// watch returns once the watch has begun.
func (d database) watch(t *testing.T, topic string) (woken chan struct{}, done chan error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	woken, done = make(chan struct{}, 10), make(chan error, 1)
	go func() { done <- d.store.Watch(ctx, topic, func() { woken <- struct{}{} }) }()
	receive(t, woken)
	return woken, done
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		require.FailNow(t, "timed out")
	}
	return value
}
