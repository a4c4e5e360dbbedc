// Package standin imitates SuperCheck's API in memory, with its shapes and its
// quirks, for the demo and for tests. Its data is made up, and it runs nothing.
package standin

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxBodyBytes = 4 << 20
	maxRows      = 10_000 // of each kind
)

type object = map[string]any

// A Server is one organization. Its data is all in [Project].
type Server struct {
	mux *http.ServeMux

	mu   sync.Mutex
	keys map[string]*key
	plan Plan
	// Each table has its newest row first.
	tests, tags, jobs, runs, monitors, checks, alerts, pages, variables []object
}

type key struct{ id, user, role, job string }

// A Plan is the organization's billing state.
type Plan struct {
	Name, Status string
	// LimitDollars, unless zero, is a spending limit.
	SpentDollars, LimitDollars float64
	HardStop                   bool
}

// New returns a self-hosted SuperCheck with the sample data.
func New() *Server {
	s := &Server{mux: http.NewServeMux(), keys: map[string]*key{}, plan: Plan{Name: "unlimited", Status: "active"}}
	s.routeAccount()
	s.routeTests()
	s.routeRuns()
	s.routeMonitors()
	s.routeSummaries()
	s.seed()
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// NewToken returns the project token of a new user with that role.
func (s *Server) NewToken(role string) string {
	return s.issue("sck_live_", &key{id: newID(), user: newID(), role: role})
}

// NewTriggerKey returns a key that can only start that job.
func (s *Server) NewTriggerKey(jobID string) string {
	return s.issue("sck_trigger_", &key{id: newID(), job: jobID})
}

func (s *Server) issue(prefix string, k *key) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	token := prefix + randomHex()
	s.keys[token] = k
	return token
}

// SetRole changes the role of a token's user.
func (s *Server) SetRole(token, role string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys[token].role = role
}

// Revoke ends a key. SuperCheck answers alike whether it expired, was disabled or deleted, or lost its user.
func (s *Server) Revoke(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.keys, token)
}

// SetPlan changes the billing state.
func (s *Server) SetPlan(plan Plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.plan = plan
}

type request struct {
	*http.Request
	id   string
	key  *key
	body object
}

func (r request) text(name string) string {
	text, _ := r.body[name].(string)
	return text
}

func (r request) param(name string) string { return r.URL.Query().Get(name) }

// A handler returns a status and a body: JSON, or a string to send as it is.
type handler func(request) (int, any)

// An audience says who may use a route.
type audience int

const (
	anyone audience = iota
	members
	editors
)

var (
	uuidForm = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	canWrite = []string{"super_admin", "org_owner", "org_admin", "project_admin", "project_editor"}
)

func (s *Server) route(pattern string, who audience, handle handler) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, raw *http.Request) {
		r := request{Request: raw, id: strings.ToLower(raw.PathValue("id"))}
		_ = json.NewDecoder(io.LimitReader(raw.Body, maxBodyBytes)).Decode(&r.body) // Each route checks its own fields.
		status, contentType, body := s.answer(r, who, handle)
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = w.Write(body)
		if contentType == "text/event-stream" {
			_ = http.NewResponseController(w).Flush()
			<-raw.Context().Done() // As SuperCheck's streams do, it stays open.
		}
	})
}

func (s *Server) answer(r request, who audience, handle handler) (status int, contentType string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.key = s.keys[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	var body any
	switch {
	case who != anyone && (r.key == nil || r.key.job != ""):
		status, body = fail(http.StatusUnauthorized, "This CLI token is not valid")
	case who == editors && !slices.Contains(canWrite, r.key.role):
		status, body = fail(http.StatusForbidden, "This role may not do that")
	case r.id != "" && !uuidForm.MatchString(r.id):
		status, body = fail(http.StatusInternalServerError, "Failed query: select * from records where id = $1")
	case who == editors && max(len(s.tests), len(s.tags), len(s.jobs), len(s.runs), len(s.monitors)) >= maxRows:
		status, body = fail(http.StatusBadRequest, "The stand-in is full; restart it")
	default:
		status, body = handle(r)
	}
	if text, ok := body.(string); ok {
		if strings.HasPrefix(text, ":") {
			return status, "text/event-stream", []byte(text)
		}
		return status, "text/html", []byte(text)
	}
	data, _ = json.Marshal(body) // It is all maps, lists and scalars.
	return status, "application/json", data
}

func fail(status int, message string) (int, any) { return status, object{"error": message} }

func ok(body any) (int, any) { return http.StatusOK, body }

// byID serves a row of a table, or a 404.
func byID(table *[]object, handle func(request, object) (int, any)) handler {
	return func(r request) (int, any) {
		if row := find(*table, "id", r.id); row != nil {
			return handle(r, row)
		}
		return fail(http.StatusNotFound, "Not found")
	}
}

func find(rows []object, field string, value any) object {
	if found := where(rows, field, value); len(found) > 0 {
		return found[0]
	}
	return nil
}

func where(rows []object, field string, value any) []object {
	found := []object{}
	for _, row := range rows {
		if row[field] == value {
			found = append(found, row)
		}
	}
	return found
}

// filtered applies those of the request's parameters that SuperCheck knows. It ignores the rest.
func filtered(r request, rows []object, parameters ...string) []object {
	for _, name := range parameters {
		if value := r.param(name); value != "" {
			rows = where(rows, name, value)
		}
	}
	return rows
}

func insert(table *[]object, row object) object {
	*table = slices.Insert(*table, 0, row)
	return row
}

// pick returns the named fields of row, with null for any that it lacks.
func pick(row object, fields string) object {
	picked := object{}
	for field := range strings.FieldsSeq(fields) {
		picked[field] = row[field]
	}
	return picked
}

func pickEach(rows []object, fields string) []object {
	return each(rows, func(row object) object { return pick(row, fields) })
}

func each(rows []object, view func(object) object) []object {
	views := make([]object, len(rows))
	for i, row := range rows {
		views[i] = view(row)
	}
	return views
}

func with(row, more object) object {
	row = maps.Clone(row)
	maps.Copy(row, more)
	return row
}

func paged(r request, rows []object, maxLimit int) object {
	page, _ := strconv.Atoi(r.param("page"))
	limit, _ := strconv.Atoi(r.param("limit"))
	if page = min(max(page, 1), maxRows); limit < 1 || limit > maxLimit {
		limit = maxLimit
	}
	return object{
		"data": rows[min((page-1)*limit, len(rows)):min(page*limit, len(rows))],
		"pagination": object{
			"total": len(rows), "page": page, "limit": limit, "totalPages": (len(rows) + limit - 1) / limit,
			"hasNextPage": page*limit < len(rows), "hasPrevPage": page > 1,
		},
	}
}

// newRow has the fields that most of SuperCheck's rows share.
func newRow(fields object) object {
	return with(object{"id": newID(), "organizationId": Organization, "projectId": Project, "createdAt": ago(0), "updatedAt": ago(0)}, fields)
}

func ago(d time.Duration) string { return time.Now().Add(-d).UTC().Format("2006-01-02T15:04:05.000Z") }

func randomHex() string {
	random := make([]byte, 16)
	rand.Read(random)
	return hex.EncodeToString(random)
}

func newID() string {
	h := randomHex()
	return fmt.Sprintf("%s-%s-4%s-8%s-%s", h[:8], h[8:12], h[13:16], h[17:20], h[20:])
}
