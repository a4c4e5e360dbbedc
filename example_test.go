package mcpsafe_test

import (
	"context"
	"log"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/store/sqlite"
)

// A whole program. Beside it, save a policy.yaml such as
//
//	roles: {editor: {permissions: [read, create]}}
//
// and make a key with "mcpsafe keys create --user ada --role editor".
func Example() {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "getGreeting"}, func(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		caller := mcpsafe.Caller(ctx)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Hello, " + caller.User}}}, nil, nil
	})

	policy, err := mcpsafe.LoadPolicy("policy.yaml")
	if err != nil {
		log.Print(err)
		return
	}
	store, err := sqlite.Open(context.Background(), "mcpsafe.db")
	if err != nil {
		log.Print(err)
		return
	}
	defer store.Close()
	guard, err := mcpsafe.Protect(server, mcpsafe.Config{Policy: policy, Store: store})
	if err != nil {
		log.Print(err)
		return
	}
	defer guard.Close()

	mux := http.NewServeMux()
	mux.Handle("/mcp", guard)
	web := &http.Server{Addr: "localhost:8080", Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	log.Print(web.ListenAndServe())
}
