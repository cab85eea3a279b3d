package servertest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Client calls one listener. It follows no redirect and keeps no cookie. Its
// calls may be made from any goroutine.
type Client struct {
	URL string

	t      testing.TB
	http   *http.Client
	header []string
}

// NewClient returns a client of the listener at url.
func NewClient(t testing.TB, url string) Client {
	return Client{URL: url, t: t, http: &http.Client{
		Transport: &http.Transport{MaxIdleConnsPerHost: 32}, Timeout: patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// With returns a client that also sends headers, given as name, value, name, value.
// An empty value removes one.
func (c Client) With(header ...string) Client {
	c.header = append(append([]string{}, c.header...), header...)
	return c
}

func (c Client) addHeaders(header http.Header) {
	for i := 0; i < len(c.header); i += 2 {
		if header.Del(c.header[i]); c.header[i+1] != "" {
			header.Set(c.header[i], c.header[i+1])
		}
	}
}

// closeIdle spares a stopping server its wait for connections that never sent a request.
func (c Client) closeIdle() {
	if c.http != nil {
		c.http.CloseIdleConnections()
	}
}

// Reply is a whole response.
type Reply struct {
	Status int
	Header http.Header
	Body   string

	t testing.TB
}

// Try sends a request and returns any error of the connection.
func (c Client) Try(method, path string, body io.Reader) (Reply, error) {
	return c.TryContext(context.Background(), method, path, body)
}

// TryContext is Try for a client that hangs up when ctx ends.
func (c Client) TryContext(ctx context.Context, method, path string, body io.Reader) (Reply, error) {
	reply := Reply{t: c.t}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, body)
	if err != nil {
		return reply, err
	}
	c.addHeaders(request.Header)
	response, err := c.http.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	reply.Status, reply.Header, reply.Body = response.StatusCode, response.Header, string(content)
	return reply, err
}

// Do sends a request, and fails the test if no reply comes.
func (c Client) Do(method, path, body string) Reply {
	c.t.Helper()
	reply, err := c.Try(method, path, strings.NewReader(body))
	assert.NoError(c.t, err)
	return reply
}

// Get is Do with GET.
func (c Client) Get(path string) Reply { return c.Do(http.MethodGet, path, "") }

// Post is Do with POST.
func (c Client) Post(path, body string) Reply { return c.Do(http.MethodPost, path, body) }

// Want stops the test unless the reply has the status.
func (r Reply) Want(status int) Reply {
	r.t.Helper()
	require.Equal(r.t, status, r.Status, r.Body)
	return r
}

// WantError checks that the reply is this error, with a message that mentions something.
func (r Reply) WantError(status int, code, mention string) {
	r.t.Helper()
	body := Decode[struct{ Error, Message string }](r.Want(status))
	assert.Equal(r.t, "application/json", r.Header.Get("Content-Type"))
	assert.Equal(r.t, code, body.Error, r.Body)
	assert.NotEmpty(r.t, body.Message)
	assert.Contains(r.t, body.Message, mention)
}

// Cookie returns the cookie that the reply sets whose name starts with prefix.
func (r Reply) Cookie(prefix string) *http.Cookie {
	r.t.Helper()
	for _, cookie := range (&http.Response{Header: r.Header}).Cookies() {
		if strings.HasPrefix(cookie.Name, prefix) {
			return cookie
		}
	}
	require.FailNow(r.t, "no cookie "+prefix)
	return nil
}

// Decode returns the reply's JSON as a T.
func Decode[T any](r Reply) (value T) {
	r.t.Helper()
	require.NoError(r.t, json.Unmarshal([]byte(r.Body), &value), r.Body)
	return value
}
