package osmscript

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"
)

const longestAddress = 16 << 10

var errDeclined = errors.New("the sign-in was declined, by the user or by OSM")

// awaitCode sends a person to OSM's page, and returns the code that it sends them back with.
func (p *parts) awaitCode(ctx context.Context, page, state string) (string, error) {
	if address, ok := loopback(p.cfg.OSM.RedirectURL); ok && !p.cfg.Paste {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err == nil {
			p.say("Open this page in a browser on this machine, and sign in to OSM:\n\n  %s\n\n"+
				"If OSM refuses the http redirect URI, register an https one and use that as RedirectURL. You then paste the address at which the browser ends.", page)
			return serveCallback(ctx, listener, state)
		}
		p.say("Cannot wait for the browser here: %v", err)
	}
	p.say("Open this page in a browser, and sign in to OSM:\n\n  %s\n\nThen paste the address at which the browser ends, even if that page does not load.", page)
	for {
		line, err := readLine(ctx, p.cfg.In)
		if line = strings.TrimFunc(line, isDecoration); line != "" {
			code, problem := codeIn(line, state)
			if problem == nil || errors.Is(problem, errDeclined) {
				return code, problem
			}
			p.say("That will not do: %v. Paste the whole address.", problem)
		}
		if errors.Is(err, io.EOF) {
			return "", errors.New("the input ended with no usable address; run this once in a terminal")
		}
		if err != nil {
			return "", err
		}
	}
}

// loopback returns where to listen for redirectURL, if this process can.
func loopback(redirectURL string) (address string, ok bool) {
	u, err := url.Parse(redirectURL)
	if err != nil || u.Scheme != "http" || !strings.EqualFold(u.Hostname(), "localhost") && !net.ParseIP(u.Hostname()).IsLoopback() {
		return "", false
	}
	if u.Port() == "" {
		return net.JoinHostPort(u.Hostname(), "80"), true
	}
	return u.Host, true
}

// serveCallback ignores requests without the state, such as an old tab's.
func serveCallback(ctx context.Context, listener net.Listener, state string) (string, error) {
	type outcome struct {
		code string
		err  error
	}
	first := make(chan outcome, 1)
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		code, err := codeIn(req.URL.RequestURI(), state)
		if err != nil && !errors.Is(err, errDeclined) {
			http.Error(w, "That will not do: "+err.Error()+".", http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, "You can close this page, and go back to the terminal.\n")
		select {
		case first <- outcome{code, err}:
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer func() {
		// Shutdown lets the page be delivered. Close ends the spare connections that browsers open.
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _, _ = server.Shutdown(grace), server.Close(), listener.Close()
	}()
	select {
	case got := <-first:
		return got.code, got.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// isDecoration matches what gathers round an address on its way through a
// clipboard, a chat or a shell.
func isDecoration(r rune) bool {
	return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || strings.ContainsRune("\"'`<>“”‘’", r)
}

// codeIn reads only the query of an address, since browsers may hide the rest.
// Its errors never repeat the address, which holds a secret.
func codeIn(address, state string) (string, error) {
	address, _, _ = strings.Cut(strings.ReplaceAll(address, "&amp;", "&"), "#")
	_, encoded, _ := strings.Cut(address, "?")
	query, _ := url.ParseQuery(encoded) // What it cannot read is then missing.
	switch {
	case !query.Has("code") && !query.Has("error"):
		return "", errors.New("the address has no code in it")
	case query.Get("state") != state:
		return "", errors.New("the address is cut short, or is from another sign-in")
	case query.Has("error"):
		return "", errDeclined
	}
	return query.Get("code"), nil
}

// readLine reads a byte at a time, which leaves the rest of the input for the script.
func readLine(ctx context.Context, in io.Reader) (string, error) {
	var line []byte
	done := make(chan error, 1)
	go func() {
		var next [1]byte
		for len(line) <= longestAddress {
			if _, err := io.ReadFull(in, next[:]); err != nil || next[0] == '\n' || ctx.Err() != nil {
				done <- cmp.Or(err, context.Cause(ctx))
				return
			}
			line = append(line, next[0])
		}
		line = nil
		done <- fmt.Errorf("a line of the input is over %d KiB, so it is no address", longestAddress>>10)
	}()
	select {
	case err := <-done:
		return string(line), err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
