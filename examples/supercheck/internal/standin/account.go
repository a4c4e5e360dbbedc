package standin

import (
	"net/http"
	"slices"
	"time"
)

const projectName = "Sample shop"

func (s *Server) routeAccount() {
	s.route("GET /api/context", members, func(r request) (int, any) {
		return ok(object{
			"success":      true,
			"organization": object{"id": Organization, "name": "Sample organization", "slug": "sample"},
			"project":      object{"id": Project, "name": projectName, "slug": "shop", "isDefault": true},
			"user":         object{"id": r.key.user, "role": r.key.role},
		})
	})
	s.route("POST /api/auth/verify-key", anyone, func(r request) (int, any) {
		k := s.keys[r.text("apiKey")]
		if k == nil {
			return fail(http.StatusUnauthorized, "This key is not valid")
		}
		return ok(object{"valid": true, "keyId": k.id, "jobId": orNull(k.job)})
	})
	// As in SuperCheck, this answers for other projects than the token's, and with the wrong role.
	s.route("GET /api/projects/{id}", members, func(r request) (int, any) {
		name, known := map[string]string{Project: projectName, OtherProject: "Another sample project"}[r.id]
		if !known {
			return fail(http.StatusNotFound, "Not found")
		}
		return ok(object{"success": true, "project": object{
			"id": r.id, "name": name, "slug": nil, "description": "Made-up data.", "organizationId": Organization,
			"isDefault": r.id == Project, "status": "active", "createdAt": ago(time.Hour), "updatedAt": ago(time.Hour), "role": "project_editor",
			"stats": object{"jobCount": len(s.jobs), "testCount": len(s.tests), "monitorCount": len(s.monitors), "memberCount": 1},
		}})
	})
	s.route("GET /api/variables", members, func(request) (int, any) {
		return ok(each(s.variables, func(v object) object {
			view := pick(v, "id projectId key value isSecret type fileName fileSize mimeType storagePath description createdByUserId createdAt updatedAt")
			if v["isSecret"] == true {
				delete(view, "value")
			}
			return view
		}))
	})
	s.route("GET /api/subscription/status", members, func(request) (int, any) {
		return ok(object{"isActive": s.plan.Status == "active", "plan": s.plan.Name, "status": s.plan.Status, "reason": "sample"})
	})
	s.route("GET /api/billing/current", members, s.billing)
	s.route("GET /api/billing/usage", members, s.usage)
	s.route("GET /api/billing/settings", members, func(r request) (int, any) {
		if !slices.Contains([]string{"super_admin", "org_owner", "org_admin"}, r.key.role) {
			return fail(http.StatusForbidden, "This role may not do that")
		}
		settings := newRow(object{
			"enableSpendingLimit": s.plan.LimitDollars > 0, "hardStopOnLimit": s.plan.HardStop, "notificationEmails": []string{},
			"monthlySpendingLimitCents": orNull(s.plan.LimitDollars * 100), "monthlySpendingLimitDollars": orNull(s.plan.LimitDollars),
			"notifyAt50Percent": false, "notifyAt80Percent": true, "notifyAt90Percent": true, "notifyAt100Percent": true,
		})
		delete(settings, "projectId")
		return ok(settings)
	})
}

func orNull[T comparable](value T) any {
	var zero T
	if value == zero {
		return nil
	}
	return value
}

func (p Plan) atLimit() bool { return p.LimitDollars > 0 && p.SpentDollars >= p.LimitDollars }

func (p Plan) stopsRuns() bool { return p.Status != "active" || p.HardStop && p.atLimit() }

// meters counts a minute for each run.
func (s *Server) meters(extra object) object {
	meter := func(used int) object {
		return with(object{"used": used, "included": 999999, "overage": 0, "percentage": 0}, extra)
	}
	return object{"playwrightMinutes": meter(len(s.runs)), "k6VuMinutes": meter(0), "aiCredits": meter(0)}
}

func (s *Server) billing(request) (int, any) {
	limit := func(current, most int) object {
		return object{"current": current, "limit": most, "remaining": most - current, "percentage": 100 * current / most}
	}
	return ok(object{
		"subscription": object{
			"plan": s.plan.Name, "planName": s.plan.Name, "status": s.plan.Status, "subscriptionId": nil, "polarCustomerId": nil,
			"currentPeriodStart": ago(240 * time.Hour), "currentPeriodEnd": ago(-480 * time.Hour), "basePriceCents": 0,
		},
		"usage": s.meters(nil),
		"limits": object{
			"monitors": limit(len(s.monitors), 999999), "statusPages": limit(len(s.pages), 999), "projects": limit(2, 999), "teamMembers": limit(1, 999),
			"capacity": object{"runningCapacity": 999, "queuedCapacity": 9999},
		},
		"planFeatures": object{"customDomains": true, "ssoEnabled": true, "dataRetentionDays": 7, "aggregatedDataRetentionDays": 90},
	})
}

func (s *Server) usage(request) (int, any) {
	p := s.plan
	spending := object{
		"currentDollars": p.SpentDollars, "limitDollars": orNull(p.LimitDollars), "limitEnabled": p.LimitDollars > 0,
		"hardStopEnabled": p.HardStop, "percentageUsed": 0, "isAtLimit": p.atLimit(), "remainingDollars": nil,
	}
	if p.LimitDollars > 0 {
		spending["percentageUsed"], spending["remainingDollars"] = 100*p.SpentDollars/p.LimitDollars, max(0, p.LimitDollars-p.SpentDollars)
	}
	period := object{"totalOverageCostCents": p.SpentDollars * 100, "periodStart": nil, "periodEnd": nil}
	return ok(object{"usage": with(s.meters(object{"overageCostCents": 0}), period), "spending": spending})
}
