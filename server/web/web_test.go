package web_test

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/server/web"
)

func get(t *testing.T, path string, header http.Header) *httptest.ResponseRecorder {
	t.Helper()
	mux := http.NewServeMux()
	web.Register(mux)
	request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header = header
	mux.ServeHTTP(reply, request)
	return reply
}

func TestPagesAreCheckedEachTimeAndTheirScriptsKept(t *testing.T) {
	for _, path := range []string{"/admin/", "/board"} {
		page := get(t, path, nil)
		require.Equal(t, http.StatusOK, page.Code)
		assert.Equal(t, "text/html; charset=utf-8", page.Header().Get("Content-Type"))
		assert.Equal(t, "no-cache", page.Header().Get("Cache-Control"))
		assert.Contains(t, page.Header().Get("Content-Security-Policy"), "default-src 'none'")
		assert.Equal(t, http.StatusNotModified, get(t, path, http.Header{"If-None-Match": {page.Header().Get("ETag")}}).Code)

		script := get(t, regexp.MustCompile(`/\w+/assets/[\w-]+\.js`).FindString(page.Body.String()), nil)
		assert.Contains(t, script.Header().Get("Content-Type"), "text/javascript")
		assert.Contains(t, script.Header().Get("Cache-Control"), "immutable")
	}
	assert.Equal(t, http.StatusNotFound, get(t, "/admin/assets/gone.js", nil).Code)
}

func TestGzipOnlyForThoseWhoTakeIt(t *testing.T) {
	plain := get(t, "/admin/sw.js", nil)
	for accept, want := range map[string]string{"br, GZIP": "gzip", "gzip; q=0.5": "gzip", "gzip;q=0.0": "", "br": ""} {
		reply := get(t, "/admin/sw.js", http.Header{"Accept-Encoding": {accept}})
		require.Equal(t, want, reply.Header().Get("Content-Encoding"), accept)
		if want == "" {
			continue
		}
		unzipped, err := gzip.NewReader(reply.Body)
		require.NoError(t, err)
		body, err := io.ReadAll(unzipped)
		require.NoError(t, err)
		assert.Equal(t, plain.Body.String(), string(body))
		assert.NotEqual(t, plain.Header().Get("ETag"), reply.Header().Get("ETag"))
	}
}
