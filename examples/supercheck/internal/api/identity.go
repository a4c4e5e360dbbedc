package api

import (
	"context"
	"regexp"
)

var (
	projectTokenForm = regexp.MustCompile(`^sck_(live|test)_[0-9a-f]{32}$`)
	triggerKeyForm   = regexp.MustCompile(`^(sck_trigger|job)_[0-9a-f]{32}$`)
)

// IsProjectToken reports whether key has the form of a CLI token, which is one user's in one project.
func IsProjectToken(key string) bool { return projectTokenForm.MatchString(key) }

// IsTriggerKey reports whether key has the form of one that can only start one job.
func IsTriggerKey(key string) bool { return triggerKeyForm.MatchString(key) }

// A Ref names a record.
type Ref struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

func (r Ref) whole() bool { return r.ID != "" }

// An Identity is whose a project token is, at this moment.
type Identity struct {
	Organization, Project Ref
	User                  struct{ ID, Role string }
}

func (i Identity) whole() bool { return i.Organization.whole() && i.Project.whole() && i.User.ID != "" }

// Identity asks who the session's project token belongs to.
func (s Session) Identity(ctx context.Context) (Identity, error) {
	return fetch[Identity](ctx, s, request{route: "/context"})
}

// A Key is a key's id and, for a trigger key, its job.
type Key struct {
	Valid        bool
	KeyID, JobID string
}

func (k Key) whole() bool { return k.Valid && k.KeyID != "" }

// VerifyKey looks a key up. SuperCheck allows an address ten of these a minute.
func (c *Client) VerifyKey(ctx context.Context, key string) (Key, error) {
	return fetch[Key](ctx, Session{client: c}, request{route: "/auth/verify-key", body: map[string]string{"apiKey": key}, harmless: true, once: true})
}
