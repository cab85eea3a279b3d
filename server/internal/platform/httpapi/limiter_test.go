package httpapi

import (
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBurstThenRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewLimiter[string](true, time.Second, 3)
		allowed := func(key string) bool { _, ok := limiter.Take(key); return ok }
		for range 3 {
			require.True(t, allowed("a"))
		}
		wait, ok := limiter.Take("a")
		require.False(t, ok)
		require.Equal(t, time.Second, wait)
		require.True(t, allowed("b"))
		require.False(t, allowed("a"), "a sweep must keep a bucket in use")

		time.Sleep(wait)
		require.True(t, allowed("a"))
		require.False(t, allowed("a"))
	})
}

func TestIdleCallersAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewLimiter[int](true, time.Second, 3)
		for key := range 10_000 {
			limiter.Take(key)
			time.Sleep(100 * time.Millisecond)
		}
		require.Less(t, len(limiter.buckets), 50)
	})
}

func TestCaller(t *testing.T) {
	proxies := Proxies{netip.MustParsePrefix("10.0.0.0/8")}
	for _, c := range []struct{ peer, forwarded, want string }{
		{"192.0.2.1:99", "198.51.100.1", "192.0.2.1"},
		{"10.0.0.1:99", "", "10.0.0.1"},
		{"10.0.0.1:99", "203.0.113.9, 198.51.100.1 , 10.0.0.2", "198.51.100.1"},
		{"[::ffff:10.0.0.1]:99", "198.51.100.1:4000", "198.51.100.1"},
		{"10.0.0.1:99", "198.51.100.1, unknown", "10.0.0.1"},
		{"[2001:db8::1:2]:99", "", "2001:db8::"},
	} {
		r := &http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": {c.forwarded}}}
		require.Equal(t, c.want, proxies.Caller(r).String(), "%+v", c)
	}
}
