// Package web serves the pages for browsers.
package web

import (
	"embed"
	"net/http"
)

//go:embed static
var files embed.FS

// Register adds the leaders' page at /admin/, and the style sheet of the plain pages.
func Register(mux *http.ServeMux) {
	mux.Handle("GET /{$}", http.RedirectHandler("/admin/", http.StatusFound))
	for pattern, name := range map[string]string{"GET /admin/{$}": "static/admin.html", "GET /plain.css": "static/plain.css"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, name) })
	}
}
