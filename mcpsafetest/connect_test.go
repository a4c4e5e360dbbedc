package mcpsafetest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/prop"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/mcpsafetest"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/rbac"
	"github.com/mcpsafe/mcpsafe/store/sqlite"
)

// stored returns a guard with stored keys, whose handlers say who called them.
func stored(t *testing.T) (*mcpsafe.Guard, *sqlite.Store) {
	t.Helper()
	store, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "mcpsafe.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	for _, name := range []string{"getNote", "updateNote", "deleteNote"} {
		server.AddTool(tool(name, ""), func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			c := mcpsafe.Caller(ctx)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(name, " ran for ", c.User, c.Claims, c.Token.Reveal())}}}, nil
		})
	}
	policy := config(t, "tools: {updateNote: {gate: confirm}, deleteNote: {gate: approve}}").Policy
	guard, err := mcpsafe.Protect(server, mcpsafe.Config{Policy: policy, Store: store, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { guard.Close() })
	return guard, store
}

func call(t *testing.T, session *mcp.ClientSession, name string, arguments any) (result *mcp.CallToolResult, text string) {
	t.Helper()
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: arguments})
	if err != nil {
		t.Fatal(err)
	}
	whole, _ := json.Marshal(result)
	return result, string(whole)
}

func TestConnectSignsInAnyoneAndSkipsNoCheck(t *testing.T) {
	guard, _ := stored(t)
	caller := mcpsafetest.Role("viewer")
	caller.Claims, caller.Token = map[string]any{"mfa": true}, middleware.NewToken("upstream")
	viewer, nobody := mcpsafetest.Connect(t, guard, caller, nil), mcpsafetest.Connect(t, guard, middleware.Principal{Tenant: "acme", User: "eve"}, nil)
	_, text := call(t, viewer, "getNote", nil)
	wantText(t, text, "getNote ran for test-viewermap[mfa:true]upstream")
	_, text = call(t, viewer, "deleteNote", nil)
	wantText(t, text, `"code":"forbidden"`)
	_, text = call(t, nobody, "getNote", nil)
	wantText(t, text, `"code":"forbidden"`)

	wantOneFailure(t, func(t testing.TB) { mcpsafetest.Connect(t, guard, middleware.Principal{}, nil) }, "needs a Tenant and a User")
	caller.Expires = time.Now().Add(-time.Hour)
	wantOneFailure(t, func(t testing.TB) { mcpsafetest.Connect(t, guard, caller, nil) }, "key_expired")
}

func TestAConnectedClientConfirmsAndCollectsAnApproval(t *testing.T) {
	guard, store := stored(t)
	t.Run("connected", func(t *testing.T) {
		editor := mcpsafetest.Connect(t, guard, mcpsafetest.Role("editor"), &mcp.ClientOptions{
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "accept"}, nil
			},
		})
		_, text := call(t, editor, "updateNote", nil)
		wantText(t, text, "updateNote ran for test-editor")

		held, _ := call(t, editor, "deleteNote", nil)
		id := held.Meta["mcpsafe/denial"].(map[string]any)["approvalId"].(string)
		if _, err := guard.Approvals().For(mcpsafetest.Role("officer")).Approve(t.Context(), id, ""); err != nil {
			t.Fatal(err)
		}
		_, text = call(t, editor, "get_approval", map[string]any{"approvalId": id, "waitSeconds": 25})
		wantText(t, text, `"status":"succeeded"`, "deleteNote ran for test-editor")
	})
	if keys, err := store.Keys(t.Context(), "", "", 10); err != nil || len(keys) != 1 || keys[0].Enabled {
		t.Errorf("want the one key revoked after its test, got %+v, %v", keys, err)
	}
}

func TestCheckLeavesTheStoreAsItWas(t *testing.T) {
	guard, store := stored(t)
	mcpsafetest.Check(t, guard, nil)
	mcpsafetest.Can(t, guard, mcpsafetest.Role("viewer"), "getNote", "{}")
	if err := guard.Close(); err != nil {
		t.Fatal(err)
	}
	if rows, err := store.AuditRows(t.Context(), 0, 10); err != nil || len(rows) > 0 {
		t.Errorf("the trail has %d entries: %v", len(rows), err)
	}
}

func TestTheGeneratorsDriveAConnectedClient(t *testing.T) {
	guard, _ := stored(t)
	roles, err := rbac.Compile(config(t, "").Policy.Roles)
	if err != nil {
		t.Fatal(err)
	}
	parameters, answers := gopter.DefaultTestParametersWithSeed(1), map[bool]int{}
	parameters.MinSuccessfulTests = 20
	properties := gopter.NewProperties(parameters)
	properties.Property("only readers read", prop.ForAll(func(caller middleware.Principal, arguments map[string]any) bool {
		result, _ := call(t, mcpsafetest.Connect(t, guard, caller, nil), "getNote", arguments)
		answers[result.IsError]++
		return result.IsError != roles.Allows(caller, "read")
	}, mcpsafetest.Callers(t, guard), mcpsafetest.Arguments(t, tool("", noise).InputSchema)))
	if properties.TestingRun(t); len(answers) < 2 {
		t.Errorf("every call ended the same way: %v", answers)
	}
}
