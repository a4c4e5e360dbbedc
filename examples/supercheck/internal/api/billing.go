package api

import "context"

// Standing says whether the organization may run things.
type Standing struct {
	IsActive     bool
	Plan, Status string
}

// Standing returns the state of the organization's subscription.
func (s Session) Standing(ctx context.Context) (Standing, error) {
	reply, err := fetch[standingReply](ctx, s, request{route: "/subscription/status"})
	reply.IsActive = err == nil && *reply.Active
	return reply.Standing, err
}

// A standingReply may have no plan or status.
type standingReply struct {
	Standing
	Active *bool `json:"isActive"`
}

func (r standingReply) whole() bool { return r.Active != nil }

// Billing is the organization's plan.
type Billing struct {
	Subscription struct{ Plan, Status, CurrentPeriodStart, CurrentPeriodEnd string }
	Limits       Loose
	PlanFeatures Loose
}

func (b Billing) whole() bool { return b.Subscription.Plan != "" }

// Billing returns the plan. An organization with no subscription shows as "plus", with the status "none".
func (s Session) Billing(ctx context.Context) (Billing, error) {
	return fetch[Billing](ctx, s, request{route: "/billing/current"})
}

// A Meter is one thing that the plan counts.
type Meter struct {
	Used             Number `json:"used"`
	Included         Number `json:"included"`
	Overage          Number `json:"overage"`
	OverageCostCents Number `json:"overageCostCents"`
	Percentage       Number `json:"percentage"`
}

// Usage is that of the current period, the only one that SuperCheck reports.
type Usage struct {
	Meters struct {
		PeriodStart           string `json:"periodStart,omitempty"`
		PeriodEnd             string `json:"periodEnd,omitempty"`
		PlaywrightMinutes     Meter  `json:"playwrightMinutes"`
		K6VuMinutes           Meter  `json:"k6VuMinutes"`
		AICredits             Meter  `json:"aiCredits"`
		TotalOverageCostCents Number `json:"totalOverageCostCents"`
	} `json:"usage"`
	Spending *Spending `json:"spending"`
}

func (u Usage) whole() bool { return u.Spending != nil }

// Spending is the cost of what was used beyond the plan.
type Spending struct {
	CurrentDollars  Number  `json:"currentDollars"`
	LimitDollars    *Number `json:"limitDollars,omitempty"`
	LimitEnabled    bool    `json:"limitEnabled"`
	HardStopEnabled bool    `json:"hardStopEnabled"`
	PercentageUsed  Number  `json:"percentageUsed"`
	IsAtLimit       bool    `json:"isAtLimit"`
}

// Usage returns the organization's meters and spending.
func (s Session) Usage(ctx context.Context) (Usage, error) {
	return fetch[Usage](ctx, s, request{route: "/billing/usage"})
}

// SpendingSettings are what an owner has set.
type SpendingSettings struct {
	EnableSpendingLimit, HardStopOnLimit                                        bool
	MonthlySpendingLimitCents                                                   *Number
	NotifyAt50Percent, NotifyAt80Percent, NotifyAt90Percent, NotifyAt100Percent bool
}

// SpendingSettings is a 403 for all but the organization's owners and administrators.
func (s Session) SpendingSettings(ctx context.Context) (SpendingSettings, error) {
	return fetch[SpendingSettings](ctx, s, request{route: "/billing/settings"})
}
