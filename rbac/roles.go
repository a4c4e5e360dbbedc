// Package rbac decides what a caller may do, and where: roles with inheritance,
// permissions with wildcards, and grants that hold in a whole tenant or in one scope.
package rbac

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpsafe/mcpsafe/internal/suggest"
)

// The operators' permissions. The wildcard "*" does not grant them; "mcpsafe:*" does.
const (
	PermissionApprove = "mcpsafe:approve"
	PermissionAudit   = "mcpsafe:audit"
	PermissionAdmin   = "mcpsafe:admin"
)

const operatorPrefix = "mcpsafe:"

// A Role is a named set of permissions. A permission is any word, such as
// "notes:view". "notes:*" grants all that begin with "notes:", and "*" all but the operators'.
type Role struct {
	Inherits    []string `json:"inherits,omitempty" yaml:"inherits,omitempty"`
	Permissions []string `json:"permissions,omitempty" yaml:"permissions,omitempty"`
}

// Roles is a compiled set of roles. It is immutable.
type Roles struct {
	// held is each role's permissions as written, inherited ones included.
	held map[string]map[string]bool
}

// A RoleError says what is wrong with one role.
type RoleError struct {
	Role  string
	Value string // the parent or permission at fault
	text  string
}

func (e *RoleError) Error() string { return fmt.Sprintf("role %q %s", e.Role, e.text) }

// Compile resolves inheritance. An unknown parent, a cycle or a malformed permission is a [*RoleError].
func Compile(roles map[string]Role) (*Roles, error) {
	compiled := &Roles{held: make(map[string]map[string]bool, len(roles))}
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		if err := compiled.add(roles, []string{name}); err != nil {
			return nil, err
		}
	}
	return compiled, nil
}

// add compiles the last role of path, which is the line of inheritance that led to it.
func (r *Roles) add(roles map[string]Role, path []string) error {
	name := path[len(path)-1]
	if name == "" {
		// Every grant of plain permissions would hold it.
		return &RoleError{name, name, "needs a name"}
	}
	if r.held[name] != nil {
		return nil
	}
	held := map[string]bool{}
	for _, permission := range roles[name].Permissions {
		if err := CheckPermission(permission); err != nil {
			return &RoleError{name, permission, "has a bad permission: " + err.Error()}
		}
		held[permission] = true
	}
	for _, parent := range roles[name].Inherits {
		if _, ok := roles[parent]; !ok {
			hint := suggest.Hint(parent, slices.Collect(maps.Keys(roles)))
			return &RoleError{name, parent, fmt.Sprintf("inherits the unknown role %q%s", parent, hint)}
		}
		line := append(slices.Clip(path), parent)
		if slices.Contains(path, parent) {
			return &RoleError{name, parent, "inherits in a circle: remove one link of " + strings.Join(line, " → ")}
		}
		if err := r.add(roles, line); err != nil {
			return err
		}
		maps.Copy(held, r.held[parent])
	}
	r.held[name] = held
	return nil
}

// CheckPermission reports whether text can be granted: one word, with a
// wildcard only as the whole of it or of its last part.
func CheckPermission(text string) error {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return r == ',' || r == ' ' || !unicode.IsPrint(r) }) {
		return fmt.Errorf("%q is not one word: list each permission by itself", text)
	}
	if text != "*" && strings.Contains(strings.TrimSuffix(text, ":*"), "*") {
		return fmt.Errorf(`%q misplaces its wildcard: write "*" or "prefix:*"`, text)
	}
	operators := []string{PermissionApprove, PermissionAudit, PermissionAdmin, operatorPrefix + "*"}
	if strings.HasPrefix(text, operatorPrefix) && !slices.Contains(operators, text) {
		return fmt.Errorf("%q is not an operator's permission%s", text, suggest.Hint(text, operators))
	}
	return nil
}

// roleHolds costs the same however many roles and permissions there are.
func (r *Roles) roleHolds(role, permission string) bool {
	held := r.held[role]
	if held[permission] || held["*"] && !strings.HasPrefix(permission, operatorPrefix) {
		return true
	}
	var buffer [128]byte
	for i := range len(permission) {
		if permission[i] == ':' && held[string(append(append(buffer[:0], permission[:i+1]...), '*'))] {
			return true
		}
	}
	return false
}

func listHolds(list []string, permission string) bool {
	return slices.ContainsFunc(list, func(held string) bool {
		if held == "*" {
			return !strings.HasPrefix(permission, operatorPrefix)
		}
		if strings.HasSuffix(held, ":*") {
			return strings.HasPrefix(permission, held[:len(held)-1])
		}
		return held == permission
	})
}
