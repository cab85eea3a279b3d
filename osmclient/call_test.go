package osmclient_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

const events = "/ext/events/?action=list"

// echo adds an endpoint that replies with what it was sent.
func (r rig) echo(method string) osmclient.Endpoint {
	return r.AddEndpoint(osmtest.Endpoint{Method: method, Path: events, Reply: func(_ int64, query, form url.Values) (any, error) {
		return []url.Values{query, form}, nil
	}})
}

func TestCallKeepsTextAsText(t *testing.T) {
	eachTransport(t, osmtest.Config{}, func(t *testing.T, r rig) {
		r.echo(http.MethodGet)
		r.echo(http.MethodPost)
		note := url.Values{"note": {"a&b=c #d +é\r\n"}}
		for _, form := range []url.Values{nil, {}, note} {
			var got []url.Values
			meta, err := r.client.Call(t.Context(), r.auth, osmclient.Request{Path: " " + events + "&term=a b\n", Query: note, Form: form}, &got)
			require.NoError(t, err)
			require.NotNil(t, meta.Budget)
			require.Equal(t, url.Values{"action": {"list"}, "term": {"a b"}, "note": note["note"]}, got[0])
			require.Equal(t, form.Encode(), got[1].Encode())
		}
	})
}

// A call to any endpoint must fail just as the typed write does.
func TestCallMeetsFaultsAsAWriteDoes(t *testing.T) {
	eachTransport(t, osmtest.Config{}, func(t *testing.T, r rig) {
		endpoint := r.echo(http.MethodPost)
		for _, effect := range []osmtest.Effect{
			osmtest.Unreachable, osmtest.LostRequest, osmtest.LostReply, osmtest.BadGateway, osmtest.HTMLPage, osmtest.EmptyReply,
			osmtest.Garbled, osmtest.Oversized, osmtest.Redirect, osmtest.BlockHeader200, osmtest.BlockPage, osmtest.RateLimited,
			osmtest.TokenDead200, osmtest.TokenDeadMessage, osmtest.Forbidden, osmtest.StatusFalse, osmtest.BadRequest, osmtest.Gone,
		} {
			r.Inject(osmtest.Fault{Effect: effect, Times: 3})
			_, want := r.call(t.Context(), osmclient.EndpointSetPoints)
			for _, form := range []url.Values{{}, {"name": {osmtest.MemberName}}} {
				r.ResetCalls()
				_, err := r.client.Call(t.Context(), r.auth, osmclient.Request{Path: events + "&name=" + osmtest.MemberName, Form: form}, nil)
				require.Equal(t, osmclient.KindName(want), osmclient.KindName(err), "%s: %v", effect, err)
				require.Equal(t, osmclient.NotApplied(want), osmclient.NotApplied(err), effect)
				require.Equal(t, 1, r.Count(endpoint), effect)
				require.ErrorContains(t, err, "osm "+events+": ")
				require.NotContains(t, fmt.Sprintf("%v %#v", err, err), osmtest.MemberName)
			}
		}
	})
}

func TestAnUnreadFormDoesNotProveThatACallChangedNothing(t *testing.T) {
	r := answering(t, 0, "")
	cfg := r.ClientConfig("http://osm.invalid")
	cfg.Transport = transportFunc(func(*http.Request) (*http.Response, error) { return nil, context.DeadlineExceeded })
	_, err := newClient(t, cfg).Call(t.Context(), r.auth, osmclient.Request{Path: "/ext/?action=delete&id=3", Form: url.Values{"a": {"b"}}}, nil)
	require.ErrorIs(t, err, osmclient.ErrUnavailable)
	require.False(t, osmclient.NotApplied(err), "its headers may have left, and the query says what to do")
}

