package postgres

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzTextHasOneStoredSpelling(f *testing.F) {
	for _, seed := range []string{"ada", "a\x00b", "\xff", escapeMark, escapeMark + "YWRh", escapeMark + "AA\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		stored := escape(text)
		if !utf8.ValidString(stored) || strings.Contains(stored, "\x00") || stored != text && unescape(stored) != text {
			t.Errorf("%q is stored as %q", text, stored)
		}
		if read, ok := unescape(escapeMark + text).(string); ok && escape(read) != escapeMark+text {
			t.Errorf("%q is a second spelling of %q", escapeMark+text, read)
		}
	})
}
