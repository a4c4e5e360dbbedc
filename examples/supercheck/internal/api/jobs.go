package api

import (
	"context"
	"slices"
	"strings"
)

// A Job runs tests on a schedule. Only a listed job has JobType and LastRun.
type Job struct {
	Ref
	Description  Text   `json:"description,omitempty"`
	Status       string `json:"status,omitempty"`
	JobType      string `json:"jobType,omitempty"`
	CronSchedule string `json:"cronSchedule,omitempty"`
	NextRunAt    string `json:"nextRunAt,omitempty"`
	Tests        []Ref  `json:"tests,omitempty"`
	LastRun      *Run   `json:"lastRun,omitempty"`
}

// Holds reports whether the job runs that test.
func (j Job) Holds(testID string) bool {
	return slices.ContainsFunc(j.Tests, func(test Ref) bool { return strings.EqualFold(test.ID, testID) })
}

// Jobs lists jobs.
func (s Session) Jobs(ctx context.Context, q Query[Job]) (List[Job], error) {
	return list(ctx, s, request{route: "/jobs"}, 50, q)
}

// Job returns a job, with its tests in the order in which they run.
func (s Session) Job(ctx context.Context, id string) (Job, error) {
	type placedTest struct {
		Ref
		OrderPosition Number
	}
	reply, err := fetch[struct {
		Job
		Placed []placedTest `json:"tests"`
	}](ctx, s, request{route: "/jobs/{id}", id: id})
	slices.SortStableFunc(reply.Placed, func(a, b placedTest) int { return int(a.OrderPosition - b.OrderPosition) })
	for _, test := range reply.Placed {
		reply.Tests = append(reply.Tests, test.Ref)
	}
	return reply.Job, err
}

type createdJob struct{ Job Job }

func (c createdJob) whole() bool { return c.Job.whole() }

// CreateJob schedules a test. SuperCheck accepts a bad cron, and makes a job that never runs.
func (s Session) CreateJob(ctx context.Context, name, cron string, test Test) (Job, error) {
	jobType := "playwright"
	if test.Type == PerformanceType {
		jobType = "k6"
	}
	body := map[string]any{"name": name, "cronSchedule": cron, "jobType": jobType, "tests": []map[string]string{{"id": test.ID}}}
	created, err := fetch[createdJob](ctx, s, request{route: "/jobs", body: body})
	return created.Job, err
}

// RunJob starts a job with a project token. The list that is sent decides what runs, so it is the job's own.
func (s Session) RunJob(ctx context.Context, job Job) (Start, error) {
	tests := make([]map[string]string, len(job.Tests))
	for i, test := range job.Tests {
		tests[i] = map[string]string{"id": test.ID}
	}
	return fetch[Start](ctx, s, request{route: "/jobs/run", body: map[string]any{"jobId": job.ID, "tests": tests, "trigger": "remote"}})
}

type triggered struct{ Data Start }

func (t triggered) whole() bool { return t.Data.whole() }

// TriggerJob starts a job with its trigger key.
func (s Session) TriggerJob(ctx context.Context, id string) (Start, error) {
	reply, err := fetch[triggered](ctx, s, request{route: "/jobs/{id}/trigger", id: id, body: struct{}{}})
	return reply.Data, err
}
