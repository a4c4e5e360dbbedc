package main

import (
	"testing"
	"time"
)

func TestExpiry(t *testing.T) {
	now := time.Date(2030, 1, 1, 9, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"never": "never", "30d": "2030-01-31T09:00:00Z", "2D": "2030-01-03T09:00:00Z", "12h": "2030-01-01T21:00:00Z",
		"1h30m": "2030-01-01T10:30:00Z", "2030-01-02": "2030-01-02T00:00:00Z", "2030-06-01T12:00:00+02:00": "2030-06-01T10:00:00Z",
	} {
		if got, err := (expiryFlags{text}).expiry(now); err != nil || showTime(got) != want {
			t.Errorf("%q is %s, %v, want %s", text, showTime(got), err, want)
		}
	}
	for _, text := range []string{
		"", "30", "0", "0d", "-1h", "d", "soon", "6M", "36501d", "213504d", "99999999999d",
		"2030-01-01", "0001-01-01", "2030-02-30", "01/02/2031", "2031-01-01T09:00:00", "9999-01-01",
	} {
		if got, err := (expiryFlags{text}).expiry(now); err == nil {
			t.Errorf("%q was taken for %s", text, showTime(got))
		}
	}
}
