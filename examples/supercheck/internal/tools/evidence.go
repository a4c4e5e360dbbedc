package tools

import (
	"context"
	"net/http"

	"github.com/mcpsafe/mcpsafe/examples/supercheck/internal/api"
)

const maxTestsInEvidence = 3

type oneRun struct {
	RunID string `json:"runId" format:"uuid" jsonschema:"From getTestResults, getJobStatus or executeTest."`
}

type evidence struct {
	Run   testRun        `json:"run"`
	Tests []testEvidence `json:"tests" jsonschema:"The scripts as they are now, which may differ from what ran."`
	Task  string         `json:"task" jsonschema:"What to do with the evidence."`
	remarks
}

type testEvidence struct {
	testDetail
	Validation *api.Validation `json:"validation,omitempty"`
}

func (s *service) analyzeTestFailure(ctx context.Context, c call, in oneRun) (evidence, error) {
	out := evidence{Task: "Work out the likeliest cause from the run's error and the scripts. Quote what supports it, and say what the evidence does not show."}
	run, testIDs, err := s.readRun(ctx, c, in.RunID)
	if err != nil {
		return out, err
	}
	if len(testIDs) == 0 {
		out.note("SuperCheck does not say which test this run ran. If you know, call suggestTestFix with its testId.")
	}
	err = out.gather(ctx, c, run, trim(&out.remarks, "tests", testIDs, maxTestsInEvidence))
	return out, err
}

type suggestFixInput struct {
	oneTest
	oneRun
}

func (s *service) suggestTestFix(ctx context.Context, c call, in suggestFixInput) (evidence, error) {
	out := evidence{Task: "Write the smallest change to the script that addresses the run's error, and check it with validateScript. " +
		"Do not copy [REDACTED] into it. A test cannot be updated here: the user applies the change in SuperCheck's web app."}
	run, err := s.runOfTest(ctx, c, in.RunID, in.TestID, &out.remarks)
	if err != nil {
		return out, err
	}
	if err = out.gather(ctx, c, run, []string{in.TestID}); err == nil && len(out.Tests) == 0 {
		err = invalid("SuperCheck has no such test in this project. Call listTests for the ids.")
	}
	return out, err
}

func (e *evidence) gather(ctx context.Context, c call, run testRun, testIDs []string) error {
	e.Run, e.Tests = run, []testEvidence{}
	e.note("SuperCheck's own AI was not used: it takes only a browser session. This is evidence for you to analyze.")
	if !run.Failed() {
		e.note("This run has not failed: its status is %s.", run.Status)
	} else if run.ErrorDetails == "" {
		e.note("SuperCheck recorded no error text for this run, as is usual when a job's tests fail. Its report in SuperCheck's web app has the failing step.")
	}
	for _, id := range testIDs {
		t, err := c.Test(ctx, id, true)
		if api.StatusOf(err) == http.StatusNotFound {
			e.note("The test %s no longer exists.", id)
			continue
		}
		if err != nil {
			return err
		}
		found := testEvidence{testDetail: detailOf(t)}
		if verdict, err := c.Validate(ctx, t.Script, t.Type); err != nil {
			found.note("The script could not be validated. %v", err)
		} else {
			found.Validation = &verdict
		}
		e.Tests = append(e.Tests, found)
	}
	return nil
}
