package standin

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const jobFields = "id name description cronSchedule status alertConfig createdAt updatedAt organizationId projectId createdByUserId lastRunAt nextRunAt"

func (s *Server) routeRuns() {
	s.route("GET /api/jobs", members, func(r request) (int, any) { return ok(paged(r, each(s.jobs, s.listedJob), 100)) })
	s.route("GET /api/jobs/{id}", members, byID(&s.jobs, func(_ request, job object) (int, any) {
		tests := jobTests(job)
		for i, t := range tests {
			t["orderPosition"] = i
		}
		return ok(with(pick(job, jobFields), object{"tests": tests}))
	}))
	s.route("POST /api/jobs", editors, s.createJob)
	s.route("POST /api/jobs/run", editors, s.runJob)
	s.route("POST /api/jobs/{id}/trigger", anyone, byID(&s.jobs, s.triggerJob))
	s.route("POST /api/tests/{id}/execute", editors, byID(&s.tests, s.executeTest))

	s.route("GET /api/runs", members, func(r request) (int, any) {
		var jobRuns []object // Direct runs are never listed.
		for _, run := range filtered(r, s.runs, "jobId") {
			if run["jobId"] != nil {
				jobRuns = append(jobRuns, look(run))
			}
		}
		return ok(paged(r, pickEach(filtered(r, jobRuns, "status"), "id jobId jobName jobType status durationMs duration startedAt completedAt reportUrl trigger location"), 1000))
	})
	s.route("GET /api/runs/{id}", members, byID(&s.runs, func(_ request, run object) (int, any) {
		return ok(pick(look(run), "id jobId jobName status durationMs startedAt completedAt logs errorDetails reportUrl trigger projectId organizationId testCount"))
	}))
	s.route("GET /api/runs/{id}/status", members, byID(&s.runs, func(_ request, run object) (int, any) {
		return ok(with(pick(look(run), "jobId status startedAt completedAt durationMs errorDetails reportUrl"), object{"runId": run["id"]}))
	}))
	s.route("GET /api/k6/runs/{id}", members, byID(&s.runs, loadResult))
	s.route("GET /api/test-status/events/{id}", members, func(r request) (int, any) {
		event := object{"testId": r.id, "status": "waiting", "derivedStatus": "waiting"}
		if run := find(s.runs, "reportOf", r.id); run != nil {
			status := run["status"]
			event = with(event, object{"status": status, "derivedStatus": status, "reportStatus": status, "reportPath": r.id + "/report", "s3Url": nil})
		}
		data, _ := json.Marshal(event)
		return ok(": connected\n\ndata: " + string(data) + "\n\n")
	})
	s.route("GET /api/test-results/{id}/report/index.html", members, func(r request) (int, any) {
		run := find(s.runs, "reportOf", r.id)
		switch {
		case run == nil:
			return http.StatusNotFound, ""
		case run["completedAt"] == nil:
			return http.StatusAccepted, object{"error": "The report is not ready", "details": "The run has not ended."}
		}
		return ok(report(run))
	})
}

// jobTests gives the scripts as they are stored.
func jobTests(job object) []object {
	return each(job["tests"].([]object), func(t object) object { return with(listedTest(t), pick(t, "script")) })
}

func (s *Server) listedJob(job object) object {
	view := with(pick(job, jobFields+" jobType lastRun"), object{"tests": jobTests(job)})
	if run := find(s.runs, "jobId", job["id"]); run != nil {
		view["lastRun"] = pick(run, "id status errorDetails durationMs startedAt completedAt")
	}
	return view
}

// namedTests returns the tests in a request's list, or nil if any is unknown.
func (s *Server) namedTests(r request) (tests []object) {
	list, _ := r.body["tests"].([]any)
	for _, item := range list {
		entry, _ := item.(object)
		t := find(s.tests, "id", entry["id"])
		if t == nil {
			return nil
		}
		tests = append(tests, t)
	}
	return tests
}

func (s *Server) createJob(r request) (int, any) {
	tests := s.namedTests(r)
	if tests == nil || (tests[0]["type"] == "performance") != (r.text("jobType") == "k6") {
		return http.StatusBadRequest, object{"success": false, "error": "A job needs known tests of its own type"}
	}
	job := insert(&s.jobs, newRow(object{"name": r.text("name"), "cronSchedule": r.text("cronSchedule"), "jobType": r.text("jobType"), "status": "pending", "tests": tests}))
	// A bad cron is accepted, and the job never runs.
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)
	if schedule, err := parser.Parse(r.text("cronSchedule")); err == nil {
		job["nextRunAt"], job["scheduledJobId"] = schedule.Next(time.Now().UTC()).Format(time.RFC3339), job["id"]
	}
	return ok(object{"success": true, "job": pick(job, "id name description cronSchedule nextRunAt scheduledJobId jobType")})
}

