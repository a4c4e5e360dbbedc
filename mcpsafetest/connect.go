package mcpsafetest

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// Connect returns a client that is signed in as caller, until the test ends. opts may be nil.
//
// Only authentication is skipped: handlers run, limits count and calls are recorded.
// If the guard's callers are stored keys and caller has no Key, one is made for the
// length of the test, so that a held call can run once it is approved.
func Connect(t testing.TB, guard *mcpsafe.Guard, caller middleware.Principal, opts *mcp.ClientOptions) *mcp.ClientSession {
	t.Helper()
	g := inside(t, guard)
	if caller.Tenant == "" || caller.User == "" {
		t.Fatal("mcpsafetest: the caller needs a Tenant and a User: start from mcpsafetest.Role")
	}
	if g.StoredKeys && g.CanHold && caller.Key == "" && len(caller.Grants) > 0 {
		caller.Key = g.lendKey(t, caller)
	}
	fromClient, toServer := io.Pipe()
	fromServer, toClient := io.Pipe()
	// The test's own context ends before its clean-ups, which may still use the client.
	ctx, hangUp := context.WithCancel(context.WithoutCancel(t.Context()))
	served := make(chan error, 1)
	go func() {
		served <- g.Serve(ctx, caller, fromClient, toClient)
		_, _ = fromClient.Close(), toClient.Close()
	}()
	client := mcp.NewClient(&mcp.Implementation{Name: "mcpsafetest"}, opts)
	session, err := client.Connect(ctx, &mcp.IOTransport{Reader: fromServer, Writer: toServer}, nil)
	if err != nil {
		hangUp()
		if refusal := <-served; refusal != nil && !errors.Is(refusal, context.Canceled) {
			err = refusal
		}
		t.Fatalf("mcpsafetest: connecting as %s: %v", describe(caller), err)
	}
	t.Cleanup(func() {
		hangUp()
		<-served
		_ = session.Close() // The server has hung up already.
	})
	return session
}

// lendKey returns the id of a new key whose secret nobody has.
func (g guarded) lendKey(t testing.TB, caller middleware.Principal) string {
	t.Helper()
	_, key, err := authn.CreateKey(t.Context(), g.cfg.Store, authn.Key{
		Tenant: caller.Tenant, User: caller.User, Name: "mcpsafetest", Grants: caller.Grants, Only: caller.Only, Expires: caller.Expires,
	})
	if err != nil {
		t.Fatalf("mcpsafetest: connecting as %s: %v", describe(caller), err)
	}
	t.Cleanup(func() {
		_ = g.cfg.Store.RevokeKey(context.WithoutCancel(t.Context()), key.ID) // The store may be closed by now.
	})
	return key.ID
}
