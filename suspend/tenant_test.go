package suspend_test

import (
	"testing"

	"github.com/mcpsafe/mcpsafe/suspend"
)

func TestATenantsStopPassesOnlyToThePlatform(t *testing.T) {
	button := suspend.New(nil)
	for _, step := range []struct{ by, want string }{{"tenant", "tenant"}, {"tenant", "tenant"}, {"root", "root"}, {"tenant", "root"}, {"admin", "root"}} {
		s := suspend.Suspension{Target: suspend.Target{Tenant: "acme"}, By: step.by, Reason: step.by, ByTenant: step.by == "tenant"}
		if err := button.Suspend(t.Context(), s, nil); err != nil {
			t.Fatal(err)
		}
		got, err := button.List(t.Context())
		if err != nil || len(got) != 1 || got[0].By != step.want || got[0].Reason != step.want || got[0].ByTenant != (step.want == "tenant") {
			t.Errorf("after a stop by %s got %#v, %v; want that of %s", step.by, got, err, step.want)
		}
	}
}

func TestATenantsStopMustNameTheTenant(t *testing.T) {
	for _, target := range []suspend.Target{{All: true}, {User: "ada"}} {
		if suspend.New(nil).Suspend(t.Context(), suspend.Suspension{Target: target, ByTenant: true}, nil) == nil {
			t.Errorf("a tenant stopped %v", target)
		}
	}
}
