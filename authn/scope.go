package authn

import (
	"strings"

	"github.com/mcpsafe/mcpsafe/middleware"
)

// A ScopeError is a [Func]'s refusal of a good OAuth token that was granted too
// little. Over HTTP it is a 403 with the challenge insufficient_scope, upon
// which a client asks its user for Required.
type ScopeError struct {
	// Required are all the OAuth scopes that are needed, not only the missing ones.
	Required []string
}

func (e *ScopeError) Error() string { return e.Unwrap().Error() }

// Unwrap returns the refusal.
func (e *ScopeError) Unwrap() error {
	return middleware.Deny(middleware.CodeForbidden,
		"This server needs the OAuth scopes %q, and not all of them were granted. Sign in again and grant them.", strings.Join(e.Required, " "))
}
