package osmclient

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
)

// TransportConfig configures [NewTransport]. Its zero value works.
type TransportConfig struct {
	// TLS is for roots or certificates of your own. The default trusts the system's roots.
	TLS *tls.Config
	// Proxy chooses a request's proxy, as in http.Transport. The default is
	// http.ProxyFromEnvironment. A proxy holds bytes of its own, so it must drop
	// them, and reset its connection to OSM, when its client's connection ends.
	Proxy func(*http.Request) (*url.URL, error)
}

// NewTransport returns the transport that [New] uses by default. Wrap it to
// trace or log calls.
//
// An ordinary connection goes on retransmitting for minutes after it is closed,
// and even after its process has died. A total that arrives so late erases the
// ones written since. This transport sends nothing once the request's context
// has ended or the process has died. On Linux it also stops by the context's
// deadline while the process is paused.
//
// Each request has an HTTP/1.1 connection of its own. So a dead connection
// costs one call, and a write on a dead line fails while connecting, which
// proves that it was not applied.
func NewTransport(cfg TransportConfig) http.RoundTripper {
	secure := &tls.Config{}
	if cfg.TLS != nil {
		secure = cfg.TLS.Clone()
	}
	secure.NextProtos = []string{"http/1.1"}
	if secure.ClientSessionCache == nil {
		secure.ClientSessionCache = tls.NewLRUClientSessionCache(0)
	}
	if cfg.Proxy == nil {
		cfg.Proxy = http.ProxyFromEnvironment
	}
	return transport{&http.Transport{
		Proxy: cfg.Proxy, DialContext: dial, DisableKeepAlives: true, OnProxyConnectResponse: checkTunnel,
		TLSClientConfig: secure, TLSHandshakeTimeout: connectTimeout,
	}}
}

// opProxyConnect is the Op of net/http's errors in reaching a proxy.
const opProxyConnect = "proxyconnect"

// checkTunnel gives a proxy's refusal an error that is safe to show. That of
// net/http quotes the reply, so the caller would hear only that the connection failed.
func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, reply *http.Response) error {
	if reply.StatusCode == http.StatusOK {
		return nil
	}
	return &net.OpError{Op: opProxyConnect, Net: "tcp", Err: fmt.Errorf("the proxy answered with status %d", reply.StatusCode)}
}

// connectTimeout ends a dial or a handshake that has outlived its request.
const connectTimeout = 30 * time.Second

type transport struct{ next *http.Transport }

// deadlineKey carries a request's deadline to dial, since net/http dials under
// a context that keeps only the request's values.
type deadlineKey struct{}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if deadline, ok := req.Context().Deadline(); ok {
		req = req.WithContext(context.WithValue(req.Context(), deadlineKey{}, deadline))
	}
	return t.next.RoundTrip(req)
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	// With a linger of 0, closing the socket discards whatever is undelivered.
	// That holds too when the kernel closes it for a process that was killed.
	tcp := conn.(*net.TCPConn)
	if err := tcp.SetLinger(0); err != nil {
		_ = conn.Close()
		return nil, err
	}
	if deadline, ok := ctx.Value(deadlineKey{}).(time.Time); ok {
		return expiringConn{Conn: conn, tcp: tcp, deadline: deadline}, nil
	}
	return conn, nil
}

// expiringConn sends nothing after its deadline. It embeds the interface and
// not the TCPConn, whose ReadFrom would go round Write.
type expiringConn struct {
	net.Conn
	tcp      *net.TCPConn
	deadline time.Time
}

func (c expiringConn) Write(p []byte) (int, error) {
	// A process that was paused can get here before the context's timer fires.
	left := time.Until(c.deadline)
	if left <= 0 {
		return 0, context.DeadlineExceeded
	}
	// The kernel counts from its first retransmission, and counts again when
	// part of the request is acknowledged. Half of the time leaves room for that.
	limitRetransmission(c.tcp, left/2)
	return c.Conn.Write(p)
}
