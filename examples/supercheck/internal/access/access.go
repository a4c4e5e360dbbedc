// Package access configures the guard: the policy, and the hooks that ask
// SuperCheck who is calling and what their plan allows. The tools check nothing themselves.
package access

import (
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/examples/supercheck/internal/api"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/rbac"
	"github.com/mcpsafe/mcpsafe/redact"
)

//go:embed policy.yaml
var policyFile []byte

// callTimeout leaves room for the longest wait for a run, five minutes.
const callTimeout = 7 * time.Minute

// Config returns all of the guard's configuration but where its records go.
func Config(client *api.Client, only Only) (mcpsafe.Config, error) {
	policy, err := mcpsafe.ParsePolicy(policyFile)
	if err != nil {
		return mcpsafe.Config{}, err
	}
	redactor, err := redact.New(redact.Config{Detectors: detectors})
	if err != nil {
		return mcpsafe.Config{}, err
	}
	return mcpsafe.Config{
		Policy:       policy,
		Auth:         signIn(client, only),
		Entitlements: entitlements(client),
		Stages:       []middleware.Stage{quota(client)},
		Lookups:      rbac.Lookups{"tokenProject": tokenProject},
		Reshape:      reshape(policy),
		Redactor:     redactor,
		Caps:         middleware.Caps{Timeout: callTimeout},
	}, nil
}

const (
	tellingName = `(?i:pass(?:word|code|phrase|wd)?\b|password|pwd|secret|token|api.?key|\botp\b|\bpin\b)`
	typing      = `\.(?:fill|type|pressSequentially)\(\s*`
	literal     = `(?:'((?:[^'\\\n]|\\.)+)'|"((?:[^"\\\n]|\\.)+)"|` + "`([^`]+)`)"
)

// detectors add SuperCheck's keys, and what a script types into a secret field.
var detectors = []redact.Detector{
	redact.Pattern(regexp.MustCompile(`(?:sck_(?:live|test|trigger)|job)_[0-9a-f]{32}`)),
	// page.fill('#password', 'x')
	redact.Pattern(regexp.MustCompile(typing + `[^\n,]*` + tellingName + `[^\n,]*,\s*` + literal)),
	// page.getByLabel('Password').fill('x') and passwordBox.fill('x')
	redact.Pattern(regexp.MustCompile(tellingName + `[^\n;]{0,80}?\s*` + typing + literal + `\s*(?:\)|,\s*[{)])`)),
	// A failure's call log quotes what was typed, and does not always say where.
	redact.Pattern(regexp.MustCompile(`(?m)^\s*- (?:elementHandle\.)?(?:fill|type)\("(.+)"\)$`)),
	redact.Pattern(regexp.MustCompile(`resolved to (?:<|&lt;)input[^>\n]* value="([^"\n]+)"`)),
}

// tokenProject is the project of any job that a token can run: SuperCheck finds no other's.
func tokenProject(_ context.Context, caller middleware.Principal, _ string) (string, error) {
	return projectOf(caller).ID, nil
}

// reshape explains two refusals in SuperCheck's terms.
func reshape(policy *mcpsafe.Policy) func(context.Context, middleware.Call, middleware.Denial) *mcp.CallToolResult {
	return func(_ context.Context, call middleware.Call, denial middleware.Denial) *mcp.CallToolResult {
		var text string
		switch project := projectOf(call.Caller); {
		case project.ID == "":
			return nil
		case denial.Code == middleware.CodeOutOfScope:
			text = fmt.Sprintf("This token works only in the project %q, whose projectId is %s. Use that or leave projectId out; another project needs a token of its own.",
				project.Name, project.ID)
		case denial.Code == middleware.CodeNotFound && policy.Tools[call.Name].Module == aiModule:
			text = call.Name + " is an AI feature, which needs an active Pro or higher subscription. getTest and getTestResults work on every plan."
		default:
			return nil
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	}
}
