package telemetry

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpsafe/mcpsafe/middleware"
)

// A server may pass on error numbers that a caller can choose, such as another service's.
func TestErrorNumbersCannotCrowdOutDenialCodes(t *testing.T) {
	var l labeller
	call := middleware.Call{Kind: middleware.KindTool, Method: methodCallTool}
	numbers := map[string]bool{}
	for number := range int64(2 * maxValues) {
		numbers[l.failure(call, middleware.OutcomeError, "", &jsonrpc.Error{Code: number})[0].Value.AsString()] = true
	}
	if len(numbers) > 50 {
		t.Errorf("one tool has %d error types, each of them a histogram", len(numbers))
	}
	if got := l.decision(call, middleware.OutcomeDenied, middleware.CodeUnavailable)[1].Value.AsString(); got != "unavailable" {
		t.Errorf("an outage is counted as %s", got)
	}
	if got := l.failure(call, middleware.OutcomeError, "", &jsonrpc.Error{Code: jsonrpc.CodeInternalError})[0].Value.AsString(); got != "-32603" {
		t.Errorf("an internal error is counted as %s", got)
	}
}
