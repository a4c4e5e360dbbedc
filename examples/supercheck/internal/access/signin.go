package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/examples/supercheck/internal/api"
	"github.com/mcpsafe/mcpsafe/middleware"
)

const (
	// RoleLifetime is how long a user's role is taken on trust.
	RoleLifetime = time.Second
	// keyLifetime is long because a key's id and job never change, and SuperCheck
	// rations the look-up. It checks the key itself again on every request.
	keyLifetime = 24 * time.Hour
	// keyIDWait keeps a look-up that can be done without from using up the time to sign in.
	keyIDWait = 2 * time.Second

	projectClaim = "project"
)

// Only names the organization and the project whose keys are accepted. Empty is any.
// A key fixes both, so they cannot be chosen, only checked.
type Only struct{ Organization, Project string }

type doorman struct {
	client *api.Client
	only   Only
	keyIDs authn.Func
}

func signIn(client *api.Client, only Only) authn.Func {
	d := &doorman{client: client, only: only}
	d.keyIDs = authn.Cached(d.keyID, keyLifetime)
	projectToken, triggerKey := authn.Cached(d.projectToken, RoleLifetime), authn.Cached(d.triggerKey, keyLifetime)
	return func(ctx context.Context, token string, r *http.Request) (middleware.Principal, error) {
		switch {
		case token == "":
			return middleware.Principal{}, authn.ErrMissing
		case api.IsProjectToken(token):
			return projectToken(ctx, token, r)
		case api.IsTriggerKey(token):
			return triggerKey(ctx, token, r)
		}
		return middleware.Principal{}, middleware.Deny(middleware.CodeUnauthenticated,
			"This is not in the format of a SuperCheck key, which is sck_live_ or sck_trigger_ and 32 hex digits. Copy it whole from Project Settings, CLI Tokens.")
	}
}

func (d *doorman) projectToken(ctx context.Context, token string, r *http.Request) (middleware.Principal, error) {
	who, err := d.client.As(middleware.NewToken(token)).Identity(ctx)
	if err != nil {
		return middleware.Principal{}, refusal(err)
	}
	for _, check := range []struct {
		variable, want string
		got            api.Ref
	}{{"SUPERCHECK_ORGANIZATION_ID", d.only.Organization, who.Organization}, {"SUPERCHECK_PROJECT_ID", d.only.Project, who.Project}} {
		if check.want != "" && !strings.EqualFold(check.want, check.got.ID) {
			return middleware.Principal{}, middleware.Deny(middleware.CodeForbidden,
				"This token belongs to %q (%s), which is not what the server's %s names. Use a token from there, or correct the variable.",
				check.got.Name, check.got.ID, check.variable)
		}
	}
	if deadline, ok := ctx.Deadline(); ok { // A slow SuperCheck may have left less than keyIDWait.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	key, err := d.keyIDs(ctx, token, r)
	if err != nil {
		key.Key = digestOf(token)
	}
	return middleware.Principal{
		Tenant: who.Organization.ID, User: who.User.ID, Key: key.Key,
		Grants: grants(who.User.Role, who.Project.ID),
		Claims: map[string]any{projectClaim: who.Project},
	}, nil
}

func grants(role, projectID string) []middleware.Grant {
	project := middleware.Scope{Kind: "project", ID: projectID}
	switch role {
	case "super_admin", "org_owner", "org_admin":
		return []middleware.Grant{{Role: role, Scope: project}, {Role: "operator"}}
	case "project_admin", "project_editor":
		return []middleware.Grant{{Role: role, Scope: project}}
	}
	// As in SuperCheck, an unknown role is a viewer.
	return []middleware.Grant{{Role: "project_viewer", Scope: project}}
}

// keyID names a token for the audit trail and the limits: by SuperCheck's id or, if that cannot be had, by a digest.
func (d *doorman) keyID(ctx context.Context, token string, _ *http.Request) (middleware.Principal, error) {
	ctx, cancel := context.WithTimeout(ctx, keyIDWait)
	defer cancel()
	id := digestOf(token)
	if key, err := d.client.VerifyKey(ctx, token); err == nil {
		id = key.KeyID
	}
	return middleware.Principal{Key: id}, nil
}

func digestOf(token string) string {
	digest := sha256.Sum256([]byte(token))
	return fmt.Sprintf("sha256:%x", digest[:8])
}

// triggerKey makes the job a tenant of its own, since such a key reveals no organization or user.
func (d *doorman) triggerKey(ctx context.Context, token string, _ *http.Request) (middleware.Principal, error) {
	if d.only != (Only{}) {
		return middleware.Principal{}, middleware.Deny(middleware.CodeForbidden,
			"This server is kept to one organization or project, and a trigger key does not reveal its own. Use a CLI token.")
	}
	key, err := d.client.VerifyKey(ctx, token)
	if err != nil {
		return middleware.Principal{}, refusal(err)
	}
	if key.JobID == "" {
		return middleware.Principal{}, middleware.Deny(middleware.CodeUnauthenticated, "This trigger key belongs to no job. Generate a new one on the job's page.")
	}
	return middleware.Principal{
		Tenant: "job:" + key.JobID, User: "key:" + key.KeyID, Key: key.KeyID,
		Grants: []middleware.Grant{{Role: "trigger_key", Scope: middleware.Scope{Kind: "job", ID: key.JobID}}},
	}, nil
}

// refusal keeps an outage apart from a bad key.
func refusal(err error) error {
	failure, ok := errors.AsType[*api.Error](err)
	switch {
	case !ok, failure.Status == http.StatusUnauthorized, failure.Status == http.StatusForbidden:
		return err
	case failure.Status == http.StatusNotFound:
		return middleware.Deny(middleware.CodeForbidden, "%s", failure)
	}
	return &middleware.Denial{Code: middleware.CodeUnavailable, Message: "The key could not be checked. " + failure.Error(), RetryAfter: failure.RetryAfter}
}

// projectOf is empty for a trigger key.
func projectOf(caller middleware.Principal) api.Ref {
	project, _ := caller.Claims[projectClaim].(api.Ref)
	return project
}
