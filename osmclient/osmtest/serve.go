package osmtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"syscall"

	"github.com/patrolsync/patrolsync/osmclient"
)

const maxFormBytes = 8 << 20

// response is a reply that has been decided but not sent.
type response struct {
	status int
	header http.Header
	body   string
	lost   Effect // set if the connection fails instead
}

func answer(status int, body string) response {
	return response{status: status, header: http.Header{}, body: body}
}

func answerAs(effect Effect) response {
	return answer(cannedReplies[effect].status, cannedReplies[effect].body)
}

func answerJSON(value any) response {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only the reply of an added endpoint can fail to encode.
	}
	return answer(http.StatusOK, string(body))
}

func (r response) headers() http.Header {
	switch {
	case r.header.Get("Content-Type") != "":
	case strings.HasPrefix(r.body, "<"):
		r.header.Set("Content-Type", "text/html; charset=utf-8")
	default:
		r.header.Set("Content-Type", "application/json")
	}
	return r.header
}

// ServeHTTP serves OSM's paths. The sign-in page at /oauth/authorize lists the
// leaders; adding user=<id> to its query picks one, and user=none declines.
func (f *Fake) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	form, err := io.ReadAll(io.LimitReader(req.Body, maxFormBytes))
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r := f.serve(req, string(form))
	if r.lost == "" {
		maps.Copy(w.Header(), r.headers())
		w.WriteHeader(r.status)
		_, _ = io.WriteString(w, r.body)
		return
	}
	// net/http repeats a GET that got not one byte, which would hide the fault.
	if req.Method == http.MethodGet {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1")
			_ = conn.Close()
			return
		}
	}
	panic(http.ErrAbortHandler)
}

// ClientConfig returns the settings of a client for the fake at baseURL.
func (f *Fake) ClientConfig(baseURL string) osmclient.Config {
	return osmclient.Config{
		BaseURL:      baseURL,
		ClientID:     f.cfg.ClientID,
		ClientSecret: osmclient.NewSecret(f.cfg.ClientSecret),
		RedirectURL:  cmp.Or(f.cfg.RedirectURL, "http://localhost/callback"),
		Now:          f.cfg.Now,
	}
}

// Client returns the real client, joined to the fake by [Fake.Transport].
func (f *Fake) Client() *osmclient.HTTP {
	cfg := f.ClientConfig("http://osm.invalid")
	cfg.Transport = f.Transport()
	client, err := osmclient.New(cfg)
	if err != nil {
		panic(err) // ClientConfig sets all that is required.
	}
	return client
}

// Transport hands each request to the fake, whatever its host, on the caller's goroutine.
func (f *Fake) Transport() http.RoundTripper { return transport{f} }

type transport struct{ fake *Fake }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	var form string
	if req.Body != nil {
		defer req.Body.Close()
		var err error
		if form, err = peek(req); err != nil {
			return nil, err
		}
	}
	r := t.fake.serve(req, form)
	if r.lost == Unreachable {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	if req.Body != nil {
		_, _ = io.Copy(io.Discard, req.Body)
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	if r.lost != "" {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{
		Status:        fmt.Sprintf("%d %s", r.status, http.StatusText(r.status)),
		StatusCode:    r.status,
		Header:        r.headers(),
		Body:          io.NopCloser(strings.NewReader(r.body)),
		ContentLength: int64(len(r.body)),
		Request:       req,
	}, nil
}

// peek returns a request's body. The client takes a body that was read for one
// that was sent, and whether a call is Unreachable can depend on what it says,
// so the client's own body is looked at without reading it.
func peek(req *http.Request) (string, error) {
	if body, ok := req.Body.(interface{ Peek() string }); ok {
		return body.Peek(), nil
	}
	form, err := io.ReadAll(io.LimitReader(req.Body, maxFormBytes))
	return string(form), err
}

func (f *Fake) serve(req *http.Request, form string) response {
	switch req.URL.Path {
	case "/", "/favicon.ico": // what a browser asks for by itself
		return answer(http.StatusNotFound, refusal)
	case "/oauth/authorize":
		return f.signIn(req)
	}
	call, err := parseRequest(req, form, f.addedEndpoint(req))
	if err != nil {
		return f.violation(req, err)
	}
	fault := f.admit(&call)
	if fault.Before != nil {
		fault.Before(req.Context(), call.Call)
	}
	r := answer(http.StatusOK, "")
	if fault.carriesOut() {
		r = f.carryOut(call)
		// LateWrite holds only a patrol's total. Any other request is lost.
		if call.added != nil && r.status == http.StatusOK && fault.Effect != LateWrite {
			r = f.replyOfAdded(req, call, r)
		}
	}
	r = fault.spoil(r, f.cfg.Now())
	if fault.After != nil {
		fault.After(req.Context(), call.Call)
	}
	return r
}

// admit logs a call, and returns the fault that it meets.
func (f *Fake) admit(call *request) Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	call.At, call.UserID = f.cfg.Now(), f.grants(*call)[call.credential].userID
	if call.grantType == grantOwner {
		call.UserID = f.cfg.Owner
	}
	fault := f.takeFault(call.Call)
	call.Effect = fault.Effect
	f.record(call.Call)
	return fault
}

func (f *Fake) violation(req *http.Request, err error) response {
	f.mu.Lock()
	defer f.mu.Unlock()
	text := fmt.Sprintf("%s %q: %v", req.Method, req.URL.Path, err)
	if len(f.violations) < keptCalls {
		f.violations = append(f.violations, text)
	}
	r := answerJSON(map[string]any{"status": false, "error": text})
	r.status = http.StatusBadRequest
	return r
}
