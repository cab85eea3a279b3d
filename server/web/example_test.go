package web_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/patrolsync/patrolsync/server/web"
)

// The pages call the API of the server that they come from.
func Example() {
	mux := http.NewServeMux()
	web.Register(mux)

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/board", nil))
	fmt.Println(page.Code, page.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
}
