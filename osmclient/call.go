package osmclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/patrolsync/patrolsync/internal/text"
)

// Caller is a client that can call any of OSM's endpoints. [HTTP] is one, and so
// is a ratelimit.Guard round it.
type Caller interface {
	// Call sends req once, and decodes the JSON of the reply into result, which
	// is a pointer, or nil to discard it. A *[]byte gets the body as it came, for
	// a reply that is not JSON. Errors are as for [Client], and after one a POST
	// may still have happened, unless [NotApplied] says otherwise.
	//
	// A reply over 8 MiB is [ErrBadReply]. One that is empty or is a page of HTML is
	// [ErrUnavailable]. A mistyped path gives that too, so do not retry it in a loop.
	Call(ctx context.Context, auth Auth, req Request, result any) (Meta, error)
}

// Request is a call to any endpoint. OSM documents none of them, and blocks an
// application that sends invalid requests, so copy exactly what its own site sends.
type Request struct {
	// Path starts with one slash, and may have a query, as in
	// "/ext/members/patrols/?action=getPatrolsWithPeople". It appears in errors
	// and logs, without its query but for the action.
	Path string
	// Query is added to the query of Path. Put variable values here, where they are escaped.
	Query url.Values
	// Form makes the request a POST, even if it is empty. If it is nil, the request is a GET.
	Form url.Values
}

// Endpoint names the request's endpoint by its path and action, as in
// "/ext/members/patrols/?action=getPatrolsWithPeople". It is "invalid" if Path is.
func (r Request) Endpoint() Endpoint {
	path, query, err := r.target()
	if err != nil {
		return "invalid"
	}
	if action := query.Get("action"); action != "" {
		path += "?action=" + url.QueryEscape(action)
	}
	return Endpoint(text.Clean(path, longestName))
}

// target returns the escaped path and the whole query. Since the path starts with
// a slash, nothing in it can change the host of the address that it is added to.
func (r Request) target() (path string, query url.Values, err error) {
	given := strings.TrimSpace(r.Path)
	parsed, err := url.Parse(given)
	if err != nil || !strings.HasPrefix(given, "/") || strings.HasPrefix(given, "//") ||
		strings.Contains(given, "#") || strings.Contains(parsed.Path, `\`) || slices.Contains(strings.Split(parsed.Path, "/"), "..") {
		return "", nil, errors.New(`the path must start with one slash, and have no host, fragment, backslash or ".."`)
	}
	if query, err = url.ParseQuery(parsed.RawQuery); err != nil {
		return "", nil, errors.New("the query of the path is not properly escaped; give its values in Query")
	}
	for name, values := range r.Query {
		query[name] = append(query[name], values...)
	}
	return parsed.EscapedPath(), query, nil
}

var _ Caller = (*HTTP)(nil)

// Call implements [Caller]. It can reach only the host of the BaseURL.
func (c *HTTP) Call(ctx context.Context, auth Auth, req Request, result any) (Meta, error) {
	endpoint := req.Endpoint()
	path, query, err := req.target()
	if err != nil {
		return Meta{}, invalid(endpoint, err.Error())
	}
	// Found later, this mistake would leave a POST applied and its reply lost.
	if v := reflect.ValueOf(result); result != nil && (v.Kind() != reflect.Pointer || v.IsNil()) {
		return Meta{}, invalid(endpoint, "the result must be a pointer, or nil")
	}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	r, err := c.authorized(ctx, auth, request{endpoint: endpoint, path: path, post: req.Form != nil, form: req.Form.Encode()})
	if err != nil {
		return r.meta, hintAtPath(err)
	}
	return r.meta, r.misread(r.decode(result))
}

// hintAtPath adds advice to the errors that a mistyped path brings. They stay
// outages, since a proxy or a Wi-Fi login page can answer with the same statuses.
func hintAtPath(err error) error {
	statuses := []int{http.StatusMovedPermanently, http.StatusPermanentRedirect, http.StatusNotFound, http.StatusMethodNotAllowed}
	if e, ok := errors.AsType[*Error](err); ok && errors.Is(e.Kind, ErrUnavailable) && slices.Contains(statuses, e.Status) {
		e.Detail = strings.TrimPrefix(e.Detail+"; check the path, its last slash and the method before trying again", "; ")
	}
	return err
}

// decode drops the errors of encoding/json and of the result's own methods,
// which can quote the reply.
func (r reply) decode(result any) error {
	if raw, ok := result.(*[]byte); ok {
		*raw = r.raw
		return nil
	}
	if !json.Valid(r.body) {
		return errors.New("$ is not JSON")
	}
	if result == nil {
		return nil
	}
	err := json.Unmarshal(r.body, result)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s does not fit %v", strings.TrimSuffix("$."+mismatch.Field, "."), mismatch.Type)
	}
	if err != nil {
		return fmt.Errorf("$ does not fit %T", result)
	}
	return nil
}
