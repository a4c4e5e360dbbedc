package standin

import (
	"archive/zip"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"time"
)

// report packs a run's results as Playwright does: a zip of JSON files, inside the page.
func report(run object) string {
	started, _ := time.Parse(time.RFC3339, run["startedAt"].(string))
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	add := func(name string, content object) {
		file, _ := archive.Create(name) // Writing to memory does not fail.
		_ = json.NewEncoder(file).Encode(content)
	}
	add("report.json", object{"startTime": started.UnixMilli(), "errors": []any{}})
	if t, failed := run["failedTest"].(object); failed {
		add("results.json", object{"fileName": t["id"].(string) + ".spec.mjs", "tests": []object{{
			"title": "checkout", "outcome": "unexpected", "results": []object{{"errors": []object{{"message": checkoutFailure}}}},
		}}})
	}
	_ = archive.Close()
	return "<html><title>Made-up report</title><p>" + run["status"].(string) + `</p></html><template id="playwrightReportBase64">data:application/zip;base64,` +
		base64.StdEncoding.EncodeToString(packed.Bytes()) + "</template>"
}
