package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/memdedupe"
	"github.com/patrolsync/patrolsync/outbox/forward"
	"github.com/patrolsync/patrolsync/server/internal/relay"
)

const patience = 90 * time.Second

// The test binary is also the relay, so its processes run under the race detector when it does.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_RELAY") != "" {
		main()
		return
	}
	// These tests mostly wait, so more can run than there are cores. A flag still overrides it.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	m.Run()
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	// Most conditions count a table's rows, so a long wait asks less often and leaves the cores to the relays.
	for start := time.Now(); !condition(); time.Sleep(min(10*time.Millisecond+time.Since(start)/8, 200*time.Millisecond)) {
		require.Less(t, time.Since(start), patience, "waiting for %s", what)
	}
}

// rig is a migrated database, and the whole environment of the relays on it.
type rig struct {
	t   *testing.T
	db  *sql.DB
	env []string
}

func newRig(t *testing.T, url string, env ...string) *rig {
	r := &rig{t: t, db: testenv.Open(t, url), env: append([]string{
		"BE_THE_RELAY=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0", "DATABASE_URL=" + url, "OPS_ADDR=127.0.0.1:0",
		"SYNC_INTERVAL_MS=50", "OUTBOX_BACKOFF_INITIAL_MS=10",
	}, env...)}
	r.must("migrate")
	return r
}

func (r *rig) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(r.t, err)
	cmd := exec.CommandContext(r.t.Context(), self, args...)
	cmd.Env, cmd.Dir = r.env, r.t.TempDir()
	return cmd
}

// run runs a command that ends by itself, in this process, which is far quicker than starting another.
func (r *rig) run(console relay.Console, args ...string) (string, error) {
	env := map[string]string{}
	for _, setting := range r.env {
		name, value, _ := strings.Cut(setting, "=")
		env[name] = value
	}
	var out strings.Builder
	console.Out, console.Log = &out, &out
	err := run(r.t.Context(), args, func(name string) string { return env[name] }, console)
	return out.String(), err
}

// must runs a command that succeeds, and returns its output.
func (r *rig) must(args ...string) string {
	r.t.Helper()
	out, err := r.run(relay.Console{}, args...)
	require.NoError(r.t, err, out)
	return out
}

// fails runs a command that fails, and returns its output and its error.
func (r *rig) fails(args ...string) string {
	r.t.Helper()
	out, err := r.run(relay.Console{}, args...)
	require.Error(r.t, err, out)
	return out + err.Error()
}

func (r *rig) onSQLite() bool {
	return strings.Contains(strings.Join(r.env, " "), "DATABASE_URL=sqlite:")
}

// scaled gives SQLite a tenth of the rows. It is pure Go, which the race
// detector slows until replicas starve for its one write lock.
func (r *rig) scaled(rows int) int {
	if r.onSQLite() {
		return rows / 10
	}
	return rows
}

// insert adds n rows by plain SQL. Their payloads count from 1, as does i in key and priority.
func (r *rig) insert(topic string, n int, key, priority string) {
	r.t.Helper()
	payload := "to_json(i)"
	if r.onSQLite() {
		payload = "i"
	}
	_, err := r.db.ExecContext(r.t.Context(), fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		INSERT INTO outbox_messages (topic, payload, partition_key, priority) SELECT '%s', %s, %s, %s FROM n`, n, topic, payload, key, priority))
	require.NoError(r.t, err)
}

// count returns -1 while the database is away.
func (r *rig) count(where string) (n int) {
	if r.db.QueryRowContext(r.t.Context(), "SELECT count(*) FROM outbox_deliveries JOIN outbox_messages USING (id, topic) WHERE "+where).Scan(&n) != nil {
		return -1
	}
	return n
}

func (r *rig) await(n int, where string) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(n, " rows with ", where), func() bool { return r.count(where) == n })
}

// process is a running relay.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output string
	addr   string
	exited chan struct{}
}

func (r *rig) start(args ...string) *process {
	r.t.Helper()
	p := r.launch(args...)
	eventually(r.t, "the relay to start", func() bool {
		gone := p.gone()
		match := regexp.MustCompile(`"ops_addr":"([^"]+)"`).FindStringSubmatch(p.log())
		if match != nil {
			p.addr = match[1]
		}
		require.False(r.t, gone && match == nil, p.log())
		return match != nil
	})
	return p
}

