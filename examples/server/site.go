package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// site is what the SDK leaves to a server: sessions and routes.
type site struct {
	*sdk.SDK
	client *osmclient.HTTP
	// sessions has user ids by cookie. A restart ends them, and awards sync all the same.
	sessions sync.Map
}

func (s *site) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /login", s.login)
	mux.HandleFunc("GET /callback", s.callback)
	mux.HandleFunc("GET /sections/{section}", s.inSection(s.show))
	mux.HandleFunc("POST /sections/{section}", s.inSection(s.award))
	return http.MaxBytesHandler(new(http.CrossOriginProtection).Handler(mux), 64<<10)
}

func setCookie(w http.ResponseWriter, name, value string) {
	http.SetCookie(w, &http.Cookie{Name: name, Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
}

func cookie(r *http.Request, name string) string {
	if c, err := r.Cookie(name); err == nil {
		return c.Value
	}
	return ""
}

func (s *site) login(w http.ResponseWriter, r *http.Request) {
	state, verifier := rand.Text(), osmclient.NewVerifier()
	setCookie(w, "signin", state+":"+verifier)
	http.Redirect(w, r, s.client.AuthCodeURL(state, verifier), http.StatusFound)
}

func (s *site) callback(w http.ResponseWriter, r *http.Request) {
	state, verifier, _ := strings.Cut(cookie(r, "signin"), ":")
	if state == "" || state != r.FormValue("state") || r.FormValue("code") == "" {
		http.Error(w, "Sign in again at /login.", http.StatusBadRequest)
		return
	}
	profile, err := s.SignIn(r.Context(), r.FormValue("code"), verifier)
	if err == nil {
		session := rand.Text()
		s.sessions.Store(session, profile.UserID)
		setCookie(w, "session", session)
	}
	reply(w, profile, err)
}

// inSection finds who asks. The SDK checks their right to the section.
func (s *site) inSection(handle func(r *http.Request, userID, sectionID int64) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		userID, ok := s.sessions.Load(cookie(r, "session"))
		if !ok {
			http.Error(w, "Sign in at /login.", http.StatusUnauthorized)
			return
		}
		sectionID, err := strconv.ParseInt(r.PathValue("section"), 10, 64)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		var body any
		account, err := s.Account(r.Context(), userID.(int64))
		if err == nil {
			body, err = handle(r, account.UserID, sectionID)
		}
		reply(w, body, err)
	}
}

func (s *site) show(r *http.Request, userID, sectionID int64) (any, error) {
	return s.Scores.Scores(r.Context(), patrolcache.Request{UserID: userID, SectionID: sectionID})
}

// award takes a body such as [{"patrolId": 501, "points": 5}], and an Idempotency-Key.
func (s *site) award(r *http.Request, userID, sectionID int64) (any, error) {
	submission := scoresync.Submission{UserID: userID, SectionID: sectionID, Key: r.Header.Get("Idempotency-Key")}
	if err := json.NewDecoder(r.Body).Decode(&submission.Updates); err != nil {
		return nil, &scoresync.InvalidError{Field: "body", Problem: "must be a JSON list of updates"}
	}
	return s.Scores.Submit(r.Context(), submission)
}

func reply(w http.ResponseWriter, body any, err error) {
	_, invalid := errors.AsType[*scoresync.InvalidError](err)
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // It fails only if the caller has gone.
	case invalid || errors.Is(err, scoresync.ErrKeyReused):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, osmclient.ErrRevoked) || errors.Is(err, credentials.ErrNotFound):
		http.Error(w, "Sign in again at /login.", http.StatusUnauthorized)
	case errors.Is(err, patrolcache.ErrNoAccess) || errors.Is(err, sdk.ErrOtherGroup):
		http.Error(w, err.Error(), http.StatusForbidden)
	default:
		log.Print(err)
		http.Error(w, "That failed. Try again, with the same key.", http.StatusInternalServerError)
	}
}
