package printable_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/mcpsafe/mcpsafe/internal/printable"
)

var lines = map[string]string{
	"":                     "",
	`plain "text" C:\dir`:  `plain "text" C:\dir`,
	"Zoë 山田 مرحبا 🙂\ufffd": "Zoë 山田 مرحبا 🙂\ufffd",
	"a\nb\r\tc\x00\x7f":    `a\nb\r\tc\x00\x7f`,
	"\x1b[2J\u009b2J":      `\x1b[2J\u009b2J`,
	"pay\u202eevil\u2066":  `pay\u202eevil\u2066`,
	"a\u200b\u00ad\ufeffb": `a\u200b\u00ad\ufeffb`,
	"\u00a0\u2028\u3000":   `\u00a0\u2028\u3000`,
	"\u3164\u034f\u2800":   `\u3164\u034f\u2800`,
	"x\ufe0f\U000e0041":    `x\ufe0f\U000e0041`,
	"bad\xff\xe2\x80":      `bad\xff\xe2\x80`,
}

func TestLineShowsWhatWouldHide(t *testing.T) {
	for text, want := range lines {
		if got := printable.Line(text); got != want {
			t.Errorf("Line(%+q) = %+q, want %+q", text, got, want)
		}
	}
}

func TestTextKeepsOnlyNewlines(t *testing.T) {
	if got, want := printable.Text("a\r\nb\x1b\n"), "a\\r\nb\\x1b\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzNothingHiddenSurvives(f *testing.F) {
	for text := range lines {
		f.Add(text)
	}
	unsafe := func(s string) bool {
		return !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool {
			return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
		})
	}
	f.Fuzz(func(t *testing.T, text string) {
		if line := printable.Line(text); unsafe(line) || printable.Line(line) != line {
			t.Errorf("Line(%+q) = %+q", text, line)
		}
		text = strings.ToValidUTF8(text, "?")
		document, err := json.Marshal(text)
		if err != nil {
			t.Fatal(err)
		}
		var back string
		safe := printable.JSON(document)
		if err := json.Unmarshal(safe, &back); err != nil || back != text || unsafe(string(safe)) {
			t.Errorf("JSON(%+q) = %+q, which reads as %+q, %v", document, safe, back, err)
		}
	})
}
