package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/procmgr"
)

const (
	codeSecurity = "SECURITY_VIOLATION"
	codeInvalid  = "INVALID_ARGUMENT"
	codeUnknown  = "UNKNOWN_ERROR"
)

// codes are for the reasons that are not refusals by policy.
var codes = map[procmgr.Reason]string{
	procmgr.ErrInvalid:      codeInvalid,
	procmgr.ErrLaunchFailed: "SPAWN_FAILED",
	procmgr.ErrNotFound:     "PROCESS_NOT_FOUND",
	procmgr.ErrExists:       "SERVICE_EXISTS",
	procmgr.ErrNotRunning:   "PROCESS_NOT_RUNNING",
	procmgr.ErrTooMany:      "CONCURRENT_LIMIT_EXCEEDED",
	procmgr.ErrNoStdin:      "STDIN_NOT_AVAILABLE",
	procmgr.ErrStdinClosed:  "STDIN_NOT_WRITABLE",
	procmgr.ErrStdinFull:    "STDIN_WRITE_FAILED",
	procmgr.ErrCannotPipe:   "INVALID_GROUP",
	procmgr.ErrClosed:       "PROCESS_MANAGER_NOT_AVAILABLE",
}

// A codedError has a code other than its reason's.
type codedError struct {
	error
	code string
}

func (e codedError) Unwrap() error { return e.error }

func invalid(remedy, format string, args ...any) error {
	return &procmgr.Error{Reason: procmgr.ErrInvalid, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

// disabled refuses what a key of the configuration forbids.
func disabled(what, key string) error {
	return &procmgr.Error{Reason: "disabled", Message: what + " is not allowed on this server", Remedy: "do without, or have the operator change " + key}
}

// asDenial returns a refusal by policy as the guard's, so that the audit trail shows it as denied.
func asDenial(err error) *middleware.Denial {
	e, ok := errors.AsType[*procmgr.Error](err)
	if !ok || codes[e.Reason] != "" {
		return nil
	}
	denial := &middleware.Denial{Code: middleware.CodeForbidden, Message: e.Message, Details: fields{"reason": string(e.Reason), "remediation": e.Remedy}}
	if e.Reason == procmgr.ErrTooFrequent {
		denial.Code = middleware.CodeRateLimited
	}
	return denial
}

func failed(err error) (*mcp.CallToolResult, error) {
	if denial := asDenial(err); denial != nil {
		return nil, denial
	}
	e, ok := errors.AsType[*procmgr.Error](err)
	if !ok {
		return nil, err // The call was cancelled or ran out of time.
	}
	coded, _ := errors.AsType[codedError](err)
	return errorResult(cmp.Or(coded.code, codes[e.Reason]), string(e.Reason), e.Message, e.Remedy, fields{}), nil
}

// errorResult has the code and the message both flat and nested, since clients read either.
func errorResult(code, reason, message, remedy string, answer fields) *mcp.CallToolResult {
	answer["status"], answer["code"], answer["reason"], answer["message"], answer["remediation"] = "error", code, reason, message, remedy
	answer["timestamp"], answer["error"] = timestamp(time.Now()), fields{"code": code, "message": message}
	result := textResult(answer)
	result.IsError = true
	return result
}

// Reshape gives the guard's refusals the shape of every other error.
func Reshape(_ context.Context, call middleware.Call, denial middleware.Denial) *mcp.CallToolResult {
	code, reason, message, remedy := codeSecurity, string(denial.Code), denial.Message, "ask the operator"
	answer := fields{}
	switch own, isOwn := denial.Details["reason"].(string); {
	case isOwn && denial.Details["remediation"] != nil:
		reason, remedy = own, fmt.Sprint(denial.Details["remediation"])
	case denial.Code == middleware.CodeNotFound:
		code, remedy = codeUnknown, "use a name from tools/list"
		message = fmt.Sprintf("unknown tool %.100q", call.Redactor().Text(call.Name))
	case denial.Code == middleware.CodeInvalidArguments:
		code, remedy = codeInvalid, "follow the tool's input schema"
	case denial.Code == middleware.CodeApprovalRequired:
		code, remedy, answer["approvalId"] = strings.ToUpper(reason), "once it is approved, call get_approval", denial.ApprovalID
	case denial.Code == middleware.CodeRateLimited:
		code, remedy, answer["retryAfterMs"] = "RATE_LIMIT_EXCEEDED", "wait, then try again", denial.RetryAfter.Milliseconds()
	case denial.Code == middleware.CodeTimeout, denial.Code == middleware.CodeCancelled, denial.Code == middleware.CodeUnavailable, denial.Code == middleware.CodeInternal:
		code, remedy = codeUnknown, "see from process_list whether it took effect, then try again"
	}
	return errorResult(code, reason, message, remedy, answer)
}
