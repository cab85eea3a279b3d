package publishtest

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Link is the network between a broker's client and its server, which the suite
// breaks. It is a TCP proxy on loopback, and must be able to read the payloads,
// so the client should use no TLS.
type Link struct {
	t *testing.T
	// mute discards what the server sends, and lostReply says that it has been set once.
	mute, lostReply atomic.Bool

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

// To returns the host:port at which the client reaches the server at address.
func (l *Link) To(address string) string {
	listener, err := new(net.ListenConfig).Listen(l.t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(l.t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { l.carry(client, address) })
		}
	})
	l.t.Cleanup(func() {
		_ = listener.Close()
		l.cut()
		running.Wait()
	})
	return listener.Addr().String()
}

func (l *Link) carry(client net.Conn, address string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(context.Background(), "tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	if !l.admit(client, server) {
		return
	}
	go func() {
		_, _ = io.Copy(tap{server, l.seeRequest}, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(tap{client, func([]byte) bool { return !l.mute.Load() }}, server)
}

func (l *Link) admit(conns ...net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.down {
		l.conns = append(l.conns, conns...)
	}
	return !l.down
}

// cut closes every connection, and closes new ones until restore.
func (l *Link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.down, l.conns = true, nil
}

func (l *Link) restore() {
	l.mute.Store(false)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}

// loseReply is the payload whose reply is lost, along with all others until
// restore. No four bytes of it repeat, so a client's compression leaves it whole.
const loseReply = `"qZ7xk2Vw9JmT4bHy"`

// tap is a writer that passes on only what keep returns true for.
type tap struct {
	to   io.Writer
	keep func([]byte) bool
}

func (t tap) Write(p []byte) (int, error) {
	if !t.keep(p) {
		return len(p), nil
	}
	return t.to.Write(p)
}

func (l *Link) seeRequest(p []byte) bool {
	if bytes.Contains(p, []byte(loseReply)) && l.lostReply.CompareAndSwap(false, true) {
		l.mute.Store(true)
	}
	return true
}
