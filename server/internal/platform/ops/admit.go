package ops

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/patrolsync/patrolsync/outbox/console"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

// admit is the rule of the operator API, whose callers are programs.
func (cfg Config) admit(w http.ResponseWriter, r *http.Request) *httpapi.Error {
	switch {
	case cfg.Settings.OpsToken == "":
		return cfg.admitLocal(r)
	case cfg.isToken(httpapi.Bearer(r)):
		return nil
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	return httpapi.Errorf(http.StatusUnauthorized, "unauthorized", "Send OPS_TOKEN as a bearer token.")
}

// console applies the same rule to the console, and also takes the token as a
// Basic password. The API does not, since a browser sends that again by itself,
// even with a request that another site's page makes.
func (cfg Config) console() http.Handler {
	pages := console.New(cfg.Store, console.Config{AllowActions: cfg.Settings.AdminEnabled, HidePayloads: !cfg.Settings.AdminEnabled, Logger: cfg.Logger})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var refusal *httpapi.Error
		if _, password, _ := r.BasicAuth(); cfg.Settings.OpsToken == "" {
			refusal = cfg.admitLocal(r)
		} else if !cfg.isToken(password) && !cfg.isToken(httpapi.Bearer(r)) {
			w.Header().Set("WWW-Authenticate", `Basic realm="Outbox console", charset="UTF-8"`)
			refusal = httpapi.Errorf(http.StatusUnauthorized, "unauthorized", "Give OPS_TOKEN as the password, with any user name.")
		}
		if refusal != nil {
			refusal.Write(w)
			return
		}
		pages.ServeHTTP(w, r)
	})
}

// isToken compares hashes, so that the time taken does not give away the token's length.
func (cfg Config) isToken(given string) bool {
	want, got := sha256.Sum256([]byte(cfg.Settings.OpsToken)), sha256.Sum256([]byte(strings.TrimSpace(given)))
	return subtle.ConstantTimeCompare(want[:], got[:]) == 1
}

// admitLocal is the rule where there is no token.
func (cfg Config) admitLocal(r *http.Request) *httpapi.Error {
	// The cross-origin check lets any GET pass, and reads are private too, so it is shown a POST.
	asWrite := &http.Request{Method: http.MethodPost, Host: r.Host, Header: r.Header, URL: r.URL}
	if !loopback(cfg.Addr.String()) || !loopback(r.Host) || new(http.CrossOriginProtection).Check(asWrite) != nil {
		return httpapi.Errorf(http.StatusForbidden, "forbidden",
			"Without OPS_TOKEN, this is served only on a loopback OPS_ADDR, to a loopback Host, and not to other sites' pages.")
	}
	return nil
}

func loopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
