package redact

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzText(f *testing.F) {
	for _, sample := range allSamples() {
		f.Add(sample)
	}
	both := modes(f)
	f.Fuzz(func(t *testing.T, text string) {
		for _, r := range both {
			if fault := checkPrefilter(r, text) + checkIdempotent(r, text); fault != "" {
				t.Fatal(fault)
			}
			if got := r.Text(text); utf8.ValidString(text) && !utf8.ValidString(got) {
				t.Fatalf("a character is cut in %q", got)
			}
			if got := r.Text(text + ownKey + " " + text); strings.Contains(got, ownKey) {
				t.Fatalf("the key survives in %q", got)
			}
		}
	})
}

func FuzzJSON(f *testing.F) {
	for _, sample := range allSamples() {
		f.Add(marshal([]string{sample}))
	}
	f.Add(`{"value":-1.5e3,"name":"token","a":[["auth","x"],"--pin",4111111111111111,true,null],"b":"{\"secret\":{}}"}`)
	both := modes(f)
	f.Fuzz(func(t *testing.T, doc string) {
		for _, r := range both {
			if fault := checkValidOutput(r, doc) + checkIdempotent(r, doc); fault != "" {
				t.Fatal(fault)
			}
			w := walker{scanner: &scanner{Redactor: r}, doc: doc}
			if got := w.walk(); got != json.Valid([]byte(doc)) && strings.Count(doc, "[")+strings.Count(doc, "{") <= maxDepth {
				t.Fatalf("valid is %v here, but not to encoding/json", got)
			}
		}
	})
}
