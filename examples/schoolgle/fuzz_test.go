package main

import (
	"strings"
	"testing"
	"time"
)

func FuzzAKeyExpiresAsTyped(f *testing.F) {
	for _, seed := range []string{"never", "90d", "0d", "-1d", "99999999999d", "2030-08-31", "2030-02-30", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		at, err := parseExpiry(text)
		switch {
		case err != nil:
		case at == nil:
			if text != "never" {
				t.Errorf("%q makes a key that never expires", text)
			}
		case strings.HasSuffix(text, "d"):
			if now := time.Now(); at.Before(now) || at.After(now.AddDate(0, 0, maxDays)) {
				t.Errorf("%q reads as %v", text, at)
			}
		case at.Format(time.DateOnly) != text:
			t.Errorf("%q reads as %v", text, at)
		}
	})
}
