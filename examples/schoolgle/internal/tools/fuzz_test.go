package tools

import (
	"regexp"
	"strings"
	"testing"
	"time"
)

func FuzzYearsAndNamesAreReadAsWritten(f *testing.F) {
	for _, seed := range []string{"2024/25", " 2099 – 2100", "Zoë O'Neill-Łukasz", "01632 960 001", `a.*(b\c]`, "\u0300 \u0300 \u0300", "\u033a\u033a\u033a\u033a\u033a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if year, err := academicYear(text, time.Time{}); err == nil && strings.TrimSpace(text) != "" {
			if again, _ := academicYear(year, time.Time{}); again != year || !strings.HasPrefix(strings.TrimSpace(text), year[:4]) {
				t.Errorf("%q is the year %q, and that is %q", text, year, again)
			}
		}
		for _, pattern := range mentionPatterns([]string{text}) {
			if compiled, err := regexp.Compile(pattern); err != nil || compiled.MatchString(`{"":["-- --",{},{}]}`) {
				t.Errorf("%q became the pattern %q: %v", text, pattern, err)
			}
		}
	})
}
