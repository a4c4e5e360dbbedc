package trace_test

import (
	"strings"
	"testing"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/trace"
)

func FuzzAMaskedRecordingReadsBackWithoutItsPassword(f *testing.F) {
	imported, _, err := trace.ImportHAR(strings.NewReader(smallHAR()), newMasker(f), nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(encoded(imported), "a note")
	f.Add(encoded(imported), `{"query":"query { a(b: \"c\") }"}`)
	f.Fuzz(func(t *testing.T, text, note string) {
		const password = "made-up-Qz7-word"
		recording, err := trace.Read(strings.NewReader(text))
		if err != nil || strings.Contains(text+note, "Qz7") {
			return
		}
		recording.Events[0].Body = map[string]any{"password": password, "note": note + " " + password}
		newMasker(t).Recording(&recording)
		masked := encoded(recording)
		if _, err := trace.Read(strings.NewReader(masked)); err != nil || strings.Contains(masked, password) {
			t.Errorf("masked, it is %s: %v", masked, err)
		}
	})
}
