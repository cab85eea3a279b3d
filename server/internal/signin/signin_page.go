package signin

import (
	"encoding/json"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

const (
	signedInCookie = "patrolsync_signed_in"
	// maxCookieSections keeps the cookie well within the 4 kB that browsers take.
	maxCookieSections = 100
)

// whoSignedIn returns the cookie that tells the app who has just signed in. The
// app opens from the phone's storage, perhaps with no signal, and would otherwise
// take the new leader's taps for the last one's. It holds no secret, and the
// server never reads it. It lasts as long as the session, since a sign-in may end
// on another page than the app. Its reader is server/web/src/admin/data/sign-in.ts.
func (s *Auth) whoSignedIn(state string, profile osmclient.Profile) *http.Cookie {
	sections := profile.Sections[:min(len(profile.Sections), maxCookieSections)]
	value, _ := json.Marshal(map[string]any{ // Strings and numbers always marshal.
		"state": state, "userId": profile.UserID, "name": profile.Name,
		"sectionIds": httpapi.List(sections, func(s osmclient.Section) int64 { return s.ID }),
	})
	cookie := s.cookie(signedInCookie, home, url.PathEscape(string(value)), s.cfg.Sessions.lifetime)
	cookie.HttpOnly = false
	return cookie
}

// Care is what a leader is told of those who look after the server.
type Care struct {
	Contact   string `json:"contact" doc:"What they gave as their contact, or else their names. Empty if nobody looks after the server."`
	Caretaker bool   `json:"caretaker" doc:"This leader is one of them, and may use /api/admin/server."`
	BackupDue bool   `json:"backupDue" doc:"For a caretaker: it is time to download a backup."`
}

// sendsToCaretaker matches a message that is shown with the contact. The app has the same rule, in data/words.ts.
var sendsToCaretaker = regexp.MustCompile(`(?i)whoever runs`)

var errorPage = template.Must(template.New("").Parse(`<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>That sign-in did not finish</title>
<link rel="stylesheet" href="/plain.css">
<main>
<h1>That sign-in did not finish</h1>
<p>{{.Message}}</p>
{{with .Contact}}<p>Contact: {{.}}</p>{{end}}
<p>Awards on this phone are kept.</p>
<p class="buttons"><a class="primary" href="/admin/">Back to awarding</a> <a href="/admin/login">Sign in</a></p>
</main>
</html>
`))

// showError answers a browser with a page, and anything else with JSON.
func (s *Auth) showError(w http.ResponseWriter, r *http.Request, e *httpapi.Error) {
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		e.Write(w)
		return
	}
	message := e.Message
	if e.GetStatus() == http.StatusBadRequest {
		// The message names a parameter, which means nothing to a leader. Most get here by the Back button.
		message = "This link is old, or has been used already. If you have just signed in, go back to awarding. Otherwise sign in again."
	}
	var contact string
	if sendsToCaretaker.MatchString(message) {
		contact = s.cfg.Contact(r.Context())
	}
	maps.Copy(w.Header(), e.GetHeaders())
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(e.GetStatus())
	_ = errorPage.Execute(w, struct{ Message, Contact string }{message, contact}) // It fails only if the browser has gone.
}
