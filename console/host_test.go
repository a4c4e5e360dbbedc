package console_test

import (
	"context"
	"log/slog"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/console"
	"github.com/mcpsafe/mcpsafe/suspend"
)

func TestRequestsShowTheApplicationsNamesForItsUsers(t *testing.T) {
	s := newSite(t, &console.Options{UserName: func(_ context.Context, tenant, user string) string {
		return map[string]string{"acme u1": "<Ada>", "acme u2": "Olga"}[tenant+" "+user]
	}})
	id := s.hold(s.agent("acme", "u1"), "sendInvoice", `{}`)
	s.hold(s.agent("acme", "nameless"), "sendInvoice", `{}`)
	v := s.operator("acme", "u2", "approver")
	if p := v.get(""); !p.has(`"Asked by">&lt;Ada&gt;<`) || !p.has(`"Asked by">nameless<`) {
		t.Errorf("the inbox: %v", p)
	}
	if p := v.do("reject", "id", id); !p.has("&lt;Ada&gt;") || !p.has(">u1<") || !p.has("by Olga") {
		t.Errorf("the request: %v", p)
	}
}

func TestAccessSaysWhatAGuardWithNoStoreLacks(t *testing.T) {
	s := newSite(t, nil)
	token, _ := s.key("acme", "olga", "admin")
	const warning, keysTab = "keeps suspensions in memory", "?page=keys"
	if p := s.signedIn(token).get("?page=stop"); p.has(warning) || !p.has(keysTab) {
		t.Errorf("with a store: %v", p)
	}
	parsed, err := mcpsafe.ParsePolicy([]byte(`roles: {admin: {permissions: ["mcpsafe:admin"]}}`))
	s.must(err)
	for path, suspensions := range map[string]suspend.Store{"/memory/": nil, "/stored/": s.store} {
		guard, err := mcpsafe.Protect(mcp.NewServer(&mcp.Implementation{Name: "bare"}, nil), mcpsafe.Config{
			Policy: parsed, Auth: authn.StoredKeys(s.store), Audit: []slog.Handler{slog.DiscardHandler}, Suspensions: suspensions,
		})
		s.must(err)
		t.Cleanup(func() { guard.Close() })
		s.mux.Handle(path, console.New(guard, nil))
		s.console = s.url + path
		if p := s.signedIn(token).do("suspend", "what", "tool", "name", path); p.status != http.StatusOK || p.has(warning) != (suspensions == nil) || p.has(keysTab) {
			t.Errorf("%s: %v", path, p)
		}
	}
	if stored, err := s.store.Suspensions(t.Context()); err != nil || len(stored) != 1 || stored[0].Tool != "/stored/" {
		t.Errorf("the store has %v: %v", stored, err)
	}
}
