package osmclient

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
)

const (
	// A wait of more than longestWait is taken for a garbled header. A Unix time in
	// the place of seconds from now would otherwise stop a user for decades.
	longestWait = 7 * 24 * time.Hour
	// defaultWait follows a 429 that does not say how long to wait.
	defaultWait = time.Minute
	// longestHeader bounds what is kept of a header's text.
	longestHeader = 64
)

func parseMeta(status int, h http.Header, now time.Time) Meta {
	meta := Meta{Status: status}
	if remaining, ok := headerCount(h, "X-Ratelimit-Remaining"); ok {
		meta.Budget = &Budget{Remaining: remaining}
		meta.Budget.Limit, _ = headerCount(h, "X-Ratelimit-Limit")
		if wait, ok := headerSeconds(h, "X-Ratelimit-Reset"); ok {
			meta.Budget.Reset = now.Add(wait)
		}
	}
	if dates := h.Values("X-Deprecated"); len(dates) > 0 {
		meta.Deprecated = cmp.Or(text.Clean(strings.TrimSpace(dates[0]), longestHeader), "unknown")
	}
	return meta
}

// retryAt returns when a 429 ends. That is at least a second from now, so that a
// 429 cannot start a tight loop.
func retryAt(h http.Header, now time.Time) time.Time {
	wait, ok := headerSeconds(h, "Retry-After")
	if date, err := http.ParseTime(strings.TrimSpace(h.Get("Retry-After"))); err == nil {
		wait = date.Sub(now)
		ok = wait <= longestWait
	}
	if !ok {
		wait, ok = headerSeconds(h, "X-Ratelimit-Reset")
	}
	if !ok {
		wait = defaultWait
	}
	return now.Add(max(wait, time.Second))
}

func headerCount(h http.Header, name string) (int, bool) {
	n, err := strconv.ParseInt(strings.TrimSpace(h.Get(name)), 10, 32)
	if err != nil || n < 0 {
		return 0, false
	}
	return int(n), true
}

func headerSeconds(h http.Header, name string) (time.Duration, bool) {
	n, ok := headerCount(h, name)
	wait := time.Duration(n) * time.Second
	return wait, ok && wait <= longestWait
}
