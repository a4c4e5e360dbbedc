package audit_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/audit"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/store/sqlite"
)

// The stage alone, on a plain server.
func Example() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "audit")
	check(err)
	defer os.RemoveAll(folder)
	store, err := sqlite.Open(ctx, filepath.Join(folder, "mcpsafe.db"))
	check(err)
	defer store.Close()

	server := mcp.NewServer(&mcp.Implementation{Name: "accounts"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "createAccount"},
		func(context.Context, *mcp.CallToolRequest, map[string]string) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{}, nil, nil
		})

	recorder, err := audit.NewRecorder(ctx, audit.Config{Server: "accounts", Store: store})
	check(err)
	chain, err := middleware.NewChain(server, middleware.ChainConfig{
		Identify: func(context.Context, mcp.Request) (middleware.Principal, error) {
			return middleware.Principal{Tenant: "acme", User: "ann"}, nil
		},
		Stages: []middleware.Stage{recorder.Stage()},
	})
	check(err)
	server.AddReceivingMiddleware(chain.Middleware)

	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	_, err = server.Connect(ctx, serverEnd, nil)
	check(err)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, clientEnd, nil)
	check(err)
	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "createAccount", Arguments: map[string]string{"password": "hunter2"}})
	check(err)
	check(session.Close())
	check(recorder.Close(ctx))

	for entry, err := range audit.Entries(ctx, store, audit.Filter{Tenant: "acme"}) {
		check(err)
		fmt.Println(entry.User, entry.Name, string(entry.Arguments), entry.Outcome)
	}
	report, err := audit.Verify(ctx, store, "")
	check(err)
	fmt.Println(report.Entries, "entries verified")
	// Output:
	// ann createAccount {"password":"[REDACTED]"} started
	// ann createAccount {"password":"[REDACTED]"} success
	// 2 entries verified
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
