package rbac_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/rbac"
)

func scopeOf(text string) middleware.Scope {
	kind, id, _ := strings.Cut(text, "=")
	return middleware.Scope{Kind: kind, ID: id}
}

// holding reads words such as "read", "read@project=a" and "only@project=a"; "only" alone leaves no permission.
func holding(words string) middleware.Principal {
	caller := middleware.Principal{Tenant: "acme", User: "ann"}
	for word := range strings.FieldsSeq(words) {
		switch permission, scope, _ := strings.Cut(word, "@"); {
		case word == "only":
			caller.Only.Permissions = []string{}
		case permission == "only":
			caller.Only.Scope = scopeOf(scope)
		default:
			caller.Grants = append(caller.Grants, middleware.Grant{Permissions: []string{permission}, Scope: scopeOf(scope)})
		}
	}
	return caller
}

var scopeRules = map[string]middleware.Rule{
	"plain":  {},
	"any":    {AnyScope: true},
	"open":   {Everyone: true},
	"scoped": {Scopes: []middleware.ScopeSource{{Kind: "project", Argument: "p"}}},
	"move":   {Scopes: []middleware.ScopeSource{{Kind: "project", Argument: "p"}, {Kind: "project", Argument: "q"}}},
	"via":    {Scopes: []middleware.ScopeSource{{Kind: "project", Argument: "p", Via: "note"}}},
	"lost":   {Scopes: []middleware.ScopeSource{{Kind: "project", Argument: "p", Via: "undefined"}}},
}

func noteProject(_ context.Context, _ middleware.Principal, note string) (string, error) {
	if note == "outage" {
		return "a", io.EOF
	}
	return map[string]string{"n1": "a", "n2": "classified"}[note], nil
}

func explainer(t *testing.T) func(caller, tool, arguments string) middleware.Explanation {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	for name := range scopeRules {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object","properties":{"p":{},"q":{}}}`)}, nil)
	}
	chain, err := middleware.NewChain(server, middleware.ChainConfig{
		Identify: func(context.Context, mcp.Request) (middleware.Principal, error) {
			return middleware.Principal{}, io.EOF
		},
		Rules: func(_ middleware.Kind, name string, _ middleware.Class) (middleware.Rule, error) {
			rule := scopeRules[name]
			rule.Class, rule.Gate, rule.Permission = middleware.Read, middleware.Allow, "read"
			return rule, nil
		},
		Stages: []middleware.Stage{rbac.Stage(compile(t, nil), rbac.Lookups{"note": noteProject})},
	})
	if err != nil {
		t.Fatal(err)
	}
	return func(caller, tool, arguments string) middleware.Explanation {
		return chain.Explain(t.Context(), middleware.Call{Caller: holding(caller), Kind: middleware.KindTool, Name: tool, Arguments: json.RawMessage(arguments)})
	}
}

func TestOneGrantSuppliesBothPermissionAndScope(t *testing.T) {
	explain := explainer(t)
	// The last column is the denial's code, or the final arguments.
	for _, test := range [][4]string{
		{"", "plain", `{}`, "forbidden"},
		{"", "open", `{}`, `{}`},
		{"read only", "plain", `{}`, "forbidden"},
		{"read", "scoped", `{}`, `{}`},
		{"read read@project=a", "scoped", `{}`, `{}`},
		{"read@project=a", "plain", `{}`, "out_of_scope"},
		{"read@project=a", "any", `{}`, `{}`},
		{"read@project=a", "scoped", `{}`, `{"p":"a"}`},
		{"read@project=a", "scoped", `{"p":""}`, "out_of_scope"},
		{"read@project=", "scoped", `{"p":""}`, "out_of_scope"},
		{"read@team=a", "scoped", `{"p":"a"}`, "out_of_scope"},
		{"read@project=a create@project=b", "scoped", `{"p":"b"}`, "out_of_scope"},
		{"read@project=a create", "scoped", `{"p":"b"}`, "out_of_scope"},
		{"read@project=a create@project=b", "scoped", `{}`, `{"p":"a"}`},
		{"read@project=a read@project=b", "scoped", `{}`, "out_of_scope"},
		{"read@project=a", "move", `{"p":"a","q":"b"}`, "out_of_scope"},
		{"read@project=a read@project=b", "move", `{"p":"a","q":"b"}`, `{"p":"a","q":"b"}`},
		{"read only@project=a", "plain", `{}`, "out_of_scope"},
		{"read only@project=a", "scoped", `{}`, `{"p":"a"}`},
		{"read only@project=a", "scoped", `{"p":"b"}`, "out_of_scope"},
		{"read@project=a read@project=b only@project=b", "scoped", `{}`, `{"p":"b"}`},
		{"read@project=a only@project=b", "scoped", `{"p":"b"}`, "out_of_scope"},
		{"read@project=a only@project=b", "any", `{}`, "out_of_scope"},
		{"read@project=a", "via", `{"p":"n1"}`, `{"p":"n1"}`},
		{"read@project=a", "via", `{"p":"n2"}`, "out_of_scope"},
		{"read@project=a", "via", `{"p":"a"}`, "out_of_scope"},
		{"read@project=a", "via", `{}`, "out_of_scope"},
		{"read@project=a", "via", `{"p":"outage"}`, "unavailable"},
		{"read@project=a", "lost", `{"p":"a"}`, "unavailable"},
	} {
		e := explain(test[0], test[1], test[2])
		got := string(e.Call.Arguments)
		if e.Denial != nil {
			got = string(e.Denial.Code)
		}
		if got != test[3] {
			t.Errorf("%q: got %s", test, got)
		}
	}
}

func TestOutOfScopeNamesOnlyTheCallersOwnScopes(t *testing.T) {
	explain := explainer(t)
	var many strings.Builder
	for i := range 23 {
		fmt.Fprintf(&many, "read@project=%d ", i)
	}
	for caller, want := range map[string]string{
		"read@project=a create@project=b read@project=c": "(project=a, project=c)",
		"read@project=a only@project=b":                  "(none)",
		many.String():                                    "project=19 and 3 more)",
	} {
		denial := explain(caller, "via", `{"p":"n2"}`).Denial
		if denial == nil || !strings.Contains(denial.Message, want) || strings.Contains(fmt.Sprint(*denial), "classified") {
			t.Errorf("%s: got %v", caller, denial)
		}
	}
}

func TestScopesReportsWhatACallTouches(t *testing.T) {
	explain := explainer(t)
	for tool, want := range map[string][]middleware.Scope{"via": {scopeOf("project=a")}, "move": {scopeOf("project=n1"), scopeOf("project=")}, "plain": nil} {
		got, err := rbac.Lookups{"note": noteProject}.Scopes(t.Context(), explain("read", tool, `{"p":"n1"}`).Call)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", tool, got, err)
		}
	}
}

// The cost should be the same for each number of roles.
func BenchmarkDecision(b *testing.B) {
	for _, count := range []int{10, 10_000} {
		b.Run(strconv.Itoa(count)+" roles", func(b *testing.B) {
			defined := map[string]rbac.Role{}
			for i := range count {
				defined[strconv.Itoa(i)] = rbac.Role{Permissions: []string{"read", "notes:*"}}
			}
			stage := rbac.Stage(compile(b, defined), nil)
			call := middleware.Call{Caller: middleware.Principal{Grants: []middleware.Grant{{Role: "7"}}}, Rule: &middleware.Rule{Permission: "notes:view"}}
			b.ReportAllocs()
			for b.Loop() {
				if stage.Visible(b.Context(), call) != nil || stage.Check(b.Context(), call) != nil {
					b.Fatal("refused")
				}
			}
		})
	}
}
