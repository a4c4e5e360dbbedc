package suspend_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/suspend"
)

// The stage alone, on a plain server.
func Example() {
	ctx := context.Background()
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "listNotes"},
		func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "No notes."}}}, nil, nil
		})

	button := suspend.New(nil)
	chain, err := middleware.NewChain(server, middleware.ChainConfig{
		Identify: func(context.Context, mcp.Request) (middleware.Principal, error) {
			return middleware.Principal{Tenant: "acme", User: "ann"}, nil
		},
		Stages: []middleware.Stage{button.Stage()},
	})
	check(err)
	server.AddReceivingMiddleware(chain.Middleware)

	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	_, err = server.Connect(ctx, serverEnd, nil)
	check(err)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, clientEnd, nil)
	check(err)
	defer session.Close()
	call := func() {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "listNotes"})
		check(err)
		fmt.Println(result.Content[0].(*mcp.TextContent).Text)
	}

	ann := suspend.Target{Tenant: "acme", User: "ann"}
	check(button.Suspend(ctx, suspend.Suspension{Target: ann, By: "olga"}, nil))
	call()
	check(button.Resume(ctx, ann, "olga", nil))
	call()
	// Output:
	// An operator has suspended user "ann" of tenant "acme". Stop, do not retry or work around it, and tell the user.
	// No notes.
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
