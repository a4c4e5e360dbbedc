package tools

import (
	"testing"
	"time"
)

func TestAcademicYear(t *testing.T) {
	midnight := time.Date(2025, time.August, 31, 23, 0, 0, 0, time.UTC) // as September begins in England
	for text, want := range map[string]string{
		"2024-25": "2024-25", "2024/25": "2024-25", "2024-2025": "2024-25", "2024 – 2025": "2024-25", "2099-00": "2099-00", "": "2025-26",
		"2024-26": "", "2024-3025": "", "2024": "", "24-25": "", "2024-5": "", "2024-25'": "",
	} {
		if got, err := academicYear(text, midnight); got != want || (err != nil) != (want == "") {
			t.Errorf("%q is %q: %v", text, got, err)
		}
	}
	if got, _ := academicYear("", midnight.Add(-time.Second)); got != "2024-25" {
		t.Errorf("the last second of August is in %s", got)
	}
}
