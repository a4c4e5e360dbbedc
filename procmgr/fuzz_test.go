//go:build linux || darwin

package procmgr

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func FuzzAnArgumentRuleMatchesWholeArguments(f *testing.F) {
	for _, pattern := range []string{"status|log", "a)|(b", `\Qlog`, "(?m)log$", "(?i)-[a-z]+?"} {
		f.Add(pattern, "log")
		f.Add(pattern, "log\n--exec")
	}
	self, err := os.Executable()
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, pattern, arg string) {
		b, err := newRulebook(Policy{Programs: []string{self}, Arguments: map[string]ArgumentRule{self: {Allow: []string{pattern}}}})
		if err != nil {
			return
		}
		bare := regexp.MustCompile(pattern)
		bare.Longest()
		span := bare.FindStringIndex(arg)
		want := span != nil && span[1]-span[0] == len(arg) && len(arg) <= b.MaxArgBytes && !strings.Contains(arg, "\x00")
		if err := b.checkArguments(b.programs[0], []string{arg}); (err == nil) != want {
			t.Errorf("allowing %q, the argument %q got %v", pattern, arg, err)
		}
	})
}
