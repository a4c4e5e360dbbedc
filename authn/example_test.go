package authn_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/store/sqlite"
)

// The stage alone, on a plain server.
func Example() {
	ctx := context.Background()
	server := mcp.NewServer(&mcp.Implementation{Name: "notes"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "listNotes"},
		func(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
			call, _ := middleware.CallFromContext(ctx)
			return text("The notes of " + call.Caller.User + " at " + call.Caller.Tenant + "."), nil, nil
		})

	folder, err := os.MkdirTemp("", "authn")
	check(err)
	defer os.RemoveAll(folder)
	store, err := sqlite.Open(ctx, filepath.Join(folder, "mcpsafe.db"))
	check(err)
	defer store.Close()
	token, _, err := authn.CreateKey(ctx, store, authn.Key{Tenant: "acme", User: "ann", Grants: []middleware.Grant{{Role: "viewer"}}})
	check(err)

	// Over HTTP, use FromHeaders in place of WithToken.
	keys := authn.StoredKeys(store)
	chain, err := middleware.NewChain(server, middleware.ChainConfig{Identify: keys.WithToken(token)})
	check(err)
	server.AddReceivingMiddleware(chain.Middleware)

	session := connect(ctx, server)
	defer session.Close()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "listNotes"})
	check(err)
	fmt.Println(result.Content[0].(*mcp.TextContent).Text)

	_, err = keys.Authenticate(ctx, "a guess", nil)
	fmt.Println(middleware.AsDenial(err).Code)
	// Output:
	// The notes of ann at acme.
	// unauthenticated
}

func connect(ctx context.Context, server *mcp.Server) *mcp.ClientSession {
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	_, err := server.Connect(ctx, serverEnd, nil)
	check(err)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, clientEnd, nil)
	check(err)
	return session
}

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
