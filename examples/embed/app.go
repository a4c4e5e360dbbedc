package main

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
)

type plan struct {
	features       []string
	callsPerMinute int
}

var plans = map[string]plan{
	"free": {callsPerMinute: 5},
	"pro":  {callsPerMinute: 600, features: []string{"reports"}},
}

type user struct{ name, team, role string }

type task struct {
	ID     int    `json:"id"`
	Title  string `json:"title"`
	Author string `json:"author"`
}

const (
	maxTasks      = 1000
	maxTitleBytes = 200
)

var (
	errNoTask   = errors.New("your team has no such task")
	errBadTitle = errors.New("a title has 1 to 200 bytes")
	errFull     = errors.New("your team has 1,000 tasks: delete some first")
)

// An app is a task list for teams. It knows nothing of MCP, and its maps stand in for a database.
type app struct {
	mu       sync.Mutex
	users    map[string]user
	sessions map[string]string // token → user
	planOf   map[string]string // team → plan
	tasks    map[string][]task // by team
	lastID   int
}

// newSampleApp returns an app whose teams, users and tasks are all made up.
func newSampleApp() *app {
	return &app{
		users: map[string]user{
			"ada": {"ada", "acme", "owner"}, "olga": {"olga", "acme", "owner"},
			"max": {"max", "acme", "member"}, "finn": {"finn", "tiny", "owner"},
		},
		sessions: map[string]string{},
		planOf:   map[string]string{"acme": "pro", "tiny": "free"},
		tasks: map[string][]task{
			"acme": {{1, "Sample: order anvils", "ada"}, {2, "Sample: paint the tunnel", "max"}},
			"tiny": {{3, "Sample: water the fern", "finn"}},
		},
		lastID: 3,
	}
}

func (a *app) logIn(name string) (token string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	token = rand.Text()
	a.sessions[token] = name
	return token
}

func (a *app) logOut(token string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.sessions, token)
}

func (a *app) userOfSession(token string) (user, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	u, ok := a.users[a.sessions[token]]
	return u, ok
}

func (a *app) userNamed(name string) (user, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	u, ok := a.users[name]
	return u, ok
}

func (a *app) plan(team string) plan {
	a.mu.Lock()
	defer a.mu.Unlock()
	return plans[a.planOf[team]]
}

type userKey struct{}

func withUser(ctx context.Context, u user) context.Context {
	return context.WithValue(ctx, userKey{}, u)
}

func currentUser(ctx context.Context) user {
	u, _ := ctx.Value(userKey{}).(user)
	return u
}

// What follows is the service layer, which the REST handlers and the tools share.

type (
	nothing struct{}
	newTask struct {
		Title string `json:"title"`
	}
	taskID struct {
		ID int `json:"id"`
	}
	taskList struct {
		Tasks []task `json:"tasks"`
	}
	report struct {
		TasksByAuthor map[string]int `json:"tasksByAuthor"`
	}
)

func (a *app) listTasks(ctx context.Context, _ nothing) (taskList, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return taskList{append([]task{}, a.tasks[currentUser(ctx).team]...)}, nil
}

func (a *app) createTask(ctx context.Context, in newTask) (task, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	u := currentUser(ctx)
	switch {
	case in.Title == "" || len(in.Title) > maxTitleBytes:
		return task{}, errBadTitle
	case len(a.tasks[u.team]) >= maxTasks:
		return task{}, errFull
	}
	a.lastID++
	created := task{a.lastID, in.Title, u.name}
	a.tasks[u.team] = append(a.tasks[u.team], created)
	return created, nil
}

func (a *app) deleteTask(ctx context.Context, in taskID) (task, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	team := currentUser(ctx).team
	i := slices.IndexFunc(a.tasks[team], func(t task) bool { return t.ID == in.ID })
	if i < 0 {
		return task{}, errNoTask
	}
	deleted := a.tasks[team][i]
	a.tasks[team] = slices.Delete(a.tasks[team], i, i+1)
	return deleted, nil
}

func (a *app) report(ctx context.Context, _ nothing) (report, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts := map[string]int{}
	for _, t := range a.tasks[currentUser(ctx).team] {
		counts[t.Author]++
	}
	return report{counts}, nil
}
