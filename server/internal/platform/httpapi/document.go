package httpapi

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"html/template"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
)

//go:embed document.html
var pageSource string

// DocumentJSON returns the document as it is served and printed.
func DocumentJSON(doc *huma.OpenAPI) ([]byte, error) {
	data, err := json.MarshalIndent(doc, "", "  ")
	return append(data, '\n'), err
}

// ServeDocument adds /openapi.json and /docs. Call it after the last operation is registered.
// Each is rendered when it is first asked for, since that is much of the work of starting a server.
func ServeDocument(mux *http.ServeMux, doc *huma.OpenAPI) error {
	funcs := template.FuncMap{"operations": operations, "base": path.Base, "has": slices.Contains[[]string], "prose": prose, "example": example}
	page, err := template.New("").Funcs(funcs).Parse(pageSource)
	if err != nil {
		return err
	}
	mux.Handle("GET /openapi.json", renderedOnce("application/json", func() ([]byte, error) { return DocumentJSON(doc) }))
	mux.Handle("GET /docs", renderedOnce("text/html; charset=utf-8", func() ([]byte, error) {
		var text bytes.Buffer
		err := page.Execute(&text, doc)
		return text.Bytes(), err
	}))
	return nil
}

func renderedOnce(contentType string, render func() ([]byte, error)) http.HandlerFunc {
	render = sync.OnceValues(render)
	return func(w http.ResponseWriter, _ *http.Request) {
		body, err := render()
		if err != nil {
			http.Error(w, "The API's document cannot be rendered: "+err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(body) // It fails only if the caller has gone.
	}
}

func operations(item *huma.PathItem) []*huma.Operation {
	all := []*huma.Operation{item.Get, item.Post, item.Put, item.Patch, item.Delete}
	return slices.DeleteFunc(all, func(op *huma.Operation) bool { return op == nil })
}

// prose renders the one piece of Markdown that descriptions use: `code`.
func prose(text string) template.HTML {
	parts := strings.Split(template.HTMLEscapeString(text), "`")
	for i := 1; i < len(parts); i += 2 {
		parts[i] = "<code>" + parts[i] + "</code>"
	}
	return template.HTML(strings.Join(parts, ""))
}

// example shows text as it is, and anything else as JSON.
func example(value any) (string, error) {
	if text, ok := value.(string); ok {
		return text, nil
	}
	data, err := json.MarshalIndent(value, "", "  ")
	return string(data), err
}
