package standin

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

const pageFields = "id organizationId projectId createdByUserId name subdomain status pageDescription headline supportUrl customDomain customDomainVerified " +
	"allowPageSubscribers allowIncidentSubscribers allowEmailSubscribers allowWebhookSubscribers allowSlackSubscribers allowRssFeed " +
	"notificationsFromEmail notificationsEmailFooter timezone language theme faviconLogo transactionalLogo heroCover createdAt updatedAt " +
	"cssBodyBackgroundColor cssFontColor cssLightFontColor cssGreens cssYellows cssOranges cssBlues cssReds cssBorderColor cssGraphColor cssLinkColor cssNoData"

func (s *Server) routeSummaries() {
	s.route("GET /api/dashboard", members, s.dashboard)
	s.route("GET /api/alerts/history", members, func(r request) (int, any) {
		if r.param("page") == "" {
			return ok(s.alerts)
		}
		return ok(paged(r, s.alerts, 200))
	})
	domains := object{"statusPageDomain": "example.com", "statusPageCnameTarget": "example.com"}
	s.route("GET /api/status-pages", members, func(r request) (int, any) {
		return ok(with(paged(r, pickEach(s.pages, pageFields), 100), domains))
	})
	s.route("GET /api/status-pages/{id}", members, byID(&s.pages, func(r request, page object) (int, any) {
		component := func(c object) object {
			m := find(s.monitors, "id", c["monitorId"])
			return with(pick(c, "id name description status showcase onlyShowIfDegraded automationEmail startDate position aggregationMethod failureThreshold createdAt updatedAt"), object{
				"statusPageId": r.id, "monitorIds": []any{m["id"]}, "monitors": []object{with(pick(m, "id name type status target"), object{"weight": 1})},
			})
		}
		return ok(with(domains, object{
			"statusPage": pick(page, pageFields), "components": each(page["components"].([]object), component),
			"monitors": pickEach(s.monitors, "id name type status"), "canUpdate": slices.Contains(canWrite, r.key.role),
			"stats": object{"activeIncidents": 0, "subscribers": 0, "failedMonitors": len(where(s.monitors, "status", "down"))},
		}))
	}))
}

func countBy(rows []object, field string) []object {
	counts := []object{}
	for _, row := range rows {
		if find(counts, field, row[field]) == nil {
			counts = append(counts, object{field: row[field], "count": len(where(rows, field, row[field]))})
		}
	}
	return counts
}

func (s *Server) dashboard(request) (int, any) {
	// SuperCheck sends these counts, and only these, as strings.
	count := func(rows []object, field string, value any) string {
		return strconv.Itoa(len(where(rows, field, value)))
	}
	down, jobRuns := where(s.monitors, "status", "down"), where(s.runs, "trigger", "remote")
	const period = "last 30 days"
	return ok(object{
		"queue": object{"running": len(where(s.runs, "status", "running")), "runningCapacity": 2, "queued": len(where(s.runs, "status", "queued")), "queuedCapacity": 10},
		"monitors": object{
			"total": len(s.monitors), "active": count(s.monitors, "enabled", true), "up": count(s.monitors, "status", "up"), "down": count(s.monitors, "status", "down"),
			"uptime": uptime(s.checks), "recentChecks24h": len(s.checks), "byType": countBy(s.monitors, "type"),
			"criticalAlerts":    pickEach(down[:min(5, len(down))], "id name type status lastCheckAt"),
			"availabilityTrend": []object{{"date": time.Now().UTC().Format(time.DateOnly), "uptime": uptime(s.checks)}},
			"responseTime":      object{"avg": sampleResponseMs, "min": sampleResponseMs, "max": sampleResponseMs},
		},
		"jobs": object{
			"total": len(s.jobs), "active": count(s.jobs, "status", "running"), "recentRuns30d": len(jobRuns), "byStatus": countBy(s.jobs, "status"),
			"successfulRuns24h": count(jobRuns, "status", "passed"), "failedRuns24h": count(jobRuns, "status", "failed"),
			"recentRuns":    pickEach(jobRuns[:min(10, len(jobRuns))], "id jobId jobName status startedAt durationMs trigger"),
			"executionTime": object{"totalMs": 0, "totalSeconds": 0, "totalMinutes": 0, "processedRuns": 0, "skippedRuns": 0, "errors": 0, "period": period},
		},
		"tests":        object{"total": len(s.tests), "byType": countBy(s.tests, "type"), "playgroundExecutions30d": len(s.runs) - len(jobRuns), "playgroundExecutionsTrend": []object{}},
		"requirements": object{"total": 0, "covered": 0, "atRisk": 0, "coveragePercentage": 0},
		"k6":           object{"totalRuns": 0, "totalDurationMs": 0, "totalDurationMinutes": 0, "totalVuMinutes": 0, "totalRequests": 0, "avgResponseTimeMs": 0, "period": period},
		"system": object{"timestamp": ago(0), "healthy": len(down) == 0, "issues": each(down, func(m object) object {
			return object{"type": "monitor", "message": fmt.Sprintf("%s is down", m["name"]), "severity": "high"}
		})},
	})
}
