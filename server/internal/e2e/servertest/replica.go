package servertest

import (
	"context"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/server/internal/app"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

// Replica is a running server. It is stopped when the test ends.
type Replica struct {
	// Public and Ops are clients of its two listeners, with no session.
	Public, Ops Client

	cluster *Cluster
	// ended is closed once result is set.
	ended  chan struct{}
	result error
	ask    func()
	once   sync.Once
	// process is nil for a replica in this process.
	process *os.Process
}

// Start runs a replica in this process. Each of extra is NAME=value, for it alone.
func (c *Cluster) Start(extra ...string) *Replica {
	c.t.Helper()
	var cfg app.Config
	require.NoError(c.t, cli.Load(&cfg, c.with(extra)))
	ctx, cancel := context.WithCancel(context.Background())
	own := &Logs{}
	r := &Replica{cluster: c, ask: cancel}
	return r.launch(own, func() error { return app.Run(ctx, cfg, cli.NewLogger(io.MultiWriter(c.Logs, own), cfg.Log), nil) })
}

// StartProcess is Start with the real program. The tests' TestMain must call Main.
func (c *Cluster) StartProcess(extra ...string) *Replica {
	c.t.Helper()
	cmd, own := Command(c.t, c.with(extra), "serve"), &Logs{}
	cmd.Stderr = io.MultiWriter(c.Logs, own)
	require.NoError(c.t, cmd.Start())
	r := &Replica{cluster: c, process: cmd.Process, ask: func() { _ = cmd.Process.Signal(syscall.SIGTERM) }}
	return r.launch(own, cmd.Wait)
}

func (r *Replica) launch(own *Logs, run func() error) *Replica {
	t := r.cluster.t
	t.Helper()
	r.ended = make(chan struct{})
	go func() {
		defer close(r.ended)
		r.result = run()
	}()
	t.Cleanup(r.Stop)
	Await(t, "the server to listen", func() bool {
		select {
		case <-r.ended:
			require.FailNow(t, "the server did not start", "%v", r.result)
		default:
		}
		return len(own.Find("event", "listening")) > 0
	})
	line := own.Find("event", "listening")[0]
	r.Public, r.Ops = NewClient(t, "http://"+line["addr"].(string)), NewClient(t, "http://"+line["ops_addr"].(string))
	return r
}

// Stop stops the replica gracefully, and fails the test unless it ends well.
func (r *Replica) Stop() {
	r.once.Do(func() {
		r.Public.closeIdle()
		r.Ops.closeIdle()
		r.ask()
		<-r.ended
		assert.NoError(r.cluster.t, r.result)
	})
}

// Kill is kill -9, for a replica from StartProcess.
func (r *Replica) Kill() {
	r.once.Do(func() {
		assert.NoError(r.cluster.t, r.process.Kill())
		<-r.ended
	})
}