func billingStop() (int, any) {
	return http.StatusPaymentRequired, object{"error": "Billing has stopped runs", "code": "BILLING_BLOCKED", "blocked": true}
}

func (s *Server) runJob(r request) (int, any) {
	job, tests := find(s.jobs, "id", r.text("jobId")), s.namedTests(r)
	switch {
	case job == nil || tests == nil || r.text("trigger") == "":
		return fail(http.StatusBadRequest, "A run needs a job, its tests and a trigger")
	case s.plan.stopsRuns():
		return billingStop()
	}
	return ok(object{"message": "Queued", "jobId": job["id"], "runId": s.start(job, tests)["id"]})
}

func (s *Server) triggerJob(r request, job object) (int, any) {
	switch {
	case r.key == nil || r.key.job != r.id:
		return http.StatusUnauthorized, object{"error": "This key is not valid", "message": "It must be this job's trigger key"}
	case s.plan.stopsRuns():
		return billingStop()
	}
	run := s.start(job, job["tests"].([]object))
	return ok(object{"success": true, "message": "Queued", "data": with(pick(run, "jobId jobName testCount"), object{
		"runId": run["id"], "status": "queued", "position": 1, "triggeredBy": "sample key", "triggeredAt": ago(0),
	})})
}

func (s *Server) executeTest(r request, t object) (int, any) {
	reply := object{"status": "queued", "position": 1, "testType": t["type"]}
	if t["type"] == "performance" {
		if location := r.text("location"); location != "" && location != "local" && location != "global" {
			return fail(http.StatusBadRequest, "That location is not available")
		}
		reply["location"] = "local"
	}
	if s.plan.stopsRuns() {
		return billingStop()
	}
	return ok(with(reply, object{"runId": s.start(nil, []object{t})["id"]}))
}

// start queues a run, of a job unless that is nil. It will fail if a script is
// not in base64, or clicks the sample shop's checkout button without waiting.
func (s *Server) start(job object, tests []object) object {
	run := insert(&s.runs, newRow(object{"status": "queued", "startedAt": ago(0), "trigger": "manual", "testCount": 0, "outcome": "passed", "test": tests[0]}))
	for _, t := range tests {
		if script, encoded := plainScript(t); !encoded {
			run["outcome"], run["failure"] = "error", "SyntaxError: the script does not decode"
		} else if strings.Contains(script, "checkout-btn") && !strings.Contains(script, "loading-spinner") {
			run["outcome"], run["failedTest"] = "failed", t
			if job == nil { // Only the report has the cause, and a job's run has no text at all.
				run["failure"] = "The test runner ended with status 1"
			}
		}
	}
	run["reportOf"] = run["id"]
	if job != nil {
		run["job"], run["jobId"], run["jobName"], run["jobType"], run["trigger"], run["testCount"] = job, job["id"], job["name"], job["jobType"], "remote", len(tests)
	} else if tests[0]["type"] != "performance" {
		run["reportOf"] = tests[0]["id"]
	}
	return run
}

// look moves a run on by a step each time that it is read, so that no clock is needed.
func look(run object) object {
	switch run["status"] {
	case "queued":
		run["status"] = "running"
	case "running":
		run["status"], run["errorDetails"], run["completedAt"], run["durationMs"] = run["outcome"], run["failure"], ago(0), 3200
		if job, isJob := run["job"].(object); isJob {
			job["status"], job["lastRunAt"] = run["status"], run["startedAt"]
		}
	}
	return run
}

func loadResult(_ request, run object) (int, any) {
	t := run["test"].(object)
	if t["type"] != "performance" || run["completedAt"] == nil {
		return fail(http.StatusNotFound, "Not found")
	}
	return ok(with(pick(run, "id status startedAt completedAt durationMs errorDetails location reportS3Url summaryS3Url consoleS3Url consoleOutput summaryJson runReportUrl runLogsUrl"), object{
		"runId": run["id"], "runStatus": run["status"], "testId": t["id"], "testTitle": t["title"], "thresholdsPassed": true,
		"totalRequests": 40, "failedRequests": 0, "requestRate": 1250, "avgResponseTimeMs": 80, "p95ResponseTimeMs": 140, "p99ResponseTimeMs": 190,
	}))
}
