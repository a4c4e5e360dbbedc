package mcpsafetest

import (
	"maps"
	"math/rand"
	"slices"
	"testing"

	"github.com/leanovate/gopter"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/mcpsafetest/internal/schemagen"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// Callers generates values of type [middleware.Principal] for the guard's policy: users of
// the tenants "tenant-a" and "tenant-b", with up to three grants of its roles and permissions.
// Some grants and keys are bound to one of the scopes or, with none, to a made-up one of a
// kind that the policy names. They shrink towards one plain grant, or none.
func Callers(t testing.TB, guard *mcpsafe.Guard, scopes ...middleware.Scope) gopter.Gen {
	t.Helper()
	g := inside(t, guard)
	targets, err := guard.Explainer().Targets(t.Context())
	if err != nil {
		t.Fatalf("mcpsafetest: %v", err)
	}
	people := g.crowd(targets)
	if len(scopes) > 0 {
		people.scopes = slices.Clone(scopes)
	}
	return generator(people.someone, smallerCallers)
}

// Arguments generates values of type map[string]any that a tool's input schema accepts,
// formats and patterns included. They shrink to smaller ones that it accepts too.
// The schema is anything that marshals to one, such as a listed tool's InputSchema.
func Arguments(t testing.TB, schema any) gopter.Gen {
	t.Helper()
	compiled, err := schemagen.Compile(schema)
	if err != nil {
		t.Fatalf("mcpsafetest: the schema cannot be used: %v", err)
	}
	known, err := compiled.Generate(seeded(1), false)
	if err != nil {
		t.Fatalf("mcpsafetest: no arguments were found that the schema accepts, so write a generator of your own. Of the last try: %v", err)
	}
	return generator(func(r *rand.Rand) schemagen.Object {
		arguments, err := compiled.Generate(r, false)
		if err != nil {
			return schemagen.Copy(known).(schemagen.Object)
		}
		return arguments
	}, compiled.Smaller)
}

func seeded(seed int64) *rand.Rand {
	return rand.New(rand.NewSource(seed)) //nolint:gosec // A failure must be repeatable.
}

func generator[T any](generate func(*rand.Rand) T, smaller func(T) []T) gopter.Gen {
	shrinker := func(value any) gopter.Shrink {
		left := smaller(value.(T))
		return func() (next any, ok bool) {
			if len(left) == 0 {
				return nil, false
			}
			next, left = left[0], left[1:]
			return next, true
		}
	}
	return func(p *gopter.GenParameters) *gopter.GenResult { return gopter.NewGenResult(generate(p.Rng), shrinker) }
}

// A crowd is what callers are made of.
type crowd struct {
	tenants, users, roles, permissions []string
	scopes                             []middleware.Scope
}

func (g guarded) crowd(targets []middleware.Target) crowd {
	c := crowd{
		tenants: []string{"tenant-a", "tenant-b"}, users: []string{"user-a", "user-b"},
		roles: slices.Sorted(maps.Keys(g.cfg.Policy.Roles)), permissions: []string{"*"},
	}
	for _, target := range targets {
		if permission := target.Rule.Permission; permission != "" && !slices.Contains(c.permissions, permission) {
			c.permissions = append(c.permissions, permission)
		}
		for _, source := range target.Rule.Scopes {
			if first := (middleware.Scope{Kind: source.Kind, ID: source.Kind + "-a"}); !slices.Contains(c.scopes, first) {
				c.scopes = append(c.scopes, first, middleware.Scope{Kind: source.Kind, ID: source.Kind + "-b"})
			}
		}
	}
	return c
}

func (c crowd) someone(r *rand.Rand) middleware.Principal {
	scope := func(oneIn int) middleware.Scope {
		if len(c.scopes) == 0 || r.Intn(oneIn) > 0 {
			return middleware.Scope{}
		}
		return schemagen.Pick(r, c.scopes...)
	}
	caller := middleware.Principal{Tenant: schemagen.Pick(r, c.tenants...), User: schemagen.Pick(r, c.users...)}
	for range schemagen.Pick(r, 0, 1, 1, 1, 1, 2, 2, 3) {
		grant := middleware.Grant{Scope: scope(2)}
		if len(c.roles) > 0 && r.Intn(4) > 0 {
			grant.Role = schemagen.Pick(r, c.roles...)
		} else {
			grant.Permissions = []string{schemagen.Pick(r, c.permissions...)}
		}
		caller.Grants = append(caller.Grants, grant)
	}
	if caller.Only.Scope = scope(6); r.Intn(6) == 0 {
		caller.Only.Permissions = []string{schemagen.Pick(r, c.permissions...)}
	}
	return caller
}

func smallerCallers(caller middleware.Principal) (smaller []middleware.Principal) {
	try := func(change func(*middleware.Principal)) {
		changed := caller
		changed.Grants = slices.Clone(caller.Grants)
		change(&changed)
		smaller = append(smaller, changed)
	}
	if caller.Only.Permissions != nil {
		try(func(p *middleware.Principal) { p.Only.Permissions = nil })
	}
	if caller.Only.Scope != (middleware.Scope{}) {
		try(func(p *middleware.Principal) { p.Only.Scope = middleware.Scope{} })
	}
	for i, grant := range caller.Grants {
		try(func(p *middleware.Principal) { p.Grants = slices.Delete(p.Grants, i, i+1) })
		if grant.Scope != (middleware.Scope{}) {
			try(func(p *middleware.Principal) { p.Grants[i].Scope = middleware.Scope{} })
		}
	}
	return smaller
}
