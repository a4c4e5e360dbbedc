package mcpsafetest_test

import (
	"strings"
	"testing"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/mcpsafetest"
	"github.com/mcpsafe/mcpsafe/middleware"
)

var apollo = middleware.Scope{Kind: "project", ID: "apollo"}

func TestEachCallPassesItsOwnAssertionAndNoOther(t *testing.T) {
	guard := notes().protect(t)
	viewer, editor, bound := mcpsafetest.Role("viewer"), mcpsafetest.Role("editor"), mcpsafetest.Role("viewer", apollo)
	buyer := viewer
	buyer.Tenant = "acme"
	type refund struct {
		Currency string `json:"currency"`
		Amount   int    `json:"amount"`
	}
	for _, test := range []struct {
		caller    middleware.Principal
		name      string
		arguments any
		want      string // an assertion, the code of Cannot, or nothing
	}{
		{viewer, "listNotes", nil, "Can"},
		{bound, "getNote", `{"noteId":"n1"}`, "Can"},
		{bound, "getNote", []byte(`{"noteId":"n2"}`), "out_of_scope"},
		{mcpsafetest.Role("viewer", middleware.Scope{Kind: "team", ID: "apollo"}), "getNote", `{"noteId":"n1"}`, "out_of_scope"},
		{viewer, "deleteNote", nil, "forbidden"},
		{editor, "deleteNote", map[string]any{"id": 7}, "NeedsApproval"},
		{editor, "updateNote", nil, "NeedsConfirmation"},
		{editor, "debug_dump", nil, "blocked"},
		{viewer, "getInvoices", nil, "not_entitled"},
		{buyer, "getInvoices", nil, "Can"},
		{editor, "createRefund", refund{"GBP", 499}, "Can"},
		{editor, "createRefund", refund{"GBP", 500}, "NeedsApproval"},
		{editor, "createRefund", refund{"USD", 1}, "invalid_arguments"},
		{editor, "createRefund", nil, ""},
		{bound, "prompt review", `{"projectId":"apollo"}`, "Can"},
		{viewer, "prompt unruled", nil, "blocked"},
		{bound, "resource notes://apollo/1", nil, "Can"},
		{bound, "resource notes://gemini/1", nil, "out_of_scope"},
		{bound, "resource notes://{projectId}/{id}", nil, "Can"},
		{buyer, "resource invoices://globex/1", nil, "out_of_scope"},
		{viewer, "resource docs://pages/../x", nil, "invalid_arguments"},
		{editor, "method acme/reindex", nil, "Can"},
		{viewer, "method acme/reindex", nil, "forbidden"},
	} {
		var passed []string
		for name, assert := range map[string]func(testing.TB, *mcpsafe.Guard, middleware.Principal, string, any){
			"Can": mcpsafetest.Can, "NeedsApproval": mcpsafetest.NeedsApproval, "NeedsConfirmation": mcpsafetest.NeedsConfirmation,
		} {
			if spyOn(t, func(t testing.TB) { assert(t, guard, test.caller, test.name, test.arguments) }).failures == nil {
				passed = append(passed, name)
			}
		}
		var code middleware.Code
		s := spyOn(t, func(t testing.TB) { code = mcpsafetest.Cannot(t, guard, test.caller, test.name, test.arguments) })
		if passed := strings.Join(passed, "") + string(code); passed != test.want || (code == "") == (s.failures == nil) {
			t.Errorf("%s(%s) by %v passes %q, want %q. Cannot said: %s", test.name, test.arguments, test.caller.Grants, passed, test.want, s.said())
		}
	}
}

func TestCannotDoesNotPassByAccident(t *testing.T) {
	guard := notes().protect(t)
	editor := mcpsafetest.Role("editor", apollo)
	for _, test := range []struct {
		caller    middleware.Principal
		name      string
		arguments any
		want      string
	}{
		{editor, "deleteNot", nil, `no such tool (did you mean "deleteNote"?)`},
		{editor, "docs://x", nil, `write "prompt NAME" or "resource URI"`},
		{mcpsafetest.Role("veiwer"), "deleteNote", nil, `no role "veiwer" (did you mean "viewer"?)`},
		{mcpsafetest.Role("editor", middleware.Scope{Kind: "porject", ID: "apollo"}), "getNote", `{"noteId":"n2"}`, `no kind of scope "porject" (did you mean "project"?)`},
		{editor, "getNote", `{"id":"n2"}`, "do not fit its schema"},
		{editor, "getNote", `{"noteId":`, "not a JSON object"},
		{editor, "getNote", make(chan int), "unsupported type"},
		{editor, "copyNote", `{"noteId":"outage","toProjectId":"apollo"}`, "failed to decide: scope look-up"},
		{middleware.Principal{}, "deleteNote", nil, "no Tenant or no User"},
	} {
		wantOneFailure(t, func(t testing.TB) { mcpsafetest.Cannot(t, guard, test.caller, test.name, test.arguments) }, test.want)
	}

	s := notes()
	s.config = func(cfg *mcpsafe.Config) { cfg.UnsafeShadow = true }
	shadowed := s.protect(t)
	wantOneFailure(t, func(t testing.TB) { mcpsafetest.Cannot(t, shadowed, editor, "debug_dump", nil) }, "shadow mode")
}

func TestAFailedAssertionShowsTheStepsAndTheirLines(t *testing.T) {
	guard := notes().protect(t)
	wantOneFailure(t, func(t testing.TB) {
		mcpsafetest.Can(t, guard, mcpsafetest.Role("viewer", apollo), "getNote", `{"noteId":"n2"}`)
	}, `want getNote({"noteId":"n2"}) by "test-viewer" of "default" (viewer in project=apollo) to run at once, but the decision is out_of_scope`,
		`the caller holds "notes:view"; line 10 (tools.getNote)`)
}
