package demo

import (
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

const leaderCookie = "fake_osm_leader"

//go:embed panel.html
var pageSource string

var page = template.Must(template.New("").Parse(pageSource))

// panel is the fake OSM with a page to watch it and break it, by browser or by curl.
type panel struct {
	*osmtest.Fake
	ServerURL string
	Breakages []*breakage

	opsURL string
	// changing makes changes to Breakages and to the terms take turns.
	changing sync.Mutex
}

func (p *panel) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/ext/", p.Fake)
	mux.Handle("/oauth/", p.Fake)
	mux.HandleFunc("GET /oauth/authorize", p.authorize)
	mux.HandleFunc("GET /sign-in/{user}", p.signIn)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _ = page.Execute(w, p) })
	mux.HandleFunc("GET /totals", p.totals)
	mux.HandleFunc("POST /totals", p.setTotal)
	mux.HandleFunc("POST /empty/{patrol}", p.emptyPatrol)
	mux.HandleFunc("POST /reset", p.resetTotals)
	mux.HandleFunc("POST /next-term", p.nextTerm)
	mux.HandleFunc("POST /break/{name}", p.change(true))
	mux.HandleFunc("POST /mend/{name}", p.change(false))
	return new(http.CrossOriginProtection).Handler(mux)
}

// signIn starts a sign-in at the server, in which the fake will not ask who it is for.
func (p *panel) signIn(w http.ResponseWriter, r *http.Request) {
	user := r.PathValue("user")
	if !slices.ContainsFunc(p.Users(), func(u osmclient.Profile) bool { return strconv.FormatInt(u.UserID, 10) == user }) {
		http.Error(w, fmt.Sprintf("The leaders are %d and %d, and %d of another group.", osmtest.Leader, osmtest.OtherLeader, outsider), http.StatusNotFound)
		return
	}
	http.SetCookie(w, &http.Cookie{Name: leaderCookie, Value: user, Path: "/oauth", MaxAge: 60, HttpOnly: true})
	http.Redirect(w, r, p.ServerURL+"/admin/login", http.StatusFound)
}

func (p *panel) authorize(w http.ResponseWriter, r *http.Request) {
	if cookie, err := r.Cookie(leaderCookie); err == nil && !r.URL.Query().Has("user") {
		http.SetCookie(w, &http.Cookie{Name: leaderCookie, Path: "/oauth", MaxAge: -1})
		r.URL.RawQuery += "&user=" + cookie.Value
	}
	p.ServeHTTP(w, r)
}

func (p *panel) totals(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, section := range p.Sections() {
		for _, patrol := range p.Patrols(section.ID) {
			_, _ = fmt.Fprintf(table, "%s (%d)\t%s (%d)\t%d\n", section.Name, section.ID, patrol.Name, patrol.ID, patrol.Points)
		}
	}
	_ = table.Flush()
	_, _ = fmt.Fprintf(w, "Calls from the server: %d, of which writes: %d\n", p.Count(), p.Count(osmclient.EndpointSetPoints))
}

// setTotal edits a total, as a leader can on OSM's own site.
func (p *panel) setTotal(w http.ResponseWriter, r *http.Request) {
	total, err := strconv.ParseInt(strings.TrimSpace(r.FormValue("points")), 10, 32)
	for _, section := range p.Sections() {
		for _, patrol := range p.Patrols(section.ID) {
			if err == nil && strconv.FormatInt(patrol.ID, 10) == strings.TrimSpace(r.FormValue("patrol")) {
				p.SetTotal(section.ID, patrol.ID, total)
				done(w, r, fmt.Sprintf("%s now have %d.", patrol.Name, total))
				return
			}
		}
	}
	http.Error(w, "Send a patrol's id and a whole number, as in patrol=501&points=40.", http.StatusBadRequest)
}

// emptyPatrol moves every member out of a patrol, which keeps its points.
func (p *panel) emptyPatrol(w http.ResponseWriter, r *http.Request) {
	for _, section := range p.Sections() {
		for _, patrol := range p.Patrols(section.ID) {
			if strconv.FormatInt(patrol.ID, 10) == r.PathValue("patrol") {
				patrol.Members = 0
				p.SetPatrol(section.ID, patrol)
				done(w, r, patrol.Name+" now have no members.")
				return
			}
		}
	}
	http.Error(w, "Name a patrol by its id, as in /empty/501.", http.StatusNotFound)
}

func (p *panel) change(breaking bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var names []string
		for _, b := range p.Breakages {
			names = append(names, b.Name)
		}
		i := slices.Index(names, strings.ToLower(r.PathValue("name")))
		if i < 0 {
			http.Error(w, "The choices are "+strings.Join(names, ", ")+".", http.StatusNotFound)
			return
		}
		p.changing.Lock()
		defer p.changing.Unlock()
		b := p.Breakages[i]
		if breaking {
			b.apply(p.Fake)
			done(w, r, b.Broken)
			return
		}
		b.mend(p.Fake)
		if b.fault.Effect == osmtest.BlockHeader {
			if err := unblock(r.Context(), p.opsURL); err != nil {
				http.Error(w, "The server's own block could not be lifted: "+err.Error(), http.StatusBadGateway)
				return
			}
		}
		done(w, r, b.Mended)
	}
}

// done sends a browser back to the page, and tells anything else what happened.
func done(w http.ResponseWriter, r *http.Request, message string) {
	if strings.Contains(r.Header.Get("Accept"), "text/html") {
		http.Redirect(w, r, "/", http.StatusSeeOther)
		return
	}
	_, _ = fmt.Fprintln(w, message)
}
