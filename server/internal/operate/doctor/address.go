package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// fetchTimeout outlasts the 10 seconds for which our Caddyfile waits for a stopped
// server, so that Caddy's 502 is seen and the advice names the right cause.
const fetchTimeout = 15 * time.Second

func (d *doctor) checkAddress() {
	address := d.cfg.address()
	u, _ := url.Parse(address) // The settings have been checked.
	switch {
	case u.Scheme == "https" && !d.cfg.TrustsProxies:
		d.warn("address", "TRUSTED_PROXIES is not set, so everyone behind the HTTPS proxy shares one limit on sign-ins")
	case u.Scheme == "https":
		d.ok("address", "%s", address)
	case strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()).IsLoopback():
		d.warn("address", "%s works on this machine only: set PUBLIC_URL to an https address for phones", address)
		d.inPlainWords("The server's address works only on its own computer, so phones cannot open it.", "Unless you are only trying it out, put its https address in the setting PUBLIC_URL. "+inSettings)
	default:
		d.warn("address", "%s is not https: sessions travel in the clear, and phones cannot open the app offline", address)
	}
}

// checkReachable opens PUBLIC_URL as a leader would. The link to OSM that begins a
// sign-in names the application and the redirect URI, so it shows whether the
// server that answers has these settings. That link is not followed, and asking for it stores nothing.
func (d *doctor) checkReachable(ctx context.Context) {
	address := d.cfg.PublicURL
	if address == "" {
		return
	}
	// Without "moved", a server behind a proxy that rewrites Host would first redirect to itself.
	status, location, err := fetch(ctx, address+"/admin/login?moved=1")
	switch link := location.Query(); {
	case err != nil:
		d.warn("reachable", "PUBLIC_URL %s does not answer: %v", address, err)
	case status >= http.StatusInternalServerError:
		d.warn("reachable", "PUBLIC_URL %s answers %d: the proxy is up, so check that the server is running behind it", address, status)
	case !link.Has("redirect_uri"):
		d.warn("reachable", "PUBLIC_URL %s answers %d, but not as patrolsync does: check where the name and the proxy lead", address, status)
	case link.Get("redirect_uri") != d.cfg.redirectURI() || link.Get("client_id") != d.cfg.ClientID:
		d.warn("reachable", "PUBLIC_URL %s leads to a server with another PUBLIC_URL or OSM_CLIENT_ID: if you changed those, restart it", address)
	default:
		d.ok("reachable", "the server answers at %s", address)
	}
}

// fetch makes one GET, and returns where it redirects to without going there.
// Its error never quotes any part of the address, which may be a secret.
func fetch(ctx context.Context, address string) (status int, location url.URL, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, location, errors.New("it is not a valid address")
	}
	client := http.Client{
		// A connection that is kept would hide an expired certificate or a changed name.
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, location, explainFetch(err)
	}
	defer response.Body.Close()
	if to, err := response.Location(); err == nil {
		location = *to
	}
	return response.StatusCode, location, nil
}

func explainFetch(err error) error {
	var (
		dns         *net.DNSError
		certificate *tls.CertificateVerificationError
		network     *net.OpError
	)
	switch {
	case errors.As(err, &dns):
		return errors.New("its name was not found in DNS")
	case errors.As(err, &certificate):
		return errors.New("its certificate has expired, is for another name, or is not trusted")
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no reply came in %s, as when a firewall or a router does not pass the port on", fetchTimeout)
	case errors.As(err, &network) && network.Op == "dial":
		return fmt.Errorf("nothing is running there, or the network is down (%w)", network.Err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return errors.New("it speaks http, and not https")
	default:
		return errors.New("the connection was cut off, as when a proxy has no certificate yet")
	}
}
