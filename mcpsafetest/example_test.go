package mcpsafetest_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/mcpsafetest"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// printer stands in for the *testing.T of your own test.
type printer struct{ testing.TB }

func (printer) Helper()                  {}
func (printer) Logf(string, ...any)      {}
func (printer) Error(args ...any)        { fmt.Println(args...) }
func (printer) Context() context.Context { return context.Background() }

func Example() {
	server := mcp.NewServer(&mcp.Implementation{Name: "billing"}, nil)
	type query struct {
		OrganizationID string `json:"organizationId"`
		Search         string `json:"search,omitempty"`
	}
	mcp.AddTool(server, &mcp.Tool{Name: "listInvoices"}, func(context.Context, *mcp.CallToolRequest, query) (*mcp.CallToolResult, any, error) {
		panic("the kit runs no handler")
	})
	policy, err := mcpsafe.ParsePolicy([]byte(`roles: {clerk: {permissions: [read]}, intern: {}}`))
	if err != nil {
		log.Fatal(err)
	}
	guard, err := mcpsafe.Protect(server, mcpsafe.Config{
		Policy: policy, Audit: []slog.Handler{slog.DiscardHandler},
		Auth: func(context.Context, string, *http.Request) (middleware.Principal, error) {
			return middleware.Principal{}, authn.ErrUnknown
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	t := printer{}
	mcpsafetest.Can(t, guard, mcpsafetest.Role("clerk"), "listInvoices", nil)
	mcpsafetest.Cannot(t, guard, mcpsafetest.Role("intern"), "listInvoices", nil)
	mcpsafetest.Check(t, guard, nil)
	// Output:
	// mcpsafetest: [tenant listInvoices.organizationId] The caller chooses organizationId, so listInvoices can reach another tenant. Add inject: {organizationId: tenant} to its rule.
	//   case: listInvoices({"organizationId":"another-tenant"}) by "user-a" of "tenant-a" (clerk)
	//   seed 1, trial 1, shrunk 2 times
}
