package mcpsafetest_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/prop"

	"github.com/mcpsafe/mcpsafe/mcpsafetest"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// smallest returns what gopter shrinks the first failure to.
func smallest(t *testing.T, property any, gen gopter.Gen) any {
	t.Helper()
	result := prop.ForAll(property, gen).Check(gopter.DefaultTestParametersWithSeed(1))
	if result.Status != gopter.TestFailed {
		t.Fatalf("the property should fail: %v, %v", result.Status, result.Error)
	}
	return result.Args[0].Arg
}

func TestArgumentsShrinkToTheBoundaryAndStayValid(t *testing.T) {
	schema := tool("", noise+`,"amount":{"type":"number"},"code":{"type":"string","pattern":"^x[a-z]*$"}`, `"required":["code"]`).InputSchema
	got := smallest(t, func(arguments map[string]any) bool {
		amount, _ := arguments["amount"].(float64)
		return amount < 500
	}, mcpsafetest.Arguments(t, schema))
	if want := (map[string]any{"amount": 500.0, "code": "x"}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestArgumentsSaysWhenItCannotServe(t *testing.T) {
	wantOneFailure(t, func(t testing.TB) { mcpsafetest.Arguments(t, json.RawMessage(`{"$ref":"other.json"}`)) }, "cannot be used")
	impossible := tool("", `"n":{"type":"integer","minimum":2,"maximum":1}`, `"required":["n"]`).InputSchema
	wantOneFailure(t, func(t testing.TB) { mcpsafetest.Arguments(t, impossible) }, "no arguments were found")
}

func TestCallersVaryAndShrinkToOneGrant(t *testing.T) {
	guard := notes().protect(t)
	parameters, seen := gopter.DefaultGenParameters().CloneWithSeed(1), ""
	for _, gen := range []gopter.Gen{mcpsafetest.Callers(t, guard), mcpsafetest.Callers(t, guard, apollo)} {
		for range 100 {
			caller := gen(parameters).Result.(middleware.Principal)
			if err := caller.Valid(); err != nil {
				t.Fatal(err)
			}
			seen += fmt.Sprintf("%+v\n", caller)
		}
	}
	wantText(t, seen, "tenant-a", "tenant-b", "Role:viewer", "Role:editor", "Role:officer", "Permissions:[notes:copy]", "Grants:[]",
		"project=project-b", "project=apollo", "Only:{Permissions:[] Scope:project=", "Only:{Permissions:[read]")

	got := smallest(t, func(caller middleware.Principal) bool {
		return len(caller.Grants) < 2 || !slices.ContainsFunc(caller.Grants, func(g middleware.Grant) bool { return g.Role == "editor" })
	}, mcpsafetest.Callers(t, guard)).(middleware.Principal)
	if len(got.Grants) != 2 || got.Grants[0].Scope.ID+got.Grants[1].Scope.ID != "" || !reflect.DeepEqual(got.Only, middleware.Narrowing{}) {
		t.Errorf("got %+v", got)
	}
}
