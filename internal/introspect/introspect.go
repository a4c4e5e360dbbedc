// Package introspect asks an SDK server about itself, which its API has no methods for.
package introspect

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Handler returns what the server does with a request now, without changing it.
func Handler(server *mcp.Server) (handler mcp.MethodHandler) {
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		handler = next
		return next
	})
	return handler
}

// ClosedSession returns a session for requests that no client made. The SDK
// needs one, and a handler's notifications to it fail at once instead of blocking.
func ClosedSession(server *mcp.Server, state *mcp.ServerSessionState) (*mcp.ServerSession, error) {
	transport, _ := mcp.NewInMemoryTransports()
	session, err := server.Connect(context.Background(), transport, &mcp.ServerSessionOptions{State: state})
	if err == nil {
		err = session.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("opening a session on the server: %w", err)
	}
	return session, nil
}

// Name returns the name that the server gives to clients.
func Name(ctx context.Context, server *mcp.Server) (string, error) {
	session, err := ClosedSession(server, nil)
	if err != nil {
		return "", err
	}
	params := &mcp.InitializeParams{ClientInfo: &mcp.Implementation{Name: "mcpsafe"}, Capabilities: &mcp.ClientCapabilities{}}
	result, err := Handler(server)(ctx, "initialize", &mcp.ServerRequest[*mcp.InitializeParams]{Session: session, Params: params})
	if err != nil {
		return "", err
	}
	if r, ok := result.(*mcp.InitializeResult); ok && r.ServerInfo != nil && r.ServerInfo.Name != "" {
		return r.ServerInfo.Name, nil
	}
	return "", errors.New("the server has no name")
}
