package osmtest

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/internal/scope"
)

// Endpoint is one that a test adds, for osmclient's Call. The fake treats it as
// it does its own: it checks the token, spends the budget, logs the call and
// applies faults.
type Endpoint struct {
	// Method is GET, which is the default, or POST.
	Method string
	// Path has the action too, if there is one, as in "/ext/events/summary/?action=get".
	Path string
	// Scope is what a token needs, such as "section:event:read". The default is none.
	Scope string
	// Reply returns what to send as JSON, or a []byte to send as it is. An error
	// says that the request is malformed, which is a violation. It may call the fake.
	Reply func(userID int64, query, form url.Values) (any, error)
}

// AddEndpoint adds or replaces an endpoint, and returns its name for a [Fault]
// or [Fake.Count]. It panics on one that no client could call.
func (f *Fake) AddEndpoint(e Endpoint) osmclient.Endpoint {
	name, method := osmclient.Request{Path: e.Path}.Endpoint(), cmp.Or(e.Method, http.MethodGet)
	switch {
	case string(name) != e.Path || e.Path[0] != '/':
		panic(fmt.Sprintf("osmtest: %q is not a path with at most an action", e.Path))
	case e.Reply == nil || method != http.MethodGet && method != http.MethodPost:
		panic("osmtest: an endpoint needs a Reply, and its method is GET or POST")
	case e.Scope != "" && scope.Check(e.Scope) != nil:
		panic("osmtest: " + scope.Check(e.Scope).Error())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.added[method+" "+e.Path] = e
	return name
}

// addedEndpoint returns the one that req calls, or nil.
func (f *Fake) addedEndpoint(req *http.Request) *Endpoint {
	name := osmclient.Request{Path: req.URL.RequestURI()}.Endpoint()
	f.mu.Lock()
	defer f.mu.Unlock()
	if e, ok := f.added[req.Method+" "+string(name)]; ok {
		return &e
	}
	return nil
}

// replyOfAdded puts the endpoint's reply into r, which has the limits' headers.
func (f *Fake) replyOfAdded(req *http.Request, call request, r response) response {
	value, err := call.added.Reply(call.UserID, call.query, call.form)
	if err != nil {
		return f.violation(req, err)
	}
	if raw, ok := value.([]byte); ok {
		r.body = string(raw)
		r.header.Set("Content-Type", http.DetectContentType(raw))
	} else {
		r.body = answerJSON(value).body
	}
	return r
}
