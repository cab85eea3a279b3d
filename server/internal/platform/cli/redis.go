package cli

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

// ParseRedisURL reads a Redis URL like example. Its error is the rest of a sentence that
// starts with the setting's name, and never quotes the URL, which may hold a password.
func ParseRedisURL(value, example string) (rueidis.ClientOption, error) {
	malformed := fmt.Errorf("must be like %s, or rediss:// for TLS", example)
	u, err := url.Parse(value)
	if err != nil {
		return rueidis.ClientOption{}, malformed
	}
	u.Path = strings.TrimRight(u.Path, "/")
	options, err := rueidis.ParseURL(u.String())
	if err != nil {
		return options, malformed
	}
	// The client ignores a parameter that it does not know, and would send the password in the clear.
	if options.TLSConfig == nil && asksForTLS(u.Query()) {
		return options, errors.New("has a parameter for TLS, which Redis does not take: start it with rediss://")
	}
	return options, nil
}

func asksForTLS(query url.Values) bool {
	for name := range query {
		on, err := strconv.ParseBool(query.Get(name))
		if name = strings.ToLower(name); (on || err != nil) && (strings.HasPrefix(name, "tls") || strings.HasPrefix(name, "ssl")) {
			return true
		}
	}
	return false
}
