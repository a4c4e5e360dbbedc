package mcpsafe

import (
	"context"
	"errors"
	"net/http"

	"github.com/mcpsafe/mcpsafe/middleware"
)

// Authorize guards a web page of your own as the console's pages are guarded.
// It signs token in, and refuses a host that the guard does not answer to, a
// flood, a suspended caller, and one who lacks permission in their whole tenant.
// The error is a *[middleware.Denial]. Cross-site forms are yours to refuse.
func (g *Guard) Authorize(r *http.Request, token, permission string) (middleware.Principal, error) {
	if err := g.web.edge.CheckHost(r); err != nil {
		return middleware.Principal{}, middleware.Deny(middleware.CodeForbidden, "This server does not answer to that host name. Add it to the allowed hosts.")
	}
	caller, err := g.signInOperator(r, nil, token)
	if err == nil {
		err = g.button.Check(r.Context(), caller, "")
	}
	if err == nil && !g.inForce.Load().book.roles.Allows(caller, permission) {
		err = middleware.Deny(middleware.CodeForbidden, "This needs the permission %s. Ask an administrator for it.", permission)
	}
	if err != nil {
		return middleware.Principal{}, middleware.AsDenial(err)
	}
	return caller, nil
}

// Record puts something that an operator does outside MCP in the audit trail.
// It is a [middleware.RecordAction]: do runs only once the action is recorded.
func (g *Guard) Record(ctx context.Context, action middleware.Action, do func() error) error {
	if action.Name == "" || action.User == "" {
		return errors.New("mcpsafe: an action needs a Name and a User")
	}
	if action.Server == "" {
		action.Server = g.cfg.Name
	}
	return g.recorder.Act(ctx, action, do)
}
