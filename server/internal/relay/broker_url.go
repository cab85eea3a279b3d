package relay

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// brokerURL is what the URLs of Kafka and NATS have in common.
type brokerURL struct {
	// hosts are each host:port.
	hosts       []string
	destination string
	query       url.Values
	// tls is nil if the connection is plain.
	tls *tls.Config
}

// parseBrokerURL refuses a parameter that it does not know, since a mistyped
// tls=true would send a password in the clear.
func parseBrokerURL(u *url.URL, usualPort string, parameters ...string) (b brokerURL, err error) {
	parameters = append([]string{"tls", "tls_ca", "tls_cert", "tls_key"}, parameters...)
	// The end of a password that lands in the path would be quoted in errors, as the destination.
	splitPassword := strings.Contains(cmp.Or(u.RawPath, u.Path), "@") || u.User == nil && strings.Contains(u.RawQuery, "@")
	if b.query, err = url.ParseQuery(u.RawQuery); err != nil || u.Fragment != "" || splitPassword {
		return b, errors.New("has a character that must be percent-encoded, such as a # ? or / in a password")
	}
	for name := range b.query {
		if !slices.Contains(parameters, name) {
			return b, fmt.Errorf("has a parameter that is none of %s", strings.Join(parameters, ", "))
		}
	}
	for host := range strings.SplitSeq(u.Host, ",") {
		address := url.URL{Host: host}
		if address.Hostname() == "" {
			return b, errors.New("has an empty host")
		}
		b.hosts = append(b.hosts, net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), usualPort)))
	}
	b.destination = strings.Trim(u.Path, "/")
	b.tls, err = tlsConfig(b.query)
	return b, err
}

// tlsConfig returns nil unless the query has tls=true or names one of the files.
func tlsConfig(query url.Values) (*tls.Config, error) {
	ca, cert, key := query.Get("tls_ca"), query.Get("tls_cert"), query.Get("tls_key")
	hasFiles := ca+cert+key != ""
	enabled, err := strconv.ParseBool(cmp.Or(query.Get("tls"), strconv.FormatBool(hasFiles)))
	switch {
	case err != nil:
		return nil, errors.New("has a tls that is neither true nor false")
	case !enabled && hasFiles:
		return nil, errors.New("has tls=false, and also a file for TLS")
	case !enabled:
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("has a tls_ca that cannot be read: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New("has a tls_ca that holds no PEM certificate")
		}
	}
	if cert != "" || key != "" {
		// The files are read for each connection, so that a renewed certificate needs no restart.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(cert, key)
			return &pair, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("needs a tls_cert and a tls_key that belong together: %w", err)
		}
	}
	return config, nil
}
