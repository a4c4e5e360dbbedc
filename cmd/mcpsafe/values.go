package main

import (
	"strconv"
	"strings"
	"time"
)

const (
	maxNameBytes = 256

	day         = 24 * time.Hour
	maxLifetime = 36500 * day
)

// checkName refuses a name that no caller would match, such as an unset shell variable.
func checkName(what, name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return usagef("%s is empty: give a name", what)
	case len(name) > maxNameBytes:
		return usagef("%s is longer than %d bytes: give a shorter name", what, maxNameBytes)
	case strings.TrimSpace(name) != name:
		return usagef("%s %q begins or ends with white space: remove it", what, name)
	}
	return nil
}

// expiryFlags is embedded in every command that grants something.
type expiryFlags struct {
	Expires string `default:"never" placeholder:"WHEN" help:"When it ends: 30d, 12h, a date (at 00:00 UTC), an RFC 3339 time, or never (the default)."`
}

// expiry returns the zero time for never.
func (f expiryFlags) expiry(now time.Time) (time.Time, error) {
	text := strings.TrimSpace(f.Expires)
	if strings.EqualFold(text, "never") {
		return time.Time{}, nil
	}
	at, ok := parseTime(text)
	if span, isSpan := parseSpan(text); isSpan {
		at, ok = now.Add(span), true
	}
	switch {
	case !ok:
		return time.Time{}, usagef("--expires %q is not a time: write 30d, 12h, 2030-01-31, 2030-01-31T09:00:00Z or never", text)
	case !at.After(now):
		return time.Time{}, usagef("--expires %q is not in the future: give a later time", text)
	case at.Sub(now) > maxLifetime:
		return time.Time{}, usagef("--expires %q is over 100 years away: write never", text)
	}
	return at.UTC(), nil
}

// parseTime reads an RFC 3339 time, or a date as its first moment in UTC.
func parseTime(text string) (time.Time, bool) {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// parseSpan reads whole days, as in 30d, or a Go duration, as in 12h or 1h30m.
func parseSpan(text string) (time.Duration, bool) {
	if number, ok := strings.CutSuffix(strings.ToLower(text), "d"); ok {
		// As hours, so that ParseDuration catches an overflow.
		days, err := strconv.ParseInt(number, 10, 32)
		if err != nil {
			return 0, false
		}
		text = strconv.FormatInt(24*days, 10) + "h"
	}
	span, err := time.ParseDuration(text)
	return span, err == nil
}
