package mcpsafe

import (
	"context"
	"io"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/audit"
	"github.com/mcpsafe/mcpsafe/internal/backstage"
	"github.com/mcpsafe/mcpsafe/middleware"
)

func init() { backstage.KitOf = func(guard any) backstage.Kit { return guard.(*Guard).kit() } }

type detourKey struct{ guard *Guard }

func (g *Guard) kit() backstage.Kit {
	cfg, book := g.cfg, g.inForce.Load().book
	cfg.Policy = book.policy
	return backstage.Kit{
		Config: cfg, StoredKeys: g.storedKeys, CanHold: book.canHold, Modules: book.modules, Lookups: book.lookups,
		Server: g.server, Bare: g.bare,
		Detour: func(ctx context.Context, handler mcp.MethodHandler) context.Context {
			return context.WithValue(ctx, detourKey{g}, handler)
		},
		SignIn: func(ctx context.Context, caller middleware.Principal) context.Context {
			return context.WithValue(ctx, stdioVisitKey{}, g.visitBy(caller))
		},
		Flush: func(ctx context.Context) error { return g.recorder.Record(ctx, audit.Entry{Method: "flush"}) },
		Serve: func(ctx context.Context, caller middleware.Principal, in io.Reader, out io.Writer) error {
			return g.serveVisit(ctx, g.visitBy(caller), in, out)
		},
	}
}

func (g *Guard) visitBy(caller middleware.Principal) *visit {
	return &visit{guard: g, token: caller.Token, standIn: func(context.Context, string, *http.Request) (middleware.Principal, error) {
		return caller, nil
	}}
}
