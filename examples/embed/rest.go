package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const maxBodyBytes = 4 << 10

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// withLogin is the application's login middleware. It only says who is calling.
func (a *app) withLogin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if u, ok := a.userOfSession(bearer(r)); ok {
			r = r.WithContext(withUser(r.Context(), u))
		}
		next.ServeHTTP(w, r)
	})
}

var errNotAllowed = errors.New("your role or your team's plan does not allow this")

// endpoint serves a function as JSON to users who are logged in.
func endpoint(serve func(*http.Request, user) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		u := currentUser(r.Context())
		if u == (user{}) {
			http.Error(w, "log in first", http.StatusUnauthorized)
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		switch answer, err := serve(r, u); {
		case errors.Is(err, errNotAllowed):
			http.Error(w, err.Error(), http.StatusForbidden)
		case err != nil:
			http.Error(w, err.Error(), http.StatusBadRequest)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer) // The client has gone.
		}
	}
}

// routes is the REST API, as it would be with no MCP endpoint.
func (a *app) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /api/tasks", endpoint(func(r *http.Request, _ user) (any, error) {
		return a.listTasks(r.Context(), nothing{})
	}))
	mux.Handle("POST /api/tasks", endpoint(func(r *http.Request, _ user) (any, error) {
		var in newTask
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			return nil, err
		}
		return a.createTask(r.Context(), in)
	}))
	mux.Handle("DELETE /api/tasks/{id}", endpoint(func(r *http.Request, u user) (any, error) {
		if u.role != "owner" {
			return nil, errNotAllowed
		}
		id, err := strconv.Atoi(r.PathValue("id"))
		if err != nil {
			return nil, errNoTask
		}
		return a.deleteTask(r.Context(), taskID{id})
	}))
	mux.Handle("GET /api/report", endpoint(func(r *http.Request, u user) (any, error) {
		if !slices.Contains(a.plan(u.team).features, "reports") {
			return nil, errNotAllowed
		}
		return a.report(r.Context(), nothing{})
	}))
	mux.Handle("DELETE /api/session", endpoint(func(r *http.Request, _ user) (any, error) {
		a.logOut(bearer(r))
		return nothing{}, nil
	}))
	return mux
}
