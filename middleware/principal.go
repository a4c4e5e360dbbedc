package middleware

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/redact"
)

// A Principal is an authenticated caller. Its slices and map may be shared
// between calls and must not be changed.
type Principal struct {
	Tenant string `json:"tenant"`        // required
	User   string `json:"user"`          // required; unique within the tenant
	Key    string `json:"key,omitempty"` // the id of the credential, never the credential

	Grants []Grant   `json:"grants,omitempty"`
	Only   Narrowing `json:"only,omitzero"`

	// Claims are the application's own facts about the caller. They are stored,
	// encrypted, with a call that is held for approval.
	Claims map[string]any `json:"claims,omitempty"`

	Expires time.Time `json:"expires,omitzero"` // when the credential ends; zero is never
	Token   Token     `json:"-"`
}

// A Grant gives a role, plain permissions, or both, within one scope or, with
// the zero Scope, in the whole tenant.
type Grant struct {
	Role        string   `json:"role,omitempty"`
	Permissions []string `json:"permissions,omitempty"`
	Scope       Scope    `json:"scope,omitzero"`
}

// A Narrowing takes rights away from a credential. It never adds any.
type Narrowing struct {
	// Permissions, unless nil, are the only ones that the credential may use.
	// An empty list that is not nil leaves it none.
	Permissions []string `json:"permissions,omitzero"`
	// Scope, unless zero, is the only one in which the credential works.
	Scope Scope `json:"scope,omitzero"`
}

// A Scope is one part of a tenant, such as {"project", "apollo"}.
type Scope struct {
	Kind string `json:"kind"`
	ID   string `json:"id"`
}

// String returns "kind=id".
func (s Scope) String() string { return s.Kind + "=" + s.ID }

// Valid reports why p cannot be served now, or returns nil.
func (p Principal) Valid() error {
	if p.Tenant == "" || p.User == "" {
		return internalDenial(errors.New(`the authenticator returned a principal with no Tenant or no User: set both (a service with one tenant can use "default")`))
	}
	if !p.Expires.IsZero() && !time.Now().Before(p.Expires) {
		return Deny(CodeKeyExpired, "This credential has expired. Ask the user to renew it or to create a new key.")
	}
	return nil
}

// A Token holds a credential so that it cannot be printed, logged or stored by accident.
type Token struct {
	// A pointer, because fmt prints the strings of unexported fields.
	value *string
}

// NewToken wraps a credential.
func NewToken(credential string) Token { return Token{&credential} }

// Reveal returns the credential, for a handler that must present it upstream.
func (t Token) Reveal() string {
	if t.value == nil {
		return ""
	}
	return *t.value
}

func (Token) String() string { return redact.Mask }

// LogValue keeps the credential out of logs.
func (Token) LogValue() slog.Value { return slog.StringValue(redact.Mask) }

// An Identify function returns the caller of a request, or refuses it with a
// [*Denial]. It is asked for every request, and again while one stays open.
type Identify func(context.Context, mcp.Request) (Principal, error)
