package cli

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Problems collects what is wrong with the settings.
type Problems struct {
	// Getenv reads the variables that defaults depend on, such as PORT.
	Getenv func(string) string
	lines  []string
}

// Add notes a problem, as the rest of a sentence that starts with the setting's name.
func (p *Problems) Add(name, format string, args ...any) {
	p.lines = append(p.lines, "  "+name+" "+fmt.Sprintf(format, args...))
}

func (p *Problems) err() error {
	if len(p.lines) == 0 {
		return nil
	}
	slices.Sort(p.lines)
	return errors.New("wrong settings:\n" + strings.Join(slices.Compact(p.lines), "\n"))
}

// Address checks an address to listen on, and returns its port.
func (p *Problems) Address(name, value string) (port string) {
	_, port, err := net.SplitHostPort(value)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		p.Add(name, "is %q, and must be host:port or :port", value)
		return "0"
	}
	return port
}

// Origin checks an http or https URL with nothing after its host, and returns
// its plain form. A wrong one is not quoted, since it may hold a password.
func (p *Problems) Origin(name, value string) string {
	u, err := url.Parse(strings.TrimRight(value, "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" ||
		u.User != nil || u.Path+u.RawQuery+u.Fragment != "" {
		p.Add(name, "must be http:// or https:// and a host, with no path, as in https://scores.example.org")
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host)
}

// List splits a value at commas and spaces.
func List(value string) []string { return strings.Fields(strings.ReplaceAll(value, ",", " ")) }
