package rbac

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpsafe/mcpsafe/internal/suggest"
)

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

// A permissionSet answers as [listHolds] does, at the same cost however many permissions it has.
type permissionSet struct {
	exact    map[string]bool
	prefixes map[string]bool // "notes:" for "notes:*"
	all      bool            // "*"
}

func (s *permissionSet) add(permission string) {
	switch prefix, wild := strings.CutSuffix(permission, "*"); {
	case !wild:
		s.exact[permission] = true
	case prefix == "":
		s.all = true
	default:
		s.prefixes[prefix] = true
	}
}

func (s *permissionSet) inherit(parent *permissionSet) {
	maps.Copy(s.exact, parent.exact)
	maps.Copy(s.prefixes, parent.prefixes)
	s.all = s.all || parent.all
}

// holds is false for the nil set, which is an unknown role's.
func (s *permissionSet) holds(permission string) bool {
	if s == nil {
		return false
	}
	if s.all && !strings.HasPrefix(permission, operatorPrefix) || s.exact[permission] {
		return true
	}
	for i := range len(permission) {
		if permission[i] == ':' && s.prefixes[permission[:i+1]] {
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