func TestCallReachesNoOtherHost(t *testing.T) {
	var strays atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer other.Close()
	host := strings.TrimPrefix(other.URL, "http://")
	eachTransport(t, osmtest.Config{}, func(t *testing.T, r rig) {
		for _, path := range []string{
			"", "ext/events/", other.URL + events, "//" + host + events, "@" + host + events, `/\` + host,
			"/ext/../oauth/token", "/ext/%2e%2e/oauth/token", "/ext/#top", "/ext/\r\nHost: " + host, "/ext/?a=100%",
		} {
			_, err := r.client.Call(t.Context(), r.auth, osmclient.Request{Path: path}, nil)
			require.ErrorIs(t, err, osmclient.ErrInvalidRequest, path)
			require.True(t, osmclient.NotApplied(err), path)
		}
		require.Zero(t, r.Count())

		r.echo(http.MethodGet)
		r.Inject(osmtest.Fault{Effect: osmtest.Redirect, Header: http.Header{"Location": {other.URL}}})
		_, err := r.client.Call(t.Context(), r.auth, osmclient.Request{Path: events}, nil)
		require.ErrorIs(t, err, osmclient.ErrUnavailable)
	})
	require.Zero(t, strays.Load())
}

func TestCallsResults(t *testing.T) {
	call := func(body string, result any) error {
		r := answering(t, 200, body)
		_, err := r.client.Call(t.Context(), r.auth, osmclient.Request{Path: events}, result)
		require.NotContains(t, fmt.Sprint(err), "Privatechild")
		return err
	}
	var file []byte
	require.NoError(t, call("\uFEFFa,b\r\n", &file))
	require.Equal(t, "\uFEFFa,b\r\n", string(file))
	var raw json.RawMessage
	require.NoError(t, call("\uFEFF [1] ", &raw))
	require.JSONEq(t, "[1]", string(raw))

	var ages map[string]struct {
		Age int `json:"age"`
	}
	require.ErrorContains(t, call(`{"Privatechild":{"age":"Privatechild"}}`, &ages), "$.age does not fit int")
	require.ErrorIs(t, call(`"Privatechild"`, new(time.Time)), osmclient.ErrBadReply)
	require.ErrorIs(t, call("Privatechild", nil), osmclient.ErrBadReply)
	require.True(t, osmclient.NotApplied(call("{}", ages)), "a result that is no pointer is refused before the call")
}

// PHP labels a reply as HTML unless it is told otherwise.
func TestAnyJSONIsAReplyWhateverItsLabel(t *testing.T) {
	for body, want := range map[string]any{"true": true, "null": nil, "17": 17.0, `"done"`: "done"} {
		r := answering(t, 200, body, "Content-Type", "text/html; charset=UTF-8")
		var got any
		_, err := r.client.Call(t.Context(), r.auth, osmclient.Request{Path: events, Form: url.Values{}}, &got)
		require.NoError(t, err, "a POST that was carried out must not look like an outage")
		require.Equal(t, want, got)
	}
}

func TestAWrongPathIsNotLeftLookingLikeAnOutage(t *testing.T) {
	for status, hinted := range map[int]bool{301: true, 404: true, 405: true, 302: false, 503: false} {
		for _, body := range []string{"", "<html>"} {
			r := answering(t, status, body)
			_, err := r.client.Call(t.Context(), r.auth, osmclient.Request{Path: events}, nil)
			require.ErrorIs(t, err, osmclient.ErrUnavailable)
			require.Equal(t, hinted, strings.Contains(err.Error(), "check the path"), err)
		}
	}
}

func TestAnAddedEndpointCanCallARequestMalformed(t *testing.T) {
	fake := osmtest.New(osmtest.Config{}).AddSample()
	fake.AddEndpoint(osmtest.Endpoint{Path: events, Reply: func(int64, url.Values, url.Values) (any, error) {
		return nil, errors.New("sectionid is missing")
	}})
	for _, req := range []osmclient.Request{{Path: events}, {Path: events, Form: url.Values{}}, {Path: events + "2"}} {
		_, err := fake.Client().Call(t.Context(), fake.Auth(osmtest.Leader), req, nil)
		require.ErrorIs(t, err, osmclient.ErrInvalidRequest)
	}
	require.Equal(t, []string{
		`GET "/ext/events/": sectionid is missing`, `POST "/ext/events/": there is no such endpoint`, `GET "/ext/events/": there is no such endpoint`,
	}, fake.Violations())
}

func ExampleHTTP_Call() {
	fake := osmtest.New(osmtest.Config{}).AddSample()
	fake.AddEndpoint(osmtest.Endpoint{Path: "/ext/events/?action=list", Reply: func(_ int64, query, _ url.Values) (any, error) {
		return []string{"Camp for section " + query.Get("sectionid")}, nil
	}})

	var names []string
	_, err := fake.Client().Call(context.Background(), fake.Auth(osmtest.Leader),
		osmclient.Request{Path: "/ext/events/?action=list", Query: url.Values{"sectionid": {"9001"}}}, &names)
	fmt.Println(names, err)
	// Output: [Camp for section 9001] <nil>
}
