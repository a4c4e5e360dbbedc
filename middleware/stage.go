package middleware

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Stage is one concern's part in a call. Nil hooks are skipped. The chain
// runs one hook of every stage, in the stages' order, before the next hook:
//
//	Admit → Visible → (Supply, arguments) → Check → Wrap → handler (Watch) → Done
//
// A hook refuses by returning a [*Denial]. Any other error refuses with
// [CodeUnavailable], and a panic with [CodeInternal]. Hooks run concurrently for different calls.
type Stage struct {
	// Name stands for the stage in explanations.
	Name string

	// Admit sees every authenticated request, lists and handshakes too, before
	// its target is looked up. It may have effects. Explain and Replay skip it.
	Admit func(context.Context, Call) error

	// Visible decides without the arguments, and also filters lists. It must have no effects.
	Visible func(context.Context, Call) error

	// Supply may give a value for a scope argument that the caller left out,
	// or "" for none. It must have no effects.
	Supply func(context.Context, Call, ScopeSource) string

	// Check decides with the final arguments. It must have no effects.
	Check func(context.Context, Call) error

	// Wrap surrounds the handler of a call that passed every check. It may call next once.
	Wrap func(ctx context.Context, call Call, next Handler) (mcp.Result, error)

	// Watch is asked five times a second while the handler runs. An error cancels the call.
	Watch func(context.Context, Call) error

	// Done sees the outcome of every request, refusals too, as the client will:
	// masked, and with either a result or an error. Its context is never
	// cancelled. An error withholds the result, and is what later Done hooks see.
	Done func(context.Context, Call, mcp.Result, error) error

	// Policy says that this stage's denials are a matter of policy, which shadow
	// mode does not enforce. Its outages and faults still refuse.
	Policy bool

	// Holds says that Wrap enforces the gates [Confirm] and [Approve].
	// In a chain with no such stage, those gates block.
	Holds bool
}

// A Handler is the rest of a call's way. It takes no [Call], so none can be swapped in.
type Handler func(context.Context) (mcp.Result, error)
