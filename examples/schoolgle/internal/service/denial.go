package service

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/middleware"
)

// A failure is the JSON that Schoolgle's clients expect as a refused call's text.
type failure struct {
	Error             string          `json:"error"`
	Code              middleware.Code `json:"code"`
	Message           string          `json:"message,omitempty"`
	RequiresApproval  bool            `json:"requiresApproval,omitempty"`
	ApprovalRequestID string          `json:"approvalRequestId,omitempty"`
	ConsoleURL        string          `json:"consoleUrl,omitempty"`
}

func reshape(consoleURL string) func(context.Context, middleware.Call, middleware.Denial) *mcp.CallToolResult {
	return func(_ context.Context, _ middleware.Call, denial middleware.Denial) *mcp.CallToolResult {
		f := failure{Code: denial.Code, Message: denial.Message}
		switch denial.Code {
		case middleware.CodeUnauthenticated:
			f.Error = "Not authenticated"
		case middleware.CodeNotFound:
			f.Error, f.Message = "Tool not found", "No such tool is available to this school. List the tools, or ask the school's administrator about its modules."
		case middleware.CodeApprovalRequired:
			f.Error, f.RequiresApproval, f.ApprovalRequestID, f.ConsoleURL = "Tool requires human approval", true, denial.ApprovalID, consoleURL
		default:
			f.Message = ""
		}
		f.Error = cmp.Or(f.Error, denial.Message)
		text, _ := json.Marshal(f) // It holds only texts and a boolean.
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}
	}
}
