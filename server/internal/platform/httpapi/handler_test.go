package httpapi_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/danielgtaylor/huma/v2"
	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

func serve(r *http.Request) (reply *httptest.ResponseRecorder, logged string) {
	mux := http.NewServeMux()
	api := httpapi.New(mux, huma.Info{})
	huma.Get(api, "/fail", func(context.Context, *struct{}) (*struct{}, error) { return nil, errors.New("inner detail") })
	huma.Get(api, "/panic", func(context.Context, *struct{}) (*struct{}, error) { panic("inner detail") })
	huma.Post(api, "/echo", func(_ context.Context, in *httpapi.Body[string]) (*httpapi.Body[string], error) { return in, nil })

	var log strings.Builder
	reply = httptest.NewRecorder()
	httpapi.Handler(mux, slog.New(slog.NewTextHandler(&log, nil))).ServeHTTP(reply, r)
	return reply, log.String()
}

func TestAFaultIsLoggedAndNotShown(t *testing.T) {
	for _, path := range []string{"/fail", "/panic"} {
		reply, logged := serve(httptest.NewRequest(http.MethodGet, path+"?code=private", nil))
		assert.Equal(t, http.StatusInternalServerError, reply.Code)
		assert.JSONEq(t, `{"error": "internal_error", "message": "The server had a fault. Try again shortly."}`, reply.Body.String())
		assert.Regexp(t, `level=ERROR .*route="GET `+path+`".*inner detail`, logged)
		assert.NotContains(t, logged, "private")
	}
}

// A client drops a submission after a 400, and must not for a connection that broke.
func TestABodyCutShortIsWorthResending(t *testing.T) {
	reply, logged := serve(httptest.NewRequest(http.MethodPost, "/echo", iotest.ErrReader(io.ErrUnexpectedEOF)))
	assert.Equal(t, http.StatusRequestTimeout, reply.Code)
	assert.Empty(t, logged)
}

func TestRepliesAreJSONWhateverIsAccepted(t *testing.T) {
	request := httptest.NewRequest(http.MethodPost, "/echo", strings.NewReader(`"<b>"`))
	request.Header.Set("Accept", "text/html")
	reply, _ := serve(request)
	assert.Equal(t, http.StatusOK, reply.Code)
	assert.Equal(t, "application/json", reply.Header().Get("Content-Type"))
	assert.Equal(t, "nosniff", reply.Header().Get("X-Content-Type-Options"))
	assert.Equal(t, "no-store", reply.Header().Get("Cache-Control"))
}
