package tools

import (
	"context"
	"math"
	"net/http"

	"github.com/mcpsafe/mcpsafe/examples/supercheck/internal/api"
)

const unlimitedNote = "On the unlimited plan, 999, 9999 and 999999 stand for no limit."

type subscription struct {
	Plan          string `json:"plan"`
	Status        string `json:"status"`
	IsActive      bool   `json:"isActive" jsonschema:"Whether tests and jobs may run."`
	CurrentPeriod struct {
		Start string `json:"start,omitempty"`
		End   string `json:"end,omitempty"`
	} `json:"currentPeriod"`
	Limits   api.Loose `json:"limits,omitempty"`
	Features api.Loose `json:"features,omitempty"`
	remarks
}

func (s *service) getSubscriptionStatus(ctx context.Context, c call, _ struct{}) (subscription, error) {
	billing, err := c.Billing(ctx)
	if err != nil {
		return subscription{}, err
	}
	standing, err := c.Standing(ctx)
	plan := billing.Subscription
	out := subscription{Plan: plan.Plan, Status: plan.Status, IsActive: standing.IsActive, Limits: billing.Limits, Features: billing.PlanFeatures}
	out.CurrentPeriod.Start, out.CurrentPeriod.End = plan.CurrentPeriodStart, plan.CurrentPeriodEnd
	out.note("SuperCheck meters minutes and AI credits, not tests or checks a month: see getUsageStats.")
	if plan.Status == "none" {
		out.note("There is no subscription. The plan shown is only SuperCheck's default.")
	} else if plan.Plan == "unlimited" {
		out.note(unlimitedNote)
	}
	return out, err
}

type usageInput struct {
	PeriodStart string `json:"periodStart,omitempty" range:"0,40" jsonschema:"Cannot be applied, and the result says so: SuperCheck reports the current period only."`
	PeriodEnd   string `json:"periodEnd,omitempty" range:"0,40" jsonschema:"As periodStart."`
}

type usageStats struct {
	api.Usage
	remarks
}

func (s *service) getUsageStats(ctx context.Context, c call, in usageInput) (usageStats, error) {
	usage, err := c.Usage(ctx)
	out := usageStats{Usage: usage}
	if in != (usageInput{}) {
		out.note("periodStart and periodEnd were not applied. These figures are for the current period, the only one that SuperCheck reports.")
	}
	out.note("SuperCheck does not count executions or checks, and makes no projection. " + unlimitedNote)
	return out, err
}

type spendingLimits struct {
	Enabled              bool           `json:"enabled"`
	MonthlyLimitCents    *api.Number    `json:"monthlyLimitCents,omitempty" jsonschema:"Absent if there is no limit."`
	HardStopOnLimit      bool           `json:"hardStopOnLimit"`
	Notifications        *notifications `json:"notifications,omitempty"`
	CurrentSpendingCents api.Number     `json:"currentSpendingCents"`
	PercentUsed          api.Number     `json:"percentUsed"`
	remarks
}

type notifications struct {
	At50Percent  bool `json:"at50Percent"`
	At80Percent  bool `json:"at80Percent"`
	At90Percent  bool `json:"at90Percent"`
	At100Percent bool `json:"at100Percent"`
}

func cents(dollars api.Number) api.Number { return api.Number(math.Round(float64(dollars) * 100)) }

func (s *service) getSpendingLimits(ctx context.Context, c call, _ struct{}) (spendingLimits, error) {
	usage, err := c.Usage(ctx)
	if err != nil {
		return spendingLimits{}, err
	}
	spending := usage.Spending
	out := spendingLimits{
		Enabled: spending.LimitEnabled, HardStopOnLimit: spending.HardStopEnabled,
		CurrentSpendingCents: cents(spending.CurrentDollars), PercentUsed: spending.PercentageUsed,
	}
	settings, err := c.SpendingSettings(ctx)
	if api.StatusOf(err) == http.StatusForbidden {
		if spending.LimitDollars != nil {
			out.MonthlyLimitCents = new(cents(*spending.LimitDollars))
		}
		out.note("SuperCheck shows the notification settings only to the organization's owners and administrators.")
		return out, nil
	}
	out.Enabled, out.HardStopOnLimit, out.MonthlyLimitCents = settings.EnableSpendingLimit, settings.HardStopOnLimit, settings.MonthlySpendingLimitCents
	out.Notifications = &notifications{settings.NotifyAt50Percent, settings.NotifyAt80Percent, settings.NotifyAt90Percent, settings.NotifyAt100Percent}
	return out, err
}
