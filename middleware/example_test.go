package middleware_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/middleware"
)

// A stage of one's own, on a plain server.
func ExampleNewChain() {
	ctx := context.Background()
	server := mcp.NewServer(&mcp.Implementation{Name: "releases"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "createRelease"},
		func(_ context.Context, _ *mcp.CallToolRequest, in map[string]string) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Released to " + in["to"] + "."}}}, nil, nil
		})

	freeze := middleware.Stage{Name: "freeze", Check: func(_ context.Context, call middleware.Call) error {
		if to, _ := call.Argument("to"); to != "staging" {
			return middleware.Deny(middleware.CodeBlocked, "Only staging is open during the freeze.")
		}
		return nil
	}}
	chain, err := middleware.NewChain(server, middleware.ChainConfig{
		Identify: func(context.Context, mcp.Request) (middleware.Principal, error) {
			return middleware.Principal{Tenant: "acme", User: "ann"}, nil
		},
		Stages: []middleware.Stage{freeze},
	})
	check(err)
	server.AddReceivingMiddleware(chain.Middleware)

	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	_, err = server.Connect(ctx, serverEnd, nil)
	check(err)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, clientEnd, nil)
	check(err)
	defer session.Close()
	for _, to := range []string{"staging", "production"} {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "createRelease", Arguments: map[string]string{"to": to}})
		check(err)
		fmt.Println(result.IsError, result.Content[0].(*mcp.TextContent).Text)
	}
	// Output:
	// false Released to staging.
	// true Only staging is open during the freeze.
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
