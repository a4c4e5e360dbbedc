package entitle_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpsafe/mcpsafe/entitle"
	"github.com/mcpsafe/mcpsafe/middleware"
)

func wantCode(t *testing.T, stage middleware.Stage, tenant, module string, want middleware.Code) {
	t.Helper()
	err := stage.Visible(t.Context(), middleware.Call{Caller: middleware.Principal{Tenant: tenant}, Rule: &middleware.Rule{Module: module}})
	if (err == nil) != (want == "") || err != nil && middleware.AsDenial(err).Code != want {
		t.Errorf("%s asks for %q: got %v, want %q", tenant, module, err, want)
	}
}

func TestATenantHasOnlyItsOwnActiveModules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bought := map[string][]entitle.Entitlement{"acme": {
			{Module: "finance", Enabled: true}, {Module: "off"}, {Module: "trial", Enabled: true, Expires: time.Now().Add(time.Millisecond)},
		}}
		stage := entitle.Stage(func(_ context.Context, tenant string) ([]entitle.Entitlement, error) { return bought[tenant], nil })
		wantCode(t, stage, "acme", "finance", "")
		wantCode(t, stage, "acme", "trial", "")
		wantCode(t, stage, "acme", "off", middleware.CodeNotEntitled)
		wantCode(t, stage, "other", "finance", middleware.CodeNotEntitled)
		time.Sleep(time.Millisecond)
		wantCode(t, stage, "acme", "trial", middleware.CodeNotEntitled)
		clear(bought)
		time.Sleep(500 * time.Millisecond)
		wantCode(t, stage, "acme", "finance", middleware.CodeNotEntitled)
	})
}

func TestWithoutAWorkingSourceOnlyCoreIsOpen(t *testing.T) {
	for _, test := range []struct {
		source entitle.Source
		want   middleware.Code
	}{
		{nil, middleware.CodeNotEntitled},
		{func(context.Context, string) ([]entitle.Entitlement, error) { panic("oops") }, middleware.CodeUnavailable},
		{func(context.Context, string) ([]entitle.Entitlement, error) {
			return []entitle.Entitlement{{Module: "finance", Enabled: true}}, io.EOF
		}, middleware.CodeUnavailable},
	} {
		stage := entitle.Stage(test.source)
		wantCode(t, stage, "acme", "finance", test.want)
		wantCode(t, stage, "acme", middleware.CoreModule, "")
		wantCode(t, stage, "acme", "", "")
	}
}
