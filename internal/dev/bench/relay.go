package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/patrolsync/patrolsync/internal/dev/services"
)

// buildRelay builds the relay unless there is one already. It does so in the
// main module, since this one does not require the brokers' clients.
func (l *lab) buildRelay(ctx context.Context) error {
	if l.relay != "" {
		return nil
	}
	binary := filepath.Join(l.dir, "outbox-relay")
	out, err := exec.CommandContext(ctx, "go", "build", "-C", "../../..", "-o", binary, "./server/cmd/outbox-relay").CombinedOutput()
	if err != nil {
		return fmt.Errorf("build the relay (run this in internal/dev/bench, or pass -relay): %w\n%s", err, out)
	}
	l.relay = binary
	return nil
}

// relayQueue is delivered by the relay's own process. Its destinations count
// what arrives and do not decode it, so handle gets no payload.
type relayQueue struct {
	*ourQueue
	d *database
}

func openRelay(ctx context.Context, d *database) (relayQueue, error) {
	q, err := ours{}.newQueue(ctx, d)
	return relayQueue{q, d}, errors.Join(err, d.lab.buildRelay(ctx))
}

// run runs a command of the relay until ctx ends. It inherits no setting.
func (q relayQueue) run(ctx context.Context, command, destination string) error {
	log, err := os.Create(filepath.Join(q.d.lab.dir, "relay.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	relay := exec.CommandContext(ctx, q.d.lab.relay, command)
	relay.Env = []string{"DATABASE_URL=" + q.d.url, "OUTBOX_TOPIC=" + topic, "OPS_ADDR=127.0.0.1:0", destination}
	relay.Stdout, relay.Stderr = log, log
	if err = relay.Run(); ctx.Err() != nil {
		return nil
	}
	said, readErr := os.ReadFile(log.Name())
	return errors.Join(fmt.Errorf("the relay stopped: %s", said[max(0, len(said)-2000):]), err, readErr)
}

func (q relayQueue) drained(ctx context.Context) (bool, error) {
	left, err := q.unacked(ctx)
	return left == 0, err
}

type httpRelay struct{ relayQueue }

func openHTTPRelay(ctx context.Context, d *database) (queue, error) {
	q, err := openRelay(ctx, d)
	return httpRelay{q}, err
}

func (q httpRelay) consume(ctx context.Context, handle func([]byte)) error {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		for range bytes.Count(body, []byte(`"event_id"`)) {
			handle(nil)
		}
	}))
	defer endpoint.Close()
	return q.run(ctx, "forward", "CLOUD_INGESTION_URL="+endpoint.URL)
}

type natsRelay struct {
	relayQueue
	url    string
	stream jetstream.Stream
}

// openNATSRelay starts a server with one stream, which is kept in files.
func openNATSRelay(ctx context.Context, d *database) (queue, error) {
	q, err := openRelay(ctx, d)
	if err != nil {
		return nil, err
	}
	server, err := services.StartNATS(ctx, d.lab.log)
	if err != nil {
		return nil, err
	}
	d.closers = append(d.closers, func() { _ = server.Close() }) // The trial's figures stand even if this fails.
	conn, err := nats.Connect(server.URL)
	if err != nil {
		return nil, err
	}
	d.closers = append(d.closers, conn.Close)
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: topic, Subjects: []string{topic}})
	return natsRelay{q, server.URL, stream}, err
}

// consume polls the stream's count, since a subscriber would take processor time from the relay.
func (q natsRelay) consume(ctx context.Context, handle func([]byte)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopped := make(chan error)
	go func() { stopped <- q.run(ctx, "publish", "PUBLISH_URL="+q.url+"/"+topic) }()
	for seen := uint64(0); ; {
		select {
		case err := <-stopped:
			return err
		case <-time.After(10 * time.Millisecond):
		}
		info, err := q.stream.Info(ctx)
		if err != nil {
			cancel()
			return errors.Join(err, <-stopped)
		}
		for ; seen < info.State.Msgs; seen++ {
			handle(nil)
		}
	}
}
