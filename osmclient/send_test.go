package osmclient_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func writeThrough(t *testing.T, baseURL string, transport http.RoundTripper) error {
	t.Helper()
	fake := osmtest.New(osmtest.Config{}).AddSample()
	cfg := fake.ClientConfig(baseURL)
	cfg.Transport = transport
	_, err := rig{fake, newClient(t, cfg), fake.Auth(osmtest.Leader)}.call(t.Context(), osmclient.EndpointSetPoints)
	require.Error(t, err)
	return err
}

func TestAWriteThatNeverLeftIsNotApplied(t *testing.T) {
	t.Run("the dial fails", func(t *testing.T) {
		transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Net: "tcp", Err: errors.New("connection refused")}
		}}
		err := writeThrough(t, "http://osm.invalid", transport)
		require.True(t, osmclient.NotApplied(err))
		require.ErrorIs(t, err, osmclient.ErrUnavailable)
		require.ErrorContains(t, err, "connection refused")
	})
	t.Run("the certificate is not trusted", func(t *testing.T) {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		defer server.Close()
		err := writeThrough(t, server.URL, nil)
		require.ErrorIs(t, err, osmclient.ErrUnavailable)
		require.True(t, osmclient.NotApplied(err))
		require.ErrorContains(t, err, "certificate")
	})
	t.Run("the fake is unreachable", func(t *testing.T) {
		fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
		fake.Inject(osmtest.Fault{Effect: osmtest.Unreachable, PatrolID: osmtest.Eagles})
		require.True(t, osmclient.NotApplied(writeThrough(t, "http://osm.invalid", fake.Transport())))
	})
}

// A transport may go on writing a request after it has returned an error.
func TestAWriteCalledUnsentCannotLeaveLater(t *testing.T) {
	var body io.Reader
	err := writeThrough(t, "http://osm.invalid", transportFunc(func(req *http.Request) (*http.Response, error) {
		body = req.Body
		return nil, context.DeadlineExceeded
	}))
	require.True(t, osmclient.NotApplied(err))
	sent, err := io.ReadAll(body)
	require.Error(t, err)
	require.Empty(t, sent)
}

// net/http resends over HTTP/2 after a GOAWAY or a protocol error, if it can rewind the body.
func TestAWriteCannotBeRewound(t *testing.T) {
	err := writeThrough(t, "http://osm.invalid", transportFunc(func(req *http.Request) (*http.Response, error) {
		require.Nil(t, req.GetBody)
		_, _ = req.Body.Read(make([]byte, 1))
		return nil, &net.OpError{Op: "dial", Err: errors.New("a second connection failed")}
	}))
	require.False(t, osmclient.NotApplied(err))
}

func TestAWriteResetOverHTTP2IsSentOnce(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		requests.Add(int32(req.ProtoMajor))
		panic(http.ErrAbortHandler)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	require.False(t, osmclient.NotApplied(writeThrough(t, server.URL, server.Client().Transport)))
	require.EqualValues(t, 2, requests.Load(), "one request, of version 2")
}

func TestEveryCallTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := osmtest.NewT(t, osmtest.Config{}).AddSample()
		fake.Inject(osmtest.Fault{Times: osmtest.Always, Before: func(ctx context.Context, _ osmtest.Call) { <-ctx.Done() }})
		for _, endpoint := range endpoints {
			start := time.Now()
			_, err := rig{fake, fake.Client(), fake.Auth(osmtest.Leader)}.call(t.Context(), endpoint)
			require.ErrorIs(t, err, osmclient.ErrUnavailable)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.False(t, osmclient.NotApplied(err))
			require.Equal(t, 10*time.Second, time.Since(start))
		}
	})
}

func TestBrokenHTTPIsNotQuoted(t *testing.T) {
	for _, raw := range []string{
		osmtest.MemberName + "\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n[]",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n[]\r\n0\r\n" + osmtest.MemberName + "\r\n\r\n",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.Copy(io.Discard, req.Body)
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, raw)
				_ = conn.Close()
			}
		}))
		err := writeThrough(t, server.URL, server.Client().Transport)
		server.Close()
		require.ErrorIs(t, err, osmclient.ErrUnavailable)
		require.False(t, osmclient.NotApplied(err))
		require.NotContains(t, err.Error(), osmtest.MemberName)
	}
}

func TestOtherErrorsProveNothing(t *testing.T) {
	for _, err := range []error{nil, io.EOF, context.Canceled, osmclient.ErrForbidden, &osmclient.Error{}} {
		require.False(t, osmclient.NotApplied(err))
	}
}
