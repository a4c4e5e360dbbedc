package tools

import (
	"slices"
	"strings"
	"sync"
)

const (
	maxDirectRuns        = 10_000
	maxDirectRunsPerTest = 20
)

// directRuns remembers the latest runs that executeTest started, since SuperCheck
// lists none of them and does not say which test one ran. It holds only ids: reading a run takes the caller's token.
type directRuns struct {
	mu   sync.Mutex
	runs []directRun
}

type directRun struct{ testID, runID string }

func (d *directRuns) remember(testID, runID string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.runs) == maxDirectRuns {
		d.runs = d.runs[1:]
	}
	d.runs = append(d.runs, directRun{testID, runID})
}

// of returns a test's runs, newest first.
func (d *directRuns) of(testID string) (runIDs []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, run := range slices.Backward(d.runs) {
		if strings.EqualFold(run.testID, testID) && len(runIDs) < maxDirectRunsPerTest {
			runIDs = append(runIDs, run.runID)
		}
	}
	return runIDs
}

// testOf returns the test that a run ran, or "".
func (d *directRuns) testOf(runID string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, run := range d.runs {
		if strings.EqualFold(run.runID, runID) {
			return run.testID
		}
	}
	return ""
}
