package mcpsafetest

import (
	"context"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/approval"
	"github.com/mcpsafe/mcpsafe/internal/introspect"
)

const (
	methodCallTool  = "tools/call"
	methodGetPrompt = "prompts/get"
	methodRead      = "resources/read"
	methodComplete  = "completion/complete"

	methodListTools     = "tools/list"
	methodListPrompts   = "prompts/list"
	methodListResources = "resources/list"
	methodListTemplates = "resources/templates/list"
)

// A standIn is a server that lists what the user's does, and has none of its handlers.
type standIn struct {
	*mcp.Server
	user guarded
	// The SDK finds a handler by the request's session, so each server is asked in a session of its own.
	userSession, ownSession *mcp.ServerSession
}

// newStandIn gives every request but the four lists to handle.
func newStandIn(user guarded, handle mcp.MethodHandler) (s *standIn, err error) {
	s = &standIn{Server: mcp.NewServer(&mcp.Implementation{Name: user.cfg.Name}, nil), user: user}
	client := &mcp.InitializeParams{ClientInfo: &mcp.Implementation{Name: "mcpsafetest"}, Capabilities: &mcp.ClientCapabilities{}}
	if s.userSession, err = introspect.ClosedSession(user.Server, &mcp.ServerSessionState{InitializeParams: client}); err != nil {
		return nil, err
	}
	if s.ownSession, err = introspect.ClosedSession(s.Server, nil); err != nil {
		return nil, err
	}
	s.AddReceivingMiddleware(func(own mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			switch req := req.(type) {
			case *mcp.ListToolsRequest:
				return s.listTools(ctx, req.Params, own)
			case *mcp.ListPromptsRequest:
				return list(ctx, s, method, req.Params)
			case *mcp.ListResourcesRequest:
				return list(ctx, s, method, req.Params)
			case *mcp.ListResourceTemplatesRequest:
				return list(ctx, s, method, req.Params)
			}
			return handle(ctx, method, req)
		}
	})
	return s, nil
}

// list is the kit's only way to the server behind the user's guard.
func list[P mcp.Params](ctx context.Context, s *standIn, method string, params P) (mcp.Result, error) {
	return s.user.Bare(ctx, method, &mcp.ServerRequest[P]{Session: s.userSession, Params: params})
}

// listTools puts the stand-in's own built-in tool, if it has a guard, in place of the real one.
func (s *standIn) listTools(ctx context.Context, params *mcp.ListToolsParams, own mcp.MethodHandler) (mcp.Result, error) {
	result, err := list(ctx, s, methodListTools, params)
	listed, ok := result.(*mcp.ListToolsResult)
	if err != nil || !ok {
		return result, err
	}
	page := *listed
	page.Tools = slices.DeleteFunc(slices.Clone(page.Tools), func(tool *mcp.Tool) bool {
		return tool == nil || s.user.CanHold && tool.Name == approval.ToolName
	})
	if page.NextCursor == "" {
		if result, err = own(ctx, methodListTools, &mcp.ListToolsRequest{Session: s.ownSession, Params: &mcp.ListToolsParams{}}); err != nil {
			return nil, err
		}
		page.Tools = append(page.Tools, result.(*mcp.ListToolsResult).Tools...)
	}
	return &page, nil
}
