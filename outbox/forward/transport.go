package forward

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// defaultClient returns a copy of [http.DefaultClient] that pings its HTTP/2
// connections. Requests share such a connection and it outlives their timeouts,
// so without pings one that has gone silent would be used for ever.
func defaultClient(timeout time.Duration) http.Client {
	client := *http.DefaultClient
	if standard, ok := http.DefaultTransport.(*http.Transport); ok && client.Transport == nil {
		transport := standard.Clone()
		transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: timeout / 2, PingTimeout: timeout}
		transport.MaxIdleConnsPerHost = transport.MaxIdleConns // There is only one host.
		client.Transport = transport
	}
	return client
}

// watchDialing returns a context for a request, and a flag that is set while the
// request has no connection. A failure at that stage says nothing of its messages.
func watchDialing(ctx context.Context) (context.Context, *atomic.Bool) {
	dialing := new(atomic.Bool)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { dialing.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { dialing.Store(false) },
	}), dialing
}
