package rbac_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/rbac"
)

func compile(t testing.TB, roles map[string]rbac.Role) *rbac.Roles {
	compiled, err := rbac.Compile(roles)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func TestWildcardsMeanTheSameInRolesGrantsAndNarrowings(t *testing.T) {
	long := strings.Repeat("x", 200)
	for _, test := range []struct {
		held, asked string
		want        bool
	}{
		{"read", "read", true}, {"read", "Read", false}, {"notes", "notes:view", false},
		{"notes:*", "notes:view", true}, {"notes:*", "notes:a:b", true}, {"notes:a:*", "notes:a:b", true}, {long + ":*", long + ":a", true},
		{"notes:*", "notes", false}, {"notes:*", "notesx:view", false}, {"notes:a:*", "notes:b", false},
		{"*", "notes:view", true}, {"*", "", false}, {"*", rbac.PermissionApprove, false}, {"mcpsafe:*", rbac.PermissionAdmin, true},
	} {
		held := []string{test.held}
		roles := compile(t, map[string]rbac.Role{"base": {Permissions: held}, "middle": {Inherits: []string{"base"}}, "a": {Inherits: []string{"middle", "base"}}})
		for way, caller := range map[string]middleware.Principal{
			"inherited": {Grants: []middleware.Grant{{Role: "a"}}},
			"plain":     {Grants: []middleware.Grant{{Role: "undefined", Permissions: held}}},
			"narrowed":  {Grants: []middleware.Grant{{Permissions: []string{"*", "mcpsafe:*"}}}, Only: middleware.Narrowing{Permissions: held}},
		} {
			if roles.Allows(caller, test.asked) != test.want || roles.AllowsSomewhere(caller, test.asked) != test.want {
				t.Errorf("%s: %+v", way, test)
			}
		}
	}
}

func TestFaultyRolesAreRefusedWithTheirCause(t *testing.T) {
	for want, roles := range map[string]map[string]rbac.Role{
		"\"viewer\"":   {"viewer": {}, "a": {Inherits: []string{"veiwer"}}},
		"a → b → a":    {"a": {Inherits: []string{"b"}}, "b": {Inherits: []string{"a"}}},
		"a → a":        {"a": {Inherits: []string{"a"}}},
		"not one word": {"a": {Permissions: []string{"read,create"}}},
		"wildcard":     {"a": {Permissions: []string{"notes*"}}},
		"operator":     {"a": {Permissions: []string{"mcpsafe:aprove"}}},
		"needs a name": {"": {Permissions: []string{"*"}}},
	} {
		_, err := rbac.Compile(roles)
		if _, ok := errors.AsType[*rbac.RoleError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}
