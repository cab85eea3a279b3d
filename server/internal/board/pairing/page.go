package pairing

import (
	"embed"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	pagePath = "/device"
	// maxTyped bounds how much of a wrong code is carried on to be corrected.
	maxTyped = 32
)

//go:embed page.html page.css
var pageFiles embed.FS

var pageTemplate = template.Must(template.ParseFS(pageFiles, "page.html"))

// page is what page.html shows: the outcome, else the request to approve, else the form for a code.
type page struct {
	Leader  scores.Leader
	Problem string
	// Code and Name are what the leader has typed.
	Code, Name string
	Asking     *asking
	Outcome    string
}

type asking struct {
	ClientID, Address string
	Minutes           int
	// Elsewhere is true if the leader's address is another. The same one proves nothing: it may be a proxy's.
	Elsewhere bool
}

func pageFor(code string) string {
	if code == "" {
		return pagePath
	}
	return pagePath + "?user_code=" + url.QueryEscape(text.Clean(code, maxTyped))
}

func (s *Pairings) registerPage(mux *http.ServeMux, api huma.API) {
	mux.HandleFunc("GET "+pagePath, s.servePage)
	mux.HandleFunc("POST "+pagePath, s.servePage)
	mux.HandleFunc("GET /device/page.css", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, pageFiles, "page.css") })
	mux.HandleFunc("GET /d/{code}", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, pageFor(r.PathValue("code")), http.StatusFound)
	})
	code := &huma.Schema{Type: huma.TypeString}
	api.OpenAPI().AddOperation(&huma.Operation{
		OperationID: "showPairingPage", Method: http.MethodGet, Path: pagePath, Tags: []string{"Devices"},
		Summary: "The page where a leader approves or denies a board", Parameters: []*huma.Param{{Name: "user_code", In: "query", Description: "The code that the board shows.", Schema: code}},
		Responses: map[string]*huma.Response{"200": {Description: "The page."}, "302": {Description: "To sign in, and then back here."}},
	})
	api.OpenAPI().AddOperation(&huma.Operation{
		OperationID: "followShortLink", Method: http.MethodGet, Path: "/d/{code}", Tags: []string{"Devices"},
		Summary: "The short verification URI", Parameters: []*huma.Param{{Name: "code", In: "path", Required: true, Description: "The code that the board shows.", Schema: code}},
		Responses: map[string]*huma.Response{"302": {Description: "To the page, with the code."}},
	})
}

func (s *Pairings) servePage(w http.ResponseWriter, r *http.Request) {
	if err := r.ParseForm(); err != nil {
		httpapi.BodyError(err).Write(w)
		return
	}
	p := page{Code: text.Clean(r.Form.Get("user_code"), maxTyped), Name: r.PostForm.Get("name")}
	if code, ok := board.ParseCode(r.Form.Get("user_code")); ok {
		p.Code = code
	}
	// A form cannot send a header.
	r.Header.Set("X-CSRF-Token", r.PostForm.Get("csrf_token"))
	var refusal *httpapi.Error
	var err error
	switch p.Leader, refusal = s.cfg.Admit(w, r); {
	case refusal == nil:
		err = s.advance(r, &p)
	case p.Leader.Pass != nil && refusal.GetStatus() == http.StatusForbidden:
		p.Leader, err = scores.Leader{}, httpapi.Errorf(http.StatusForbidden, "forbidden", "A helper's pass cannot pair a board. Ask a leader to scan the code.")
	case refusal.GetStatus() == http.StatusUnauthorized, refusal.Code == "auth_revoked":
		http.Redirect(w, r, "/admin/login?next="+url.QueryEscape(pageFor(p.Code)), http.StatusFound)
		return
	case refusal.Code == "csrf_invalid":
		err = httpapi.Errorf(http.StatusForbidden, refusal.Code, "That page was out of date, so nothing was done. Try again.")
	default:
		err = refusal
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if err != nil {
		problem := httpapi.AsError(r.Context(), explainCode(err))
		p.Problem = problem.Message
		maps.Copy(w.Header(), problem.GetHeaders())
		w.WriteHeader(problem.GetStatus())
	}
	_ = pageTemplate.Execute(w, p) // It fails only if the browser has gone.
}

// advance does what the leader has asked, and fills in what to show next.
func (s *Pairings) advance(r *http.Request, p *page) error {
	if p.Code == "" {
		return nil
	}
	ctx := r.Context()
	req, err := s.find(ctx, p.Leader.UserID, p.Code)
	if err != nil {
		return err
	}
	action := r.PostForm.Get("action")
	// A second tap or a reload gets the page that the first one did.
	switch {
	case req.State == approved:
		if _, err = s.pairedBy(ctx, p.Leader.UserID, req); err == nil {
			p.Outcome = approved
		}
		return err
	case req.State == denied && action != "deny":
		return errWrongCode
	}
	p.Asking = &asking{
		ClientID: req.ClientID, Address: req.Address, Elsewhere: req.Address != s.cfg.Proxies.Caller(r).String(),
		Minutes: int(time.Since(time.UnixMicro(req.CreatedAt)).Minutes()),
	}
	var outcome string
	switch action {
	case "approve":
		sectionID, parseErr := strconv.ParseInt(r.PostForm.Get("section_id"), 10, 64)
		if parseErr != nil {
			return httpapi.Invalid("Choose what the board should show.")
		}
		outcome = approved
		_, _, err = s.approve(ctx, p.Leader, Pairing{UserCode: p.Code, SectionID: &sectionID, Name: p.Name})
	case "deny":
		outcome, err = denied, s.deny(ctx, p.Leader, req)
	}
	if err == nil {
		p.Outcome = outcome
	}
	return err
}