func (r *rig) launch(args ...string) *process {
	out, err := os.CreateTemp(r.t.TempDir(), "output")
	require.NoError(r.t, err)
	defer out.Close()
	p := &process{t: r.t, cmd: r.command(args...), output: out.Name(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = out, out
	require.NoError(r.t, p.cmd.Start())
	go func() { _ = p.cmd.Wait(); close(p.exited) }()
	r.t.Cleanup(func() {
		p.kill()
		assert.NotContains(r.t, p.log(), "DATA RACE")
		if log := p.log(); r.t.Failed() {
			r.t.Log(log[max(0, len(log)-2000):])
		}
	})
	return p
}

func (p *process) log() string {
	log, _ := os.ReadFile(p.output)
	return string(log)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// stop lets the process give its claims back.
func (p *process) stop() {
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	<-p.exited
}

func (p *process) gone() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// call returns the status and the body of an operator's request.
func (p *process) call(method, path, body string) string {
	p.t.Helper()
	req, err := http.NewRequestWithContext(p.t.Context(), method, "http://"+p.addr+path, strings.NewReader(body))
	require.NoError(p.t, err)
	req.Header.Set("Content-Type", "application/json")
	res, err := http.DefaultClient.Do(req)
	require.NoError(p.t, err)
	defer res.Body.Close()
	reply, err := io.ReadAll(res.Body)
	require.NoError(p.t, err)
	return fmt.Sprint(res.StatusCode, " ", strings.TrimSpace(string(reply)))
}

func (p *process) awaitReady(pattern string) {
	p.t.Helper()
	eventually(p.t, "readiness "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(p.call("GET", "/api/ready", "")) })
}

// cloud is a receiver of numbered payloads.
type cloud struct {
	mu      sync.Mutex
	arrived []int
	applied []int
}

// newCloud points r's relays at a receiver. If answer returns a status, that is
// the reply, and the receiver does not see the request.
func (r *rig) newCloud(answer func(c *cloud, payloads []int) int) *cloud {
	c := &cloud{}
	number := func(e forward.Event) (n int) {
		assert.NoError(r.t, json.Unmarshal(e.Payload, &n))
		return n
	}
	receiver, err := forward.NewReceiver(forward.ReceiverConfig{
		Token: "s3cret", Deduper: dedupe.New(memdedupe.New(nil), dedupe.Config{}),
		Apply: func(_ context.Context, e forward.Event) error {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.applied = append(c.applied, number(e))
			return nil
		},
	})
	require.NoError(r.t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		var request struct{ Events []forward.Event }
		if json.Unmarshal(body, &request) != nil {
			return // Its sender was killed.
		}
		var payloads []int
		for _, e := range request.Events {
			payloads = append(payloads, number(e))
		}
		c.mu.Lock()
		c.arrived = append(c.arrived, payloads...)
		c.mu.Unlock()
		if status := answer(c, payloads); status != 0 {
			w.WriteHeader(status)
			return
		}
		// A request is applied whole even if its sender has died, which is what makes duplicates.
		req = req.WithContext(context.WithoutCancel(req.Context()))
		req.Body = io.NopCloser(strings.NewReader(string(body)))
		receiver.ServeHTTP(w, req)
	}))
	r.t.Cleanup(server.Close)
	r.env = append(r.env, "CLOUD_INGESTION_URL="+server.URL, "CLOUD_INGESTION_TOKEN=s3cret")
	return c
}

func acceptAll(*cloud, []int) int { return 0 }

func (c *cloud) seen() (arrived, applied []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return append([]int(nil), c.arrived...), append([]int(nil), c.applied...)
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i+1)
	}
	return all
}

// gate holds requests back until it is opened or its test ends.
func gate(t *testing.T) (wait, open func()) {
	ctx, open := context.WithCancel(t.Context())
	return func() { <-ctx.Done() }, open
}
