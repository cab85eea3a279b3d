package osmclient

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
)

const maxReplyBytes = 8 << 20

var (
	blockTitle = regexp.MustCompile(`(?i)<title[^>]*>\s*Online\s+Scout\s+Manager\s+\(OSM\):\s*Blocked\s*</title`)
	loggedOut  = regexp.MustCompile(`(?i)\b((must|to)\s+be|not)\s+(logged|signed)[\s-]*in\b|\b(un|not\s+)authenticated\b`)
)

// reply is an HTTP response that has been read, but not yet checked for errors.
type reply struct {
	endpoint Endpoint
	at       time.Time
	meta     Meta
	header   http.Header
	raw      []byte
	body     []byte // raw without a byte order mark or surrounding space
	readErr  error
	fields   object // nil unless the body is an object
}

func readReply(endpoint Endpoint, resp *http.Response, now time.Time) reply {
	r := reply{endpoint: endpoint, at: now, header: resp.Header, meta: parseMeta(resp.StatusCode, resp.Header, now)}
	r.raw, r.readErr = io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes+1))
	r.body = bytes.TrimSpace(bytes.TrimPrefix(r.raw, []byte("\uFEFF")))
	r.fields, _ = parseObject(r.body)
	return r
}

// failure returns the error that the reply stands for, or nil for a 200 with a
// body that reports none. The order matters: a block outranks everything, and
// a page of HTML may be a proxy's, so its status says nothing of a login.
func (r reply) failure() error {
	status, html := r.meta.Status, r.isHTML()
	switch {
	case len(r.header.Values("X-Blocked")) > 0:
		return r.fail(ErrBlocked, "the reply has the header X-Blocked")
	case html && blockTitle.Match(r.body):
		return r.fail(ErrBlocked, "the reply is the block page")
	case status == http.StatusTooManyRequests:
		return &Error{Endpoint: r.endpoint, Kind: ErrRateLimited, Status: status, Until: retryAt(r.header, r.at)}
	case r.readErr != nil:
		return &Error{Endpoint: r.endpoint, Kind: ErrUnavailable, Status: status, Detail: describe(r.readErr), Cause: r.readErr}
	case html:
		return r.fail(ErrUnavailable, "the reply is a page of HTML")
	case len(r.raw) > maxReplyBytes:
		return r.misread(fmt.Errorf("$ is over %d MiB", maxReplyBytes>>20))
	}
	if kind := r.kind(); kind != nil {
		return r.fail(kind, r.grantProblem())
	}
	if len(r.body) == 0 {
		return r.fail(ErrUnavailable, "the reply is empty")
	}
	return nil
}

// kind reads the status together with the error code in the body.
func (r reply) kind() error {
	status, code := r.meta.Status, r.errorCode()
	if r.endpoint == EndpointToken {
		switch {
		case code == "invalid_client" && status < http.StatusInternalServerError:
			return ErrInvalidClient
		case status == http.StatusBadRequest && code == "invalid_grant", status == http.StatusUnauthorized && code != "":
			return ErrRevoked
		case status == http.StatusUnauthorized, status == http.StatusForbidden:
			return ErrUnavailable
		}
	} else if code == "access-error-2" && (status == http.StatusOK || status == http.StatusForbidden) {
		return ErrTokenDead
	}
	switch status {
	case http.StatusOK:
		if string(r.fields["status"]) == "false" {
			return ErrRefused
		}
		return nil
	case http.StatusUnauthorized:
		return ErrTokenDead
	case http.StatusForbidden:
		if r.saysLoggedOut() {
			return ErrTokenDead
		}
		return ErrForbidden
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		return ErrInvalidRequest
	case http.StatusGone:
		return ErrGone
	default:
		return ErrUnavailable
	}
}

// errorCode reads "error", which is a string or an object with a "code".
func (r reply) errorCode() string {
	var code string
	if raw := r.fields["error"]; raw == nil || json.Unmarshal(raw, &code) == nil {
		return code
	}
	detail, _ := parseObject(r.fields["error"])
	return detail.text("code")
}

// grantProblem explains the codes of RFC 6749 that only a change to the application,
// at OSM or in its settings, can mend. It is empty for any other.
func (r reply) grantProblem() string {
	if r.endpoint != EndpointToken {
		return ""
	}
	switch r.errorCode() {
	case "unauthorized_client", "unsupported_grant_type":
		return "the application may not use this grant"
	case "invalid_scope":
		return "the application may not ask for these scopes"
	}
	return ""
}

// saysLoggedOut reads an error's message, in each place where one may be.
func (r reply) saysLoggedOut() bool {
	if r.fields == nil {
		return loggedOut.Match(r.body)
	}
	detail, _ := parseObject(r.fields["error"])
	return slices.ContainsFunc([]string{r.fields.text("error"), r.fields.text("message"), detail.text("message")}, loggedOut.MatchString)
}

// isHTML believes the body before the header: JSON may be served as text/html,
// and a patrol's name in it must never pass for the block page.
func (r reply) isHTML() bool {
	if len(r.body) == 0 || r.body[0] == '{' || r.body[0] == '[' || r.meta.Status == http.StatusOK && json.Valid(r.body) {
		return false
	}
	return r.body[0] == '<' || r.mediaType() == "text/html"
}

func (r reply) mediaType() string {
	mediaType, _, _ := mime.ParseMediaType(r.header.Get("Content-Type"))
	return text.Clean(mediaType, longestHeader)
}

func (r reply) fail(kind error, detail string) error {
	return &Error{Endpoint: r.endpoint, Kind: kind, Status: r.meta.Status, Detail: detail}
}

// misread turns a parser's complaint, which names a path and no value, into an
// ErrBadReply. It passes nil through.
func (r reply) misread(err error) error {
	if err == nil {
		return nil
	}
	return r.fail(ErrBadReply, fmt.Sprintf("%v (type %q, %d bytes)", err, r.mediaType(), len(r.raw)))
}
