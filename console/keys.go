package console

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/internal/printable"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/rbac"
)

const (
	keyRows      = 100
	maxNameBytes = 256
)

var keyLifetimes = map[string]time.Duration{"1": day, "7": 7 * day, "30": 30 * day, "90": 90 * day, "365": 365 * day, "never": 0}

func (q *request) keysPage() error { return q.showKeys("") }

func (q *request) showKeys(created string) error {
	if q.Keys == nil {
		return errNoStore
	}
	after := q.query("after")
	if !storable(after) {
		after = ""
	}
	keys, err := q.Keys.Keys(q.ctx, q.operator.Tenant, after, keyRows+1)
	if err != nil {
		return err
	}
	type row struct {
		authn.Key
		Status string
	}
	data := struct {
		Rows          []row
		Roles         []string
		Created, Next string
	}{Roles: q.grantableRoles(), Created: created}
	if len(keys) > keyRows {
		keys, data.Next = keys[:keyRows], keys[keyRows-1].ID
	}
	slices.SortFunc(keys, func(a, b authn.Key) int { return b.Created.Compare(a.Created) })
	for _, key := range keys {
		data.Rows = append(data.Rows, row{key, status(key.Enabled, key.Expires)})
	}
	return q.render("keys", "Keys", data)
}

// grantableRoles leaves out those that would give an operator's permission which this operator lacks.
func (q *request) grantableRoles() []string {
	policy := q.Policy()
	return slices.DeleteFunc(slices.Clone(policy.RoleNames), func(role string) bool {
		return slices.ContainsFunc([]string{rbac.PermissionApprove, rbac.PermissionAudit}, func(permission string) bool {
			return policy.Roles.Allows(q.holderOf(role), permission) && !policy.Roles.Allows(q.operator, permission)
		})
	})
}

func checkName(what, name string) error {
	if name == "" || len(name) > maxNameBytes || printable.Line(name) != name {
		return refuse(http.StatusBadRequest, "%s must be 1 to %d bytes of visible text. Go back and correct it.", what, maxNameBytes)
	}
	return nil
}

func (q *request) keyFromForm() (authn.Key, error) {
	key := authn.Key{Tenant: q.operator.Tenant, User: q.field("user"), Name: q.field("label"), Grants: []middleware.Grant{{Role: q.field("role")}}}
	err := checkName("The user", key.User)
	if err == nil && key.Name != "" {
		err = checkName("The label", key.Name)
	}
	if err != nil {
		return key, err
	}
	if !slices.Contains(q.grantableRoles(), q.field("role")) {
		return key, refuse(http.StatusForbidden, "Choose a role from the list. It leaves out those with an operator's permission that you lack.")
	}
	if scope := q.field("scope"); scope != "" {
		kind, id, _ := strings.Cut(scope, "=")
		key.Only.Scope = middleware.Scope{Kind: strings.TrimSpace(kind), ID: strings.TrimSpace(id)}
		if checkName("", key.Only.Scope.Kind) != nil || checkName("", key.Only.Scope.ID) != nil {
			return key, refuse(http.StatusBadRequest, "Write the scope as a kind and an id, such as project=apollo, or leave it empty.")
		}
	}
	life, ok := keyLifetimes[q.field("expires")]
	if !ok {
		return key, refuse(http.StatusBadRequest, "Choose when the key expires from the list.")
	}
	if life > 0 {
		key.Expires = time.Now().UTC().Add(life)
	}
	return key, nil
}

// createKey answers the form itself, so that the key is in no address, and is shown once.
func (q *request) createKey() error {
	if q.Keys == nil {
		return errNoStore
	}
	key, err := q.keyFromForm()
	if err != nil {
		return err
	}
	ctx := context.WithoutCancel(q.ctx)
	// A double click or a reload sends the same form token again.
	stamp, _, _ := strings.Cut(q.field("csrf"), ".")
	fresh, err := q.Spend(ctx, "console:"+stamp, time.Now().Add(sessionLife+time.Minute))
	if err != nil {
		return err
	}
	if !fresh {
		return q.redirect(link("keys", "done", "created"))
	}
	var token string
	action := q.action("keys.create", map[string]any{"user": key.User, "grants": key.Grants, "only": key.Only, "expires": q.field("expires")})
	err = q.Record(ctx, action, func() (err error) {
		token, key, err = authn.CreateKey(ctx, q.Keys, key)
		action.Details["id"] = key.ID
		return err
	})
	if err != nil {
		return err
	}
	return q.showKeys(token)
}

func (q *request) revokeKey() error {
	if q.Keys == nil {
		return errNoStore
	}
	key, err := authn.Key{}, authn.ErrNoKey
	if id := q.field("id"); storable(id) {
		key, err = q.Keys.KeyByID(q.ctx, id)
	}
	if errors.Is(err, authn.ErrNoKey) || err == nil && key.Tenant != q.operator.Tenant {
		return refuse(http.StatusNotFound, "There is no such key. Reload the list and choose again.")
	}
	if err == nil && key.Enabled {
		ctx, action := context.WithoutCancel(q.ctx), q.action("keys.revoke", map[string]any{"id": key.ID, "user": key.User})
		action.Protective = true
		err = q.Record(ctx, action, func() error { return q.Keys.RevokeKey(ctx, key.ID) })
	}
	if err != nil {
		return err
	}
	return q.redirect(link("keys", "done", "revoked"))
}
