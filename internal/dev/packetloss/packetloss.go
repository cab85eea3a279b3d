// Package packetloss is a loopback listener that can lose the packets of one of
// its own connections. The sender's kernel then retransmits them, as it does on
// a bad line, which no fault above the socket can imitate.
//
// It uses socket filters, so it needs Linux but no privilege.
package packetloss

import (
	"errors"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// What a segment starts with, for [Listener.Drop].
const (
	// Write starts a write to OSM in plain HTTP.
	Write = "POST /ext/"
	// TLSData starts any request in TLS.
	TLSData = "\x17\x03\x03"
)

// Listener accepts connections on 127.0.0.1.
type Listener struct {
	*net.TCPListener

	mu    sync.Mutex
	conns map[*conn]bool // those that are open, apart from any that a Loss has caught
	armed *Loss
}

// Listen returns a listener that is closed when the test ends.
func Listen(tb testing.TB) *Listener {
	tb.Helper()
	var config net.ListenConfig
	config.SetMultipathTCP(false) // A multipath socket takes no filter.
	tcp, err := config.Listen(tb.Context(), "tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = tcp.Close() })
	return &Listener{TCPListener: tcp.(*net.TCPListener), conns: map[*conn]bool{}}
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	tcp, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	c := &conn{TCPConn: tcp, listener: l}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[c] = true
	// The socket has the filter that the listener had when it connected.
	if l.armed == nil {
		dropNothing(tcp)
	} else {
		_ = dropPrefix(tcp, l.armed.prefix) // It worked on the listener.
	}
	return c, nil
}

type conn struct {
	*net.TCPConn
	listener *Listener
	dropped  uint32 // by the kernel, before the present Drop
	onClose  func()
}

func (c *conn) Close() error {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	delete(c.listener.conns, c)
	if c.onClose != nil {
		c.onClose()
	}
	return c.TCPConn.Close()
}

// Loss is the loss of one connection's packets.
type Loss struct {
	// Caught is closed when a connection has begun to lose its packets.
	Caught chan struct{}
	// Closed is closed when the server has closed that connection. Nothing that
	// was sent on it can arrive after that.
	Closed chan struct{}

	listener *Listener
	prefix   string
	victim   *conn
}

// Drop catches the next connection, open already or not, that sends a segment
// starting with prefix. That segment and all that follow it are lost, until Heal.
func (l *Listener) Drop(prefix string) (*Loss, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.armed != nil {
		return nil, errors.New("packetloss: an earlier Drop has caught nothing yet")
	}
	// A new connection inherits this filter, so its first segment cannot outrun Accept.
	if err := dropPrefix(l.TCPListener, prefix); err != nil {
		return nil, err
	}
	for c := range l.conns {
		c.dropped = countDropped(c)
		_ = dropPrefix(c, prefix) // It worked on the listener.
	}
	loss := &Loss{Caught: make(chan struct{}), Closed: make(chan struct{}), listener: l, prefix: prefix}
	l.armed = loss
	go func() {
		for loss.stillLooking() {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	return loss, nil
}

// stillLooking catches the first connection whose filter has dropped something.
// Any other that lost a segment meanwhile recovers with its next retransmission.
func (loss *Loss) stillLooking() bool {
	l := loss.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.armed != loss {
		return false
	}
	for c := range l.conns {
		if countDropped(c) > c.dropped && dropPrefix(c, "") == nil {
			delete(l.conns, c)
			l.disarm()
			loss.victim, c.onClose = c, sync.OnceFunc(func() { close(loss.Closed) })
			close(loss.Caught)
			return false
		}
	}
	return true
}

func (l *Listener) disarm() {
	l.armed = nil
	dropNothing(l.TCPListener)
	for c := range l.conns {
		dropNothing(c)
	}
}

// Heal lets the connection's packets through again or, if none was caught,
// calls the Drop off. It may be called more than once.
func (loss *Loss) Heal() {
	l := loss.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.armed == loss:
		l.disarm()
	case loss.victim != nil:
		dropNothing(loss.victim)
		// If the sender's reset was lost too, a probe draws another, and the server closes.
		_ = loss.victim.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second})
	}
}
