// Package timesheet is the demo's web app: made-up timecards behind a cookie login and a CSRF token.
package timesheet

import (
	"crypto/rand"
	"embed"
	"encoding/json"
	"net/http"
	"sync"
)

// The made-up user's sign-in.
const (
	Email    = "manager@example.com"
	Password = "made-up-password"
)

const (
	cookieName  = "timesheet_session"
	maxSessions = 100
	maxBody     = 16 << 10
)

//go:embed pages
var pages embed.FS

type app struct {
	mu        sync.Mutex
	sessions  map[string]string // each one's CSRF token
	timecards []*timecard
	payruns   map[string]string // ids, by date
}

// New returns the app, with its sample data.
func New() http.Handler {
	a := &app{sessions: map[string]string{}, timecards: sampleTimecards(), payruns: map[string]string{}}
	mux := http.NewServeMux()
	for path, file := range map[string]string{"/login": "login.html", "/app.js": "app.js", "/app.css": "app.css", "/terms": "terms.html", "/robots.txt": "robots.txt"} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, pages, "pages/"+file) })
	}
	mux.HandleFunc("GET /{$}", a.home)
	mux.HandleFunc("POST /login", a.login)
	mux.Handle("GET /csrf", a.api(func(r *http.Request) (int, any) { return http.StatusOK, map[string]string{"csrf_token": a.token(r)} }))
	mux.Handle("GET /api/timecards", a.api(a.list))
	mux.Handle("GET /api/timecards/{id}", a.api(a.get))
	mux.Handle("POST /api/timecards/{id}/approve", a.api(a.approve))
	mux.Handle("POST /api/payruns", a.api(a.schedule))
	return http.MaxBytesHandler(mux, maxBody)
}

// token needs a.mu. It is empty for a request that is not signed in.
func (a *app) token(r *http.Request) string {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return ""
	}
	return a.sessions[cookie.Value]
}

func (a *app) home(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	signedIn := a.token(r) != ""
	a.mu.Unlock()
	if !signedIn {
		http.Redirect(w, r, "/login", http.StatusSeeOther)
		return
	}
	http.ServeFileFS(w, r, pages, "pages/app.html")
}

func (a *app) login(w http.ResponseWriter, r *http.Request) {
	if r.PostFormValue("email") != Email || r.PostFormValue("password") != Password {
		http.Error(w, "Wrong e-mail address or password. The sign-in page shows both.", http.StatusUnauthorized)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.sessions) >= maxSessions {
		http.Error(w, "The demo has too many sessions. Restart it.", http.StatusServiceUnavailable)
		return
	}
	session := rand.Text()
	a.sessions[session] = rand.Text()
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: session, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode}) //nolint:gosec // It is served on loopback, without TLS.
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func (a *app) api(handle func(*http.Request) (status int, reply any)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		defer a.mu.Unlock()
		var status int
		var reply any
		switch token, origin := a.token(r), r.Header.Get("Origin"); {
		case token == "":
			status, reply = problem(http.StatusUnauthorized, "sign in first")
		case r.Method != http.MethodGet && (r.Header.Get("X-CSRF-Token") != token || origin != "" && origin != "http://"+r.Host):
			status, reply = problem(http.StatusForbidden, "the CSRF token or the origin is wrong")
		default:
			status, reply = handle(r)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(reply) // The client has gone.
	})
}

func problem(status int, text string) (int, any) { return status, map[string]string{"error": text} }
