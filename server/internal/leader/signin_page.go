package leader

import (
	"html/template"
	"maps"
	"net/http"
	"strings"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

const errorPage = `<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Not signed in</title>
<link rel="stylesheet" href="/plain.css">
<h1>Not signed in</h1>
<p>{{.Message}}</p>
<p><a href="/admin/login">Sign in</a></p>
</html>
`

var errorTemplate = template.Must(template.New("").Parse(errorPage))

// showError answers a browser with a page, and anything else with JSON.
func showError(w http.ResponseWriter, r *http.Request, e *httpapi.Error) {
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		e.Write(w)
		return
	}
	maps.Copy(w.Header(), e.GetHeaders())
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(e.GetStatus())
	_ = errorTemplate.Execute(w, e) // It fails only if the browser has gone.
}
