package access

import (
	"cmp"
	"context"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/entitle"
	"github.com/mcpsafe/mcpsafe/examples/supercheck/internal/api"
	"github.com/mcpsafe/mcpsafe/middleware"
)

const aiModule = "ai"

// entitlements gives the AI module to an active plan of Pro or higher. A self-hosted SuperCheck's is "unlimited".
func entitlements(client *api.Client) entitle.Source {
	return func(ctx context.Context, tenant string) ([]entitle.Entitlement, error) {
		caller := mcpsafe.Caller(ctx)
		if caller.Tenant != tenant || projectOf(caller).ID == "" {
			return nil, nil
		}
		standing, err := client.As(caller.Token).Standing(ctx)
		if err != nil {
			return nil, err
		}
		enabled := standing.IsActive && (standing.Plan == "pro" || standing.Plan == "unlimited")
		return []entitle.Entitlement{{Tenant: tenant, Module: aiModule, Enabled: enabled}}, nil
	}
}

// quota refuses a run that billing would stop. Minutes beyond the plan's are
// billed, not refused, so only a spending limit with a hard stop ends them.
func quota(client *api.Client) middleware.Stage {
	check := func(ctx context.Context, call middleware.Call) error {
		// A trigger key cannot read billing. SuperCheck's 402 becomes the same denial.
		if call.Rule.Class != middleware.Execute || projectOf(call.Caller).ID == "" {
			return nil
		}
		session := client.As(call.Caller.Token)
		standing, err := session.Standing(ctx)
		if err != nil {
			return refusalToRun(err)
		}
		if !standing.IsActive {
			return middleware.Deny(middleware.CodeQuotaExceeded,
				"Nothing was run: the organization has no active subscription (its status is %q). An owner can renew it under Billing.", cmp.Or(standing.Status, "not given"))
		}
		usage, err := session.Usage(ctx)
		if err != nil {
			return refusalToRun(err)
		}
		if spending := usage.Spending; spending.LimitEnabled && spending.HardStopEnabled && spending.IsAtLimit {
			return middleware.Deny(middleware.CodeQuotaExceeded,
				"Nothing was run: the organization has used its plan's minutes and spent $%.2f, which reaches its spending limit. An owner can raise it under Billing.",
				spending.CurrentDollars)
		}
		return nil
	}
	return middleware.Stage{Name: "quota", Check: check}
}

func refusalToRun(err error) error {
	cause := middleware.AsDenial(err)
	return &middleware.Denial{Code: cause.Code, RetryAfter: cause.RetryAfter, Message: "Nothing was run: the organization's usage could not be checked. " + err.Error()}
}
