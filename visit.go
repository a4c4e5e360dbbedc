package mcpsafe

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/middleware"
)

const (
	transportHTTP  = "http"
	transportStdio = "stdio"

	authTimeout = 10 * time.Second
	// justAuthenticated is how long the chain takes the HTTP layer's word for a request.
	justAuthenticated = 100 * time.Millisecond

	visitExtra = "mcpsafe"
)

// A visit is one HTTP request or one stdio connection, as the guard's transports hand it to the chain.
type visit struct {
	guard   *Guard
	token   middleware.Token
	request *http.Request // nil on stdio
	remote  netip.Addr
	// standIn, which only the test kit sets, takes the place of Config.Auth.
	standIn authn.Func

	caller    middleware.Principal
	signedIn  time.Time
	tokenInfo *auth.TokenInfo

	inSession bool         // the request belongs to an HTTP session, or opens one
	opening   *httpSession // the place kept for the session that it opens
	reached   atomic.Bool  // the SDK passed the request on

	errorsOwed atomic.Int64          // the chain's JSON-RPC errors that stdio has yet to write
	login      atomic.Pointer[login] // on stdio, where it can replace token
}

type stdioVisitKey struct{}

// visitOf never falls back from a request's Extra to its context, which on an
// HTTP session is that of the request that opened it.
func (g *Guard) visitOf(ctx context.Context, req mcp.Request) *visit {
	var v *visit
	if extra := req.GetExtra(); extra == nil {
		v, _ = ctx.Value(stdioVisitKey{}).(*visit)
	} else if extra.TokenInfo != nil {
		v, _ = extra.TokenInfo.Extra[visitExtra].(*visit)
	}
	if v == nil || v.guard != g {
		return nil
	}
	return v
}

// receive is the guard's outermost middleware.
func (g *Guard) receive(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		v := g.visitOf(ctx, req)
		if v == nil {
			if detour, ok := detours.Load(req.GetSession()); ok {
				return detour.(mcp.MethodHandler)(ctx, method, req)
			}
		}
		if v != nil && v.request != nil {
			v.reached.Store(true)
			if session, ok := req.GetSession().(*mcp.ServerSession); ok && v.opening != nil {
				g.web.sessions.opened(v.opening, session)
			}
			if v.inSession {
				ctx = withValuesOf{ctx, v.withTokenInfo(context.WithoutCancel(v.request.Context()))}
			}
		}
		result, err := next(ctx, method, req)
		if v != nil && v.request == nil && isRPCError(err) && !strings.HasPrefix(method, "notifications/") {
			v.errorsOwed.Add(1)
		}
		return result, err
	}
}

// withValuesOf lets a handler in a session see what the application's HTTP
// middleware said of this request, not of the first.
type withValuesOf struct {
	context.Context
	request context.Context
}

func (c withValuesOf) Value(key any) any {
	if value := c.request.Value(key); value != nil {
		return value
	}
	return c.Context.Value(key)
}

// withoutValues keeps the values of the request that opens a session from outliving it.
type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

var errSideDoor = &middleware.Denial{
	Code:    middleware.CodeUnauthenticated,
	Message: "This connection did not come through the guard. The server must be served with Guard.ServeHTTP or Guard.ServeStdio.",
}

func (g *Guard) identify(ctx context.Context, req mcp.Request) (middleware.Principal, error) {
	v := g.visitOf(ctx, req)
	switch {
	case v == nil:
		return middleware.Principal{}, errSideDoor
	case v.request != nil && time.Since(v.signedIn) < justAuthenticated:
		return v.caller, nil
	}
	caller, err := v.authenticate(ctx)
	switch {
	case err == nil || !v.awaitsLogin():
		return caller, err
	case isHandshake(req):
		return stranger, nil
	case errors.Is(err, authn.ErrMissing):
		return caller, errNotLoggedIn
	}
	return caller, err
}

// authenticate returns, beside a refusal, what is known of who tried.
func (v *visit) authenticate(ctx context.Context) (middleware.Principal, error) {
	if v.standIn != nil {
		return v.authenticateWith(ctx, v.standIn)
	}
	return v.authenticateWith(ctx, v.guard.cfg.Auth)
}

func (v *visit) authenticateWith(ctx context.Context, auth authn.Func) (middleware.Principal, error) {
	token := v.credential()
	caller, err := auth.Authenticate(ctx, token.Reveal(), v.request)
	if err == nil {
		return caller, nil
	}
	tried := middleware.Principal{Token: token}
	if refused, ok := errors.AsType[*authn.KeyError](err); ok {
		tried.Tenant, tried.User, tried.Key = refused.Key.Tenant, refused.Key.User, refused.Key.ID
	}
	return tried, v.orFlood(err)
}

// orFlood charges a refusal to the client's address, and replaces it once there are too many.
// Good credentials are never held to this, so a stranger cannot lock out those who share an address.
func (v *visit) orFlood(refusal error) error {
	flooded := v.guard.inForce.Load().flood.Address(v.remote)
	if flooded == nil {
		return refusal
	}
	// An outage is not the client's fault, so it keeps its answer. The trail only counts it.
	if outage := *middleware.AsDenial(refusal); statusOf(outage.Code) == http.StatusServiceUnavailable {
		outage.Cause = errors.Join(outage.Cause, middleware.ErrFlood)
		return &outage
	}
	return flooded
}

func (g *Guard) locate(ctx context.Context, req mcp.Request) (transport, remote string) {
	v := g.visitOf(ctx, req)
	if v == nil {
		return "", ""
	}
	origin := v.origin()
	return origin.Transport, origin.Remote
}

func (v *visit) origin() middleware.Origin {
	switch {
	case v.request == nil:
		return middleware.Origin{Transport: transportStdio}
	case v.remote.IsValid():
		return middleware.Origin{Transport: transportHTTP, Remote: v.remote.String()}
	}
	return middleware.Origin{Transport: transportHTTP}
}

// refused records a refusal that the chain never saw, and returns it masked.
func (v *visit) refused(ctx context.Context, caller middleware.Principal, refusal error) *middleware.Denial {
	call := middleware.Call{Caller: caller, Origin: v.origin(), Method: transportStdio}
	if v.request != nil {
		call.Method = v.request.Method
	}
	return v.guard.chain.Refused(ctx, call, refusal)
}
