package publishtest_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/publishtest"
)

// A broker of your own, here one that posts each batch to a server.
func httpBroker(url string) publish.BrokerFunc {
	return func(ctx context.Context, batch publish.Batch) error {
		var body bytes.Buffer
		if err := gob.NewEncoder(&body).Encode(batch); err != nil {
			return err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, &body)
		if err != nil {
			return err
		}
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer res.Body.Close()
		switch res.StatusCode {
		case http.StatusOK:
			return nil
		case http.StatusNotFound:
			return publish.ErrDestination
		case http.StatusBadRequest:
			return publish.ErrRejected
		}
		return fmt.Errorf("the server answered %s", res.Status)
	}
}

// queues is that server. It refuses a request of over 64 KiB.
type queues struct {
	mu     sync.Mutex
	byName map[string][]publish.Message
}

func (q *queues) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var batch publish.Batch
	if gob.NewDecoder(http.MaxBytesReader(w, r.Body, 64<<10)).Decode(&batch) != nil {
		w.WriteHeader(http.StatusBadRequest)
	} else if queue, ok := q.byName[batch.Destination]; !ok {
		w.WriteHeader(http.StatusNotFound)
	} else {
		q.byName[batch.Destination] = append(queue, batch.Messages...)
	}
}

func (q *queues) create(name string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.byName[name] = nil
}

func (q *queues) read(name string) []publish.Message {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.byName[name])
}

func TestHTTPBroker(t *testing.T) {
	publishtest.TestBroker(t, func(t *testing.T, link *publishtest.Link) publishtest.Fixture {
		q := &queues{byName: map[string][]publish.Message{"orders": nil}}
		server := httptest.NewServer(q)
		t.Cleanup(server.Close)
		return publishtest.Fixture{
			Broker:      httpBroker("http://" + link.To(server.Listener.Addr().String())),
			Destination: "orders", Missing: "refunds", Create: func() { q.create("refunds") },
			Read: q.read, RefusedSize: 64 << 10,
		}
	})
}

// TestHTTPBroker runs the suite on a broker of a few lines. What the suite checks
// above all is how the broker sorts its errors.
func Example() {
	server := httptest.NewServer(&queues{})
	defer server.Close()
	fmt.Println(httpBroker(server.URL).Publish(context.Background(), publish.Batch{Destination: "refunds"}))
	// Output: the destination cannot be used
}
