package authn_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/middleware"
)

var ann = middleware.Principal{Tenant: "acme", User: "ann"}

func answering(principal middleware.Principal, err error) authn.Func {
	return func(context.Context, string, *http.Request) (middleware.Principal, error) { return principal, err }
}

func codeOf(err error) middleware.Code {
	if err == nil {
		return ""
	}
	return middleware.AsDenial(err).Code
}

func TestTokenFromHeader(t *testing.T) {
	for _, test := range []struct {
		authorization, apiKey []string
		want                  string
		refused               bool
	}{
		{},
		{authorization: []string{"Bearer T"}, want: "T"},
		{authorization: []string{" bEARER   T "}, want: "T"},
		{authorization: []string{"T"}, want: "T"},
		{authorization: []string{"Bearer"}},
		{authorization: []string{"Basic T"}},
		{authorization: []string{"Basic U"}, apiKey: []string{" T"}, want: "T"},
		{authorization: []string{"Bearer T"}, apiKey: []string{"T", ""}, want: "T"},
		{authorization: []string{"Bearer T"}, apiKey: []string{"U"}, refused: true},
		{authorization: []string{"Bearer T", "Bearer U", "Bearer U"}, refused: true},
	} {
		got, err := authn.TokenFromHeader(http.Header{"Authorization": test.authorization, "X-Api-Key": test.apiKey})
		if got != test.want || (err != nil) != test.refused {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}

func TestAuthenticateChecksTheAnswer(t *testing.T) {
	for name, test := range map[string]struct {
		f     authn.Func
		token string
		want  middleware.Code
	}{
		"no tenant":     {answering(middleware.Principal{User: "ann"}, nil), "T", middleware.CodeInternal},
		"expired":       {answering(middleware.Principal{Tenant: "acme", User: "ann", Expires: time.Now()}, nil), "T", middleware.CodeKeyExpired},
		"outage":        {answering(ann, io.EOF), "T", middleware.CodeUnavailable},
		"panic":         {nil, "T", middleware.CodeInternal},
		"endless token": {answering(ann, nil), strings.Repeat("T", 16<<10+1), middleware.CodeUnauthenticated},
	} {
		if caller, err := test.f.Authenticate(t.Context(), test.token, nil); codeOf(err) != test.want || caller.User != "" {
			t.Errorf("%s: got %v, %v", name, caller, err)
		}
	}
	if _, err := answering(ann, authn.ErrUnknown).Authenticate(t.Context(), "", nil); !errors.Is(err, authn.ErrMissing) {
		t.Errorf("no token: %v", err)
	}
}

func TestThePrincipalCarriesItsTokenUnprinted(t *testing.T) {
	caller, err := answering(ann, nil).Authenticate(t.Context(), "hunter2", nil)
	if printed := fmt.Sprintf("%v %+v %#v", caller, caller, caller); err != nil || caller.Token.Reveal() != "hunter2" || strings.Contains(printed, "hunter2") {
		t.Errorf("got %s, %v", printed, err)
	}
}

func TestEachIdentifierKeepsToItsTransport(t *testing.T) {
	f := answering(ann, nil)
	stdio := &mcp.CallToolRequest{}
	web := &mcp.CallToolRequest{Extra: &mcp.RequestExtra{Header: http.Header{"X-Api-Key": {"web"}}}}
	for i, test := range []struct {
		identify middleware.Identify
		req      mcp.Request
		token    string
	}{{f.FromHeaders(), web, "web"}, {f.FromHeaders(), stdio, ""}, {f.WithToken("own"), stdio, "own"}, {f.WithToken("own"), web, ""}} {
		if caller, err := test.identify(t.Context(), test.req); caller.Token.Reveal() != test.token || (err == nil) != (test.token != "") {
			t.Errorf("case %d: got %v, %v", i, caller, err)
		}
	}
}

func TestLocalIsForStdioWithNoToken(t *testing.T) {
	local := authn.Local(ann)
	caller, err := local(t.Context(), "", nil)
	_, overHTTP := local(t.Context(), "", &http.Request{})
	_, withToken := local(t.Context(), "mistyped", nil)
	if caller.User != "ann" || err != nil || overHTTP == nil || withToken == nil {
		t.Errorf("got %v, %v; over HTTP %v; with a token %v", caller, err, overHTTP, withToken)
	}
}

func TestFirstOfGoesOnOnlyPastAnUnknownCredential(t *testing.T) {
	for first, want := range map[error]error{authn.ErrUnknown: nil, authn.ErrDisabled: authn.ErrDisabled, authn.ErrExpired: authn.ErrExpired, io.EOF: io.EOF} {
		if _, err := authn.FirstOf(answering(ann, first), answering(ann, nil))(t.Context(), "T", nil); !errors.Is(err, want) {
			t.Errorf("after %v: got %v", first, err)
		}
	}
	audience := middleware.Deny(middleware.CodeUnauthenticated, "Wrong audience.")
	if _, err := authn.FirstOf(answering(ann, audience), answering(ann, authn.ErrUnknown))(t.Context(), "T", nil); !errors.Is(err, audience) {
		t.Errorf("the more telling refusal was lost: %v", err)
	}
	if _, err := authn.FirstOf()(t.Context(), "T", nil); !errors.Is(err, authn.ErrUnknown) {
		t.Errorf("with no functions: %v", err)
	}
}

func TestCachedRemembersOnlyAnAcceptedTokenOnItsOwnTransport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := 0
		cached := authn.Cached(func(_ context.Context, token string, _ *http.Request) (middleware.Principal, error) {
			if asked++; token == "bad" {
				return middleware.Principal{}, authn.ErrUnknown
			}
			return middleware.Principal{User: token}, nil
		}, time.Minute)
		for i, step := range []struct {
			after time.Duration
			token string
			r     *http.Request
			asked int
		}{{0, "a", nil, 1}, {59 * time.Second, "a", nil, 1}, {0, "a", &http.Request{}, 2}, {0, "b", nil, 3}, {time.Second, "a", nil, 4},
			{0, "bad", nil, 5}, {0, "bad", nil, 6}, {0, "", nil, 7}, {0, "", nil, 8}} {
			time.Sleep(step.after)
			if caller, err := cached(t.Context(), step.token, step.r); asked != step.asked || err == nil && caller.User != step.token {
				t.Fatalf("step %d: got %v, %v after %d look-ups", i, caller, err, asked)
			}
		}
	})
}
