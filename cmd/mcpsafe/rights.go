package main

import (
	"slices"
	"strings"

	"github.com/mcpsafe/mcpsafe/internal/suggest"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/rbac"
)

const (
	// permissionKind makes an --only value a permission rather than a scope.
	permissionKind = "permission"
	maxRights      = 100
)

// parseGrants reads the values of --role: ROLE or ROLE@KIND=ID.
func parseGrants(values []string) ([]middleware.Grant, error) {
	if len(values) > maxRights {
		return nil, usagef("--role is given more than %d times: let one role inherit the others", maxRights)
	}
	grants := make([]middleware.Grant, len(values))
	for i, value := range values {
		role, scope, isScoped := strings.Cut(value, "@")
		if strings.ContainsAny(role, ",=") {
			return nil, usagef("--role %q is not one role: repeat --role for each, as editor or editor@project=apollo", value)
		}
		err := checkName("--role", role)
		if err == nil && isScoped {
			grants[i].Scope, err = parseScope("--role", scope)
		}
		if err != nil {
			return nil, err
		}
		grants[i].Role = role
	}
	return grants, nil
}

// parseNarrowing reads the values of --only: at most one KIND=ID, and any number of permission=P.
func parseNarrowing(values []string) (only middleware.Narrowing, err error) {
	if len(values) > maxRights {
		return only, usagef("--only is given more than %d times: use a wildcard, as in permission=notes:*", maxRights)
	}
	for _, value := range values {
		kind, permission, _ := strings.Cut(value, "=")
		if kind == permissionKind {
			if err := rbac.CheckPermission(permission); err != nil {
				return only, usagef("--only has a bad permission: %w", err)
			}
			only.Permissions = append(only.Permissions, permission)
			continue
		}
		if isSlipFor(permissionKind, kind) {
			return only, usagef("--only %q would name a scope%s", value, suggest.Hint(kind, []string{permissionKind}))
		}
		scope, err := parseScope("--only", value)
		if err != nil {
			return only, err
		}
		if only.Scope != (middleware.Scope{}) && only.Scope != scope {
			return only, usagef("--only takes one scope: for several, repeat --role ROLE@KIND=ID")
		}
		only.Scope = scope
	}
	return only, nil
}

// isSlipFor is stricter than a hint alone, which would take "version" for "permission".
func isSlipFor(word, got string) bool {
	return strings.HasPrefix(strings.ToLower(got), word[:4]) && suggest.Hint(got, []string{word}) != ""
}

func parseScope(flag, text string) (middleware.Scope, error) {
	kind, id, _ := strings.Cut(text, "=")
	if kind == "" || id == "" || strings.Contains(text, ",") {
		return middleware.Scope{}, usagef("%s: %q is not one scope: write KIND=ID, as in project=apollo", flag, text)
	}
	if err := checkName(flag+"'s kind of scope", kind); err != nil {
		return middleware.Scope{}, err
	}
	return middleware.Scope{Kind: kind, ID: id}, checkName(flag+"'s scope", id)
}

// showGrants writes grants as --role takes them. Plain permissions are in brackets.
func showGrants(grants []middleware.Grant) string {
	shown := make([]string, len(grants))
	for i, grant := range grants {
		shown[i] = grant.Role
		if len(grant.Permissions) > 0 {
			shown[i] += "[" + strings.Join(grant.Permissions, ",") + "]"
		}
		if grant.Scope != (middleware.Scope{}) {
			shown[i] += "@" + grant.Scope.String()
		}
	}
	return strings.Join(shown, ",")
}

// showNarrowing writes a narrowing as --only takes it.
func showNarrowing(only middleware.Narrowing) string {
	if only.Permissions != nil && len(only.Permissions) == 0 {
		return "nothing"
	}
	var shown []string
	for _, permission := range only.Permissions {
		shown = append(shown, permissionKind+"="+permission)
	}
	if only.Scope != (middleware.Scope{}) {
		shown = slices.Insert(shown, 0, only.Scope.String())
	}
	return strings.Join(shown, ",")
}
