package main

import (
	"strings"
	"testing"
	"time"

	"github.com/mcpsafe/mcpsafe/middleware"
)

func FuzzFlagValuesMeanWhatWasTyped(f *testing.F) {
	for _, seed := range []string{
		"editor@project=apollo", "permission=notes:*", "project=a=b", "30d", "1h30m", "2030-01-31t09:00:00+01:00", "never",
		"X-Team: a: b", "rediss://ada:pass@cache.example.com:6379/0", "redis://:pa/ss@host",
	} {
		f.Add(seed)
	}
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if grants, err := parseGrants([]string{text}); err == nil && showGrants(grants) != text {
			t.Errorf("--role %q reads as %q", text, showGrants(grants))
		}
		only, err := parseNarrowing([]string{text})
		if narrows := only.Permissions != nil || only.Scope != (middleware.Scope{}); err == nil && (!narrows || showNarrowing(only) != text) {
			t.Errorf("--only %q reads as %+v", text, only)
		}
		at, err := expiryFlags{text}.expiry(now)
		if never := strings.EqualFold(strings.TrimSpace(text), "never"); err == nil && !never && (!at.After(now) || at.After(now.Add(maxLifetime))) {
			t.Errorf("--expires %q reads as %v", text, at)
		}
		_, isDate := parseTime(strings.TrimSpace(text))
		if at, err := parsePast("--before", text); err == nil && (at.IsZero() || !isDate && at.After(time.Now())) {
			t.Errorf("--before %q reads as %v", text, at)
		}
		if header, err := parseHeaders([]string{text}); err == nil && len(header) > 0 {
			var wire strings.Builder
			if header.Write(&wire) != nil || strings.Count(wire.String(), "\n") != 1 || header.Get(strings.Split(strings.TrimSpace(text), ":")[0]) == "" {
				t.Errorf("--upstream-header %q is sent as %q", text, wire.String())
			}
		}
		// Errors name the address, so no part of a password may end up in it.
		if options, err := parseRedisURL("redis://:" + text + "@cache.example.com:6379"); err == nil && options.Addr != "cache.example.com:6379" {
			t.Errorf("with the password %q, the address is %q", text, options.Addr)
		}
	})
}
