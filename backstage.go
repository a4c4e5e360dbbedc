package mcpsafe

import (
	"context"
	"errors"
	"net/http"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/internal/backstage"
	"github.com/mcpsafe/mcpsafe/middleware"
)

func init() { backstage.Of = func(guard any) backstage.Parts { return guard.(*Guard).parts() } }

func (g *Guard) parts() backstage.Parts {
	parts := backstage.Parts{
		Name: g.cfg.Name, Logger: g.cfg.Logger, Shadow: g.cfg.UnsafeShadow,
		Admit: g.web.edge.CheckHost, SignIn: g.signInOperator, Record: g.recorder.Act, Button: g.button,
		Keys: g.cfg.Store, Archive: g.cfg.Store, Entitlements: g.cfg.Entitlements,
		Mark: func(ctx context.Context) context.Context { return context.WithValue(ctx, inConsole{}, true) },
		Policy: func() backstage.Policy {
			book := g.inForce.Load().book
			return backstage.Policy{Roles: book.roles, RoleNames: book.roleNames, Modules: book.modules}
		},
	}
	parts.StopsInMemory = g.cfg.Suspensions == nil
	if g.storedModules {
		parts.Modules = g.cfg.Store
	}
	if store := g.cfg.Approvals; store != nil {
		parts.Secrets, parts.Spend = store.Secrets(), store.SpendState
	}
	return parts
}

type inConsole struct{}

// recordDecision adds the transport, which the queue does not know.
func (g *Guard) recordDecision(ctx context.Context, action middleware.Action, do func() error) error {
	if ctx.Value(inConsole{}) != nil {
		action.Transport = "console"
	}
	return g.recorder.Act(ctx, action, do)
}

func (g *Guard) signInOperator(r *http.Request, auth authn.Func, token string) (middleware.Principal, error) {
	if auth == nil {
		auth = g.cfg.Auth
	}
	v := &visit{guard: g, token: middleware.NewToken(token), request: r, remote: g.web.edge.Client(r)}
	ctx, cancel := context.WithTimeout(r.Context(), authTimeout)
	defer cancel()
	operator, err := v.authenticateWith(ctx, auth)
	if err == nil {
		err = g.inForce.Load().flood.Caller(operator)
	}
	if err == nil {
		return operator, nil
	}
	if errors.Is(err, authn.ErrMissing) {
		return middleware.Principal{}, err // A first visit is no failed sign-in.
	}
	call := middleware.Call{Method: r.Method, Caller: operator, Origin: v.origin()}
	call.Origin.Transport = "console"
	return middleware.Principal{}, g.chain.Refused(r.Context(), call, err)
}
