package api

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"
)

const (
	reportRoute = "/test-results/{id}/report/index.html"
	// A Playwright report carries its results as a zip of JSON files, after this.
	archiveMark = "data:application/zip;base64,"

	// MaxFailures is how many of a report's failures are shown.
	MaxFailures         = 10
	maxErrorsPerFailure = 3
)

var (
	colourCode = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	// quotedSource finds the lines around the failing one, which starts with ">". They can be SuperCheck's own preamble, with the project's secrets.
	quotedSource = regexp.MustCompile(`(?m)^ +\d* \|.*\n?`)
	uuidInName   = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// errUnknownReport stands for any cause, since one could quote the report.
var errUnknownReport = errors.New("it is not in a form of Playwright's that this server knows, or is over 32 MiB unpacked")

// Report returns the HTML report of a run or, for a test's id, of its latest
// direct Playwright run. A Playwright report is summed up. The route answers for
// other projects too, so the id must be known to be this one's.
func (s Session) Report(ctx context.Context, id string) (string, error) {
	page, err := s.send(ctx, request{route: reportRoute, id: id, read: upTo(maxReportBytes)})
	if err != nil || !bytes.Contains(page, []byte(archiveMark)) {
		return string(page), err
	}
	// Playwright's is half a megabyte of viewer, which masking would break, around an archive that masking cannot see into.
	findings, err := unpackReport(page)
	if err != nil {
		return "", fmt.Errorf("the report could not be read: %w", errUnknownReport)
	}
	return findings.page(), nil
}

// asText leaves quotes alone, since credentials are recognized by them.
var asText = strings.NewReplacer("&", "&amp;", "<", "&lt;")

func (f Findings) page() string {
	lines := []string{"A summary of Playwright's report. SuperCheck's web app has the whole, with screenshots and traces.",
		fmt.Sprintf("Started %s. Passed: %d. Passed on a retry: %d. Failed: %d. Skipped: %d.", f.Started.UTC().Format(time.RFC3339),
			f.outcomes["expected"], f.outcomes["flaky"], f.outcomes["unexpected"], f.outcomes["skipped"])}
	for i, failure := range f.Failures {
		if i == MaxFailures {
			lines = append(lines, fmt.Sprintf("%d more failures are left out.", len(f.Failures)-i))
			break
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("Failure: %s %s", failure.Title, failure.TestID)))
		for _, text := range failure.Errors {
			lines = append(lines, string(text))
		}
	}
	return `<!doctype html><html><meta charset="utf-8"><title>Test report</title><pre>` + "\n" + asText.Replace(strings.Join(lines, "\n\n")) + "\n</pre></html>"
}

// Findings are what a Playwright report says went wrong. A run's own record seldom says.
type Findings struct {
	Started  time.Time
	Failures []Failure

	outcomes map[string]int
}

// A Failure is one test case that failed, as of its last attempt.
type Failure struct {
	TestID string `json:"testId,omitempty"`
	Title  Text   `json:"title,omitempty" jsonschema:"Absent if a script failed before any case ran."`
	Errors []Text `json:"errors" jsonschema:"The first three. Line numbers may count lines that SuperCheck adds."`
}

// Findings unpacks a Playwright report. Its id is as for [Session.Report].
func (s Session) Findings(ctx context.Context, id string) (Findings, error) {
	page, err := s.send(ctx, request{route: reportRoute, id: id})
	if err != nil {
		return Findings{}, err
	}
	findings, err := unpackReport(page)
	if err != nil {
		return Findings{}, errUnknownReport
	}
	return findings, nil
}

// A reportFile is the report's summary or, with Tests, one script's results.
type reportFile struct {
	StartTime Number
	Errors    []reportError

	FileName string
	Tests    []struct {
		Title   Text
		Outcome string
		Results []struct{ Errors []reportError }
	}
}

// A reportError is text in older reports, and an object in newer ones.
type reportError string

func (e *reportError) UnmarshalJSON(data []byte) error {
	var parts struct{ Message string }
	if json.Unmarshal(data, &parts.Message) != nil {
		if err := json.Unmarshal(data, &parts); err != nil {
			return err
		}
	}
	plain := colourCode.ReplaceAllString(parts.Message, "")
	*e = reportError(strings.TrimSpace(quotedSource.ReplaceAllString(plain, "")))
	return nil
}

func unpackReport(page []byte) (Findings, error) {
	at := bytes.LastIndex(page, []byte(archiveMark))
	if at < 0 {
		return Findings{}, errors.New("no archive")
	}
	encoded := page[at+len(archiveMark):]
	if end := bytes.IndexAny(encoded, `"<`); end >= 0 {
		encoded = encoded[:end]
	}
	packed, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil {
		return Findings{}, err
	}
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return Findings{}, err
	}
	findings := Findings{outcomes: map[string]int{}}
	budget := &io.LimitedReader{N: maxReplyBytes} // for all the files together
	for _, entry := range archive.File {
		if !strings.HasSuffix(entry.Name, ".json") {
			continue
		}
		content, err := entry.Open()
		if err != nil {
			return Findings{}, err
		}
		var file reportFile
		budget.R = content
		if err := errors.Join(json.NewDecoder(budget).Decode(&file), content.Close()); err != nil {
			return Findings{}, err
		}
		findings.add(file)
	}
	return findings, nil
}

func (f *Findings) add(file reportFile) {
	if file.StartTime > 0 {
		f.Started = time.UnixMilli(int64(file.StartTime))
	}
	if len(file.Errors) > 0 {
		f.Failures = append(f.Failures, Failure{Errors: firstErrors(file.Errors)})
	}
	for _, test := range file.Tests {
		f.outcomes[test.Outcome]++
		if test.Outcome == "unexpected" && len(test.Results) > 0 {
			// SuperCheck names each script's file after its test's id.
			f.Failures = append(f.Failures, Failure{uuidInName.FindString(file.FileName), test.Title, firstErrors(test.Results[len(test.Results)-1].Errors)})
		}
	}
}

func firstErrors(all []reportError) []Text {
	texts := []Text{}
	for _, e := range all[:min(len(all), maxErrorsPerFailure)] {
		texts = append(texts, Text(Clip(string(e), maxTextBytes)))
	}
	return texts
}
