package main

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/server/internal/relay"
)

func TestTheOperatorsCommandsCoverEveryTopic(t *testing.T) {
	eachDatabase(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		store, err := sqlstore.New(t.Context(), r.db)
		require.NoError(t, err)
		dead := outbox.Permanent(errors.New("refused\x1b[2J"))
		results := outbox.Results{
			"acked": nil, "held": outbox.Hold("unpaid", nil), "delayed": outbox.Defer(time.Hour, nil), "unwanted": outbox.Defer(time.Hour, nil),
			"dead1": dead, "dead2": dead, "dead3": dead,
		}
		for id := range results {
			require.NoError(t, store.Enqueue(t.Context(), outbox.Message{ID: id, Topic: "webhooks", Key: "key-" + id, Type: "type-" + id, Payload: []byte(`{"n": 1}`)}))
		}
		outboxtest.Drain(t, store, outbox.Config{Topic: "webhooks", Handler: outbox.Each(func(_ context.Context, d outbox.Delivery) error { return results[d.ID] })})

		require.Equal(t, "webhooks\n", r.must("topics"))
		require.Regexp(t, `\nwebhooks +2 +0 +1 +3 `, r.must("status"))
		require.Equal(t, 3, strings.Count(r.must("dlq"), "\nwebhooks"))
		require.Equal(t, "No message is dead.\n", r.must("dlq", "--topic", "forward"))
		require.Regexp(t, `^TOPIC.*\nwebhooks +held +type-held +key-held +held .*unpaid.*\n$`, r.must("list", "--status", "held"))
		require.Regexp(t, `(?s)status +dlq\n.*last error +refused \[2J\n.*\n\n{"n": 1}\n$`, r.must("show", " dead1\n"))
		require.Contains(t, r.fails("show", "mistyped"), `no message "mistyped"`)
		require.Contains(t, r.fails("discard", "--all"), "name its topic")
		require.Regexp(t, `^The topic "webhooks" has dead messages too.*\nTOPIC.*\nforward +0\npublish +0\n$`, r.must("redrive", "--all"))
		require.Equal(t, 3, r.count("status = 'dlq'"))
		require.Contains(t, r.fails("cancel", "held"), "1 of the ids named no pending message")

		for _, command := range []string{
			"cancel unwanted", "retry --all", "replay acked", "release --reason unpaid", "redrive --key key-dead1", "discard --type type-dead2",
		} {
			require.Regexp(t, `\nwebhooks +1\n$`, r.must(strings.Fields(command)...), command)
		}
		require.Equal(t, 4, r.count("status = 'pending' AND id IN ('delayed', 'acked', 'held', 'dead1')"))
		require.Equal(t, 5, r.count("1 = 1"))
		require.Regexp(t, `\nwebhooks +1\n$`, r.must("redrive", "--all", "--topic", "webhooks"))
	})
}

func TestALongActionShowsProgressOnlyOnATerminal(t *testing.T) {
	eachDatabase(t, func(t *testing.T, url string) {
		r := newRig(t, url, "OUTBOX_TOPIC=mail")
		r.insert("mail", 1100, "NULL", "0")
		out, err := r.run(relay.Console{Terminal: true}, "cancel", "--all")
		require.NoError(t, err)
		require.Equal(t, "\r\x1b[Kmail: 1000 cancelled so far\r\x1b[Kmail: 1100 cancelled so far\r\x1b[KTOPIC  CANCELLED\nmail   1100\n", out)
		r.insert("mail", 1, "NULL", "0")
		require.Equal(t, "TOPIC  CANCELLED\nmail   1\n", r.must("cancel", "--all"))
	})
}
