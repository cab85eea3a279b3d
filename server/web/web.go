// Package web serves the pages for browsers: the leaders' app and the scoreboard.
// Their sources are in src, and `make web` writes what is embedded here to built.
package web

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"
)

//go:embed static built
var files embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src 'self'; " +
	"manifest-src 'self'; worker-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Register adds the leaders' app at /admin/, the scoreboard at /board, and the
// style sheet of the plain pages.
func Register(mux *http.ServeMux) {
	mux.Handle("GET /{$}", http.RedirectHandler("/admin/", http.StatusFound))
	mux.Handle("GET /board/{$}", http.RedirectHandler("/board", http.StatusFound))
	mux.Handle("GET /plain.css", newFile("static/plain.css"))
	registerApp(mux, "admin", "/admin/{$}")
	registerApp(mux, "board", "/board")
}

func registerApp(mux *http.ServeMux, app, page string) {
	dir := "built/" + app
	version := string(must(files.ReadFile(dir + "/version.txt")))
	// Walking embedded files cannot fail.
	_ = fs.WalkDir(files, dir, func(name string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() || entry.Name() == "version.txt" {
			return nil
		}
		f, route := newFile(name), strings.TrimPrefix(name, "built")
		// The service worker keeps only files of its own build, and never a captive portal's page.
		f.header["X-Shell-Version"] = version
		switch {
		case entry.Name() == "index.html":
			route = page
		case entry.Name() == "sw.js":
			f.header["Service-Worker-Allowed"] = "/" + app
		case path.Dir(name) == dir+"/assets":
			// These have a hash in their names.
			f.header["Cache-Control"] = "public, max-age=31536000, immutable"
		}
		mux.Handle("GET "+route, f)
		return nil
	})
}

// must is for what can fail only if the build is broken.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type file struct {
	header  map[string]string
	plain   []byte
	gzipped func() []byte
	hash    string
}

func newFile(name string) *file {
	plain := must(files.ReadFile(name))
	return &file{
		header: map[string]string{
			"Content-Type": contentType(name, plain), "Cache-Control": "no-cache", "Vary": "Accept-Encoding", "Content-Security-Policy": policy,
		},
		plain: plain,
		hash:  fmt.Sprintf("%.8x", sha256.Sum256(plain)),
		gzipped: sync.OnceValue(func() []byte {
			var out bytes.Buffer
			w := must(gzip.NewWriterLevel(&out, gzip.BestCompression))
			must(w.Write(plain))
			_ = w.Close() // A buffer takes every write.
			return out.Bytes()
		}),
	}
}

// contentType does not ask package mime, whose answers depend on the host.
func contentType(name string, content []byte) string {
	switch path.Ext(name) {
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	case ".webmanifest":
		return "application/manifest+json"
	}
	return http.DetectContentType(content)
}

func (f *file) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range f.header {
		w.Header().Set(name, value)
	}
	body, tag := f.plain, f.hash
	if acceptsGzip(r) && len(f.gzipped()) < len(body) {
		body, tag = f.gzipped(), tag+"-gzip"
		w.Header().Set("Content-Encoding", "gzip")
	}
	w.Header().Set("ETag", strconv.Quote(tag))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
}

func acceptsGzip(r *http.Request) bool {
	for coding := range strings.SplitSeq(strings.ToLower(r.Header.Get("Accept-Encoding")), ",") {
		if name, weight, weighted := strings.Cut(strings.ReplaceAll(coding, " ", ""), ";q="); name == "gzip" {
			return !weighted || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}
