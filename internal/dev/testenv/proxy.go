package testenv

import (
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy stands between a client and its Postgres, as a network that can fail does.
type Proxy struct {
	// URL connects to the database through the proxy.
	URL string

	generation atomic.Int64
	// freezeAt, if set, reports whether a write from the client is the last to get through on its connection.
	freezeAt atomic.Pointer[func([]byte) bool]
}

// NewProxy starts a proxy that stops after the test.
func NewProxy(tb testing.TB, databaseURL string) *Proxy {
	tb.Helper()
	u, err := url.Parse(databaseURL)
	require.NoError(tb, err)
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	target := u.Host
	u.Host = listener.Addr().String()
	p := &Proxy{URL: u.String()}

	var running sync.WaitGroup
	tb.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { p.serve(tb, client, target) })
		}
	})
	return p
}

// Silence makes the open connections drop whatever is sent, and never close. New ones work.
func (p *Proxy) Silence() { p.generation.Add(1) }

// FreezeAfter silences a connection just after it has passed on a write for which last is true.
func (p *Proxy) FreezeAfter(last func(written []byte) bool) { p.freezeAt.Store(&last) }

func (p *Proxy) serve(tb testing.TB, client net.Conn, target string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(tb.Context(), "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	var frozen atomic.Bool
	born, ended := p.generation.Load(), make(chan struct{}, 2)
	silent := func() bool { return frozen.Load() || p.generation.Load() != born }
	pass := func(from, to net.Conn) {
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if !silent() {
				if last := p.freezeAt.Load(); from == client && last != nil && (*last)(buffer[:n]) {
					frozen.Store(true)
				}
				_, _ = to.Write(buffer[:n]) // The other direction sees a broken connection too.
			}
			if err != nil {
				if !silent() {
					ended <- struct{}{}
				}
				return
			}
		}
	}
	go pass(client, server)
	go pass(server, client)
	select {
	case <-ended:
	case <-tb.Context().Done():
	}
}
