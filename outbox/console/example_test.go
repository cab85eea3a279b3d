package console_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/console"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

func Example() {
	store := memstore.New(memstore.Config{})
	if err := store.Enqueue(context.Background(), outbox.Message{Topic: "orders", Payload: []byte(`{}`)}); err != nil {
		panic(err)
	}
	requireStaff := func(next http.Handler) http.Handler { return next } // The program's own authentication.
	mux := http.NewServeMux()
	mux.Handle("/admin/outbox/", requireStaff(console.New(store, console.Config{AllowActions: true})))

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/admin/outbox/", nil))
	fmt.Println(page.Code, strings.Contains(page.Body.String(), `<a href="?topic=orders">orders</a>`))
	// Output: 200 true
}
