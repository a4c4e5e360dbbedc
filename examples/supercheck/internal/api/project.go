package api

import "context"

// A Project leaves out SuperCheck's "role", which is not the one in effect.
type Project struct {
	Ref
	Description Text   `json:"description,omitempty"`
	Status      string `json:"status,omitempty"`
	IsDefault   bool   `json:"isDefault"`
	CreatedAt   string `json:"createdAt,omitempty"`
	Stats       Loose  `json:"stats,omitempty"`
}

type projectReply struct{ Project Project }

func (p projectReply) whole() bool { return p.Project.whole() }

// Project returns a project. The route answers for any that the token's user can see.
func (s Session) Project(ctx context.Context, id string) (Project, error) {
	reply, err := fetch[projectReply](ctx, s, request{route: "/projects/{id}", id: id})
	return reply.Project, err
}

// A Variable is given to the project's runs. A secret one comes without its value.
type Variable struct {
	Key         string `json:"key"`
	Value       *Text  `json:"value,omitempty"`
	IsSecret    bool   `json:"isSecret"`
	Type        string `json:"type,omitempty"`
	Description Text   `json:"description,omitempty"`
	FileName    string `json:"fileName,omitempty"`
}

// Variables returns the variables of the token's project.
func (s Session) Variables(ctx context.Context) ([]Variable, error) {
	return fetch[[]Variable](ctx, s, request{route: "/variables"})
}

// A Dashboard sums up the project.
type Dashboard struct {
	Monitors struct {
		Total           Number    `json:"total"`
		Up              Number    `json:"up"`
		Down            Number    `json:"down"`
		Uptime          *Number   `json:"uptime,omitempty" jsonschema:"A percentage."`
		RecentChecks24h Number    `json:"recentChecks24h"`
		ResponseTime    Loose     `json:"responseTime,omitempty"`
		CriticalAlerts  []Monitor `json:"criticalAlerts,omitempty" jsonschema:"At most five of the monitors that are down."`
	} `json:"monitors"`
	Jobs struct {
		Total             Number `json:"total"`
		Active            Number `json:"active" jsonschema:"Jobs that are running now."`
		RecentRuns30d     Number `json:"recentRuns30d"`
		SuccessfulRuns24h Number `json:"successfulRuns24h"`
		FailedRuns24h     Number `json:"failedRuns24h"`
		RecentRuns        []Run  `json:"recentRuns,omitempty"`
	} `json:"jobs"`
	Tests struct {
		Total  Number  `json:"total"`
		ByType []Loose `json:"byType,omitempty"`
	} `json:"tests"`
	Queue        Loose `json:"queue,omitempty"`
	Requirements Loose `json:"requirements,omitempty"`
	K6           Loose `json:"k6,omitempty"`
	System       struct {
		Healthy bool    `json:"healthy"`
		Issues  []Issue `json:"issues,omitempty"`
	} `json:"system"`
}

func (d Dashboard) whole() bool { return d.Queue != nil }

// An Issue is the only thing to which SuperCheck gives a severity.
type Issue struct {
	Type     string `json:"type"`
	Message  Text   `json:"message"`
	Severity string `json:"severity"`
}

// Dashboard returns the project's summary.
func (s Session) Dashboard(ctx context.Context) (Dashboard, error) {
	return fetch[Dashboard](ctx, s, request{route: "/dashboard"})
}

// A StatusPage is a public page about a service's health.
type StatusPage struct {
	Ref
	Status       string `json:"status" jsonschema:"Whether it is published, not how the service is doing."`
	Subdomain    string `json:"subdomain,omitempty"`
	CustomDomain string `json:"customDomain,omitempty"`
	Headline     Text   `json:"headline,omitempty"`
}

// StatusPages lists status pages.
func (s Session) StatusPages(ctx context.Context, q Query[StatusPage]) (List[StatusPage], error) {
	return list(ctx, s, request{route: "/status-pages"}, 100, q)
}

// A StatusPageDetail is a page with its components.
type StatusPageDetail struct {
	StatusPage StatusPage  `json:"statusPage"`
	Components []Component `json:"components,omitempty"`
	Stats      struct {
		ActiveIncidents Number `json:"activeIncidents"`
		Subscribers     Number `json:"subscribers"`
		FailedMonitors  Number `json:"failedMonitors"`
	} `json:"stats"`
}

func (d StatusPageDetail) whole() bool { return d.StatusPage.whole() }

// A Component has a stored status, which does not follow its monitors by itself.
type Component struct {
	Ref
	Status   string    `json:"status"`
	Monitors []Monitor `json:"monitors,omitempty"`
}

// StatusPage returns one page.
func (s Session) StatusPage(ctx context.Context, id string) (StatusPageDetail, error) {
	return fetch[StatusPageDetail](ctx, s, request{route: "/status-pages/{id}", id: id})
}
